"""Kernels built out of tree. ci/custom-kernel covers the pybind11 side, with the example."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import custom, ops
from crosstrain.backend import DeviceFaultError
from interop.building import build, launch, wave_op
from interop.jobs import classifier, samples, trained, wave_from_ops

X = np.linspace(-3, 3, 70, dtype=np.float32)


@pytest.fixture
def on_device(on_device):
    if "stand-in" in on_device.facts["name"]:
        pytest.skip("a stand-in cannot run a code object; test_standins.py does what it can")
    return on_device


def test_it_trains_like_built_in_ops(on_device, kernel_folder):
    actual = trained(classifier(middle=wave_op(kernel_folder)), *samples(40), batch_size=16)
    expected = trained(classifier(middle=wave_from_ops), *samples(40), batch_size=16)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_step_stays_one_graph_with_no_python_in_it(simulator, kernel_folder):
    planned = []

    def forward(x, y):
        planned.append(x.shape)
        return launch("wave_forward", x, y)

    model = classifier(middle=custom.kernel_op(kernel_folder, forward))
    before = int(simulator.native.describe()["count.replays"])
    model.predict(samples(40)[0], batch_size=4, verbose=0)
    assert planned == [(4, 5)]
    assert int(simulator.native.describe()["count.replays"]) - before in (9, 10)


def test_it_runs_in_a_loop(on_device, kernel_folder):
    wave = wave_op(kernel_folder)
    _, actual = ops.scan(lambda state, x: (state, wave(x)), ops.zeros(1), X.reshape(7, 10))
    np.testing.assert_allclose(np.ravel(actual), X * np.sin(X), atol=1e-6)


def test_the_simulator_names_the_line_that_overruns(simulator, kernel_folder):
    op = custom.kernel_op(kernel_folder, lambda x, y: launch("wave_forward", x, y, size=71))
    with pytest.raises(DeviceFaultError, match=r"wave_forward.*kernels\.cu:18"):
        op(keras.Variable(X)).numpy()


def test_a_divergent_barrier_is_an_error_even_on_the_cpu(kernel_folder, cpu):
    op = custom.kernel_op(kernel_folder, lambda x, y: launch("half_reach_the_barrier", x, y))
    with pytest.raises(DeviceFaultError, match=r"barrier at kernels\.cu"):
        op(X).numpy()
    np.testing.assert_allclose(wave_op(kernel_folder)(X), X * np.sin(X), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name, blocks, data: ("wave", blocks, data), "holds no kernel 'wave'"),
        (lambda name, blocks, data: (name, blocks, data[:24]), "32 bytes of parameters, got 24"),
        (lambda name, blocks, data: (name, (0, 1, 1), data), r"cannot launch \(0, 1, 1\)"),
        (lambda name, blocks, data: (name, (1, 70000, 1), data), "cannot launch"),
        (lambda *_: None, "expected the result of ct::launch, got None"),
    ],
)
def test_a_bad_launch_is_refused(simulator, kernel_folder, change, message):
    op = custom.kernel_op(kernel_folder, lambda x, y: change(*launch("wave_forward", x, y)))
    with pytest.raises((ValueError, TypeError), match=f"Custom op '<lambda>'.*{message}"):
        op(X).numpy()


def test_a_wrong_folder_or_target_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="Give its DESTINATION folder"):
        wave_op(tmp_path)
    with pytest.raises(RuntimeError, match="got 'rtx3060'"):
        build(tmp_path, "RTX3060")
