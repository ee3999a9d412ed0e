"""Ops written in NumPy, against the same formulas in built-in ops."""

from pathlib import Path

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import custom, graph, ops
from interop.jobs import classifier, samples, trained, wave, wave_from_ops


class Wave(keras.Layer):
    def call(self, inputs):
        return wave(inputs)


@pytest.fixture(autouse=True)
def cupy_where_needed(request):
    if "backend" in request.fixturenames and request.getfixturevalue("backend") in ("cuda", "hip"):
        pytest.importorskip("cupy")


def test_it_trains_in_a_layer_and_in_the_functional_api(on_device):
    expected = trained(classifier(middle=wave_from_ops), *samples())
    for middle in (wave, Wave()):
        actual = trained(classifier(middle=middle), *samples())
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_saved_model_names_its_op(cpu, tmp_path):
    model, (x, _) = classifier(middle=wave), samples()
    model.save(tmp_path / "model.safetensors")
    with pytest.raises((ValueError, TypeError), match="wave"):
        keras.models.load_model(tmp_path / "model.safetensors")
    loaded = keras.models.load_model(tmp_path / "model.safetensors", custom_objects=dict(wave=wave))
    np.testing.assert_array_equal(loaded(x), model(x))


def test_onnx_refuses_it_by_name(tmp_path):
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match="custom op 'wave', which ONNX cannot express"):
        classifier(middle=Wave()).export(tmp_path / "model.onnx", format="onnx")


def test_several_inputs_results_and_settings(on_device):
    def forward(x, counts, bias, scale):
        return x * counts * scale + bias, x.sum(0), x.argmax(1)

    def backward(g, g_sum, g_best, y, sums, best, x, counts, bias, scale):
        return g * counts * scale + g_sum, None, g.sum()

    op = custom.python_op(
        forward,
        backward,
        shape=lambda x, *_, scale: [x, x[1:], x[:1]],
        dtype=["float32", "float32", "int32"],
    )
    values, counts = samples(4, 3)[0], np.arange(12).reshape(4, 3)
    x, bias = graph.Variable(values.T), graph.Variable(0.5)
    y, sums, best = op(x.T, counts, bias, scale=2.0)
    np.testing.assert_allclose(y, values * counts * 2 + 0.5, rtol=1e-6)
    np.testing.assert_array_equal(best, values.argmax(1).astype(np.int32), strict=True)
    for loss, expected in [(ops.sum(y), counts * 2), (ops.sum(y + sums), counts * 2 + 4)]:
        at_x, at_bias = graph.gradients(loss, [x, bias])
        np.testing.assert_array_equal(at_x, expected.T)
        assert float(at_bias) == 12


def test_it_runs_in_a_loop_and_may_feed_its_own_variable(on_device):
    start = np.linspace(1, 2, 5, dtype=np.float32)
    losses = []
    for function in (wave, wave_from_ops):
        first = graph.Variable(start)
        last, _ = ops.scan(lambda state, x, f=function: (f(state + x), state), first, np.eye(5))
        losses.append([last, *graph.gradients(ops.sum(last), [first])])
    np.testing.assert_allclose(np.array(losses[0]), np.array(losses[1]), atol=1e-4)

    state, flip = graph.Variable(start), custom.python_op(lambda x: x[::-1])
    graph.compile(lambda: state.assign(flip(state)))()
    np.testing.assert_array_equal(state, start[::-1])


def test_the_cpu_shows_its_own_memory_read_only(cpu):
    weight, seen = graph.Variable(np.ones(4)), []
    custom.python_op(lambda x: seen.append((x.ctypes.data, x.flags.writeable)) or x)(weight).numpy()
    assert seen == [(np.from_dlpack(weight).ctypes.data, False)]


@pytest.mark.parametrize(
    ("forward", "backward", "error", "message"),
    [
        (lambda x: x[:, :1], None, ValueError, r"'bad': expected shape \(8, 5\), got \(8, 1\)"),
        (lambda x: None, None, TypeError, "'bad': expected an array, got None"),
        (lambda x: (x, x), None, ValueError, "one array for each result, so 1, got 2"),
        (lambda x: x * 1j, None, TypeError, "expected float32, got complex64"),
        (lambda x: 1 / 0, None, ZeroDivisionError, "division"),
        (abs, lambda g, y, x: g.sum(0), ValueError, "'bad', backward: expected shape"),
    ],
)
def test_mistakes_are_named(cpu, forward, backward, error, message):
    op = custom.python_op(forward, backward or (lambda g, y, x: g), name="bad")
    with pytest.raises(error, match=message):
        trained(classifier(middle=op), *samples())


def test_mistakes_found_while_tracing():
    op = custom.python_op(abs)
    with pytest.raises(NotImplementedError, match="'abs' has no backward function"):
        trained(classifier(middle=op), *samples())
    with pytest.raises(TypeError, match="fixed setting for 'by', got a tensor"):
        op(np.ones(2), by=ops.ones(2))
    with pytest.raises(TypeError, match="expected backward to be a function, got 3"):
        custom.python_op(abs, 3)


def test_the_manuals_example(on_device):
    page = (Path(__file__).parents[2] / "docs/custom-ops.md").read_text()
    names = {}
    exec(page.split("```python\n")[1].split("```")[0], names)
    x = graph.Variable(np.linspace(-3, 3, 7))
    (slope,) = graph.gradients(ops.sum(names["clip"](x, limit=2.0)), [x])
    above, below = (2 * np.arctan((x.numpy().astype(float) + h) / 2) for h in (1e-4, -1e-4))
    np.testing.assert_allclose(slope, (above - below) / 2e-4, rtol=1e-5)
