"""Real CuPy on a real card. The `cupy` step of ci/gpu-check runs these."""

import numpy as np
import pytest

from crosstrain import custom
from interop.jobs import classifier, samples, trained, wave, wave_from_ops


@pytest.fixture
def cupy(on_device):
    if on_device.backend not in ("cuda", "hip"):
        pytest.skip("needs a GPU")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Device(int(on_device.facts["index"])):
        yield cupy


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_arrays_train_like_numpys(cupy, dtype):
    x, y = samples()
    x = x.astype(dtype)
    expected = trained(classifier(), x[::-1], y, validation_split=0.25)
    actual = trained(classifier(), cupy.asarray(x)[::-1], cupy.asarray(y), validation_split=0.25)
    np.testing.assert_array_equal(actual, expected)


def test_work_on_another_stream_is_waited_for(cupy):
    model, (x, _) = classifier(), samples()
    expected = model.predict(x, verbose=0)
    model(cupy.asarray(x))  # planning takes long enough to hide a missing wait
    with cupy.cuda.Stream(non_blocking=True):
        late, ready, ballast = cupy.zeros(x.shape, "f"), cupy.asarray(x), cupy.ones(1 << 25, "f")
        for _ in range(200):
            ballast += 1
        late += ready
        np.testing.assert_allclose(model(late), expected, atol=1e-6)


def test_weights_and_results_are_lent(cupy):
    model, (x, y) = classifier(), samples()
    view = cupy.from_dlpack(model.weights[0])
    trained(model, x, y)
    np.testing.assert_array_equal(view.get(), model.get_weights()[0])
    np.testing.assert_array_equal(cupy.from_dlpack(model(cupy.asarray(x))).get(), model(x))


def test_a_python_op_gets_cupy_arrays(cupy):
    seen = []
    custom.python_op(lambda x: seen.append(type(x)) or x)(np.ones(3)).numpy()
    assert seen == [cupy.ndarray]
    expected = trained(classifier(middle=wave_from_ops), *samples())
    np.testing.assert_allclose(trained(classifier(middle=wave), *samples()), expected, atol=1e-5)
