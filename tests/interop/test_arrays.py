"""Other libraries' arrays on the host, and arrays on a simulated device, as a model's data."""

import gc

import numpy as np
import pytest

import crosstrain as keras
from interop.jobs import classifier, samples, trained
from interop.lending import GpuArray, placed


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def host_libraries(name):
    """Pairs of a maker of arrays, and one of bfloat16 arrays."""
    if name == "dlpack":
        return OnlyDLPack, OnlyDLPack
    library = pytest.importorskip(name)
    if name == "jax.numpy":
        return library.asarray, lambda x: library.asarray(x, library.bfloat16)
    return (
        lambda x: library.tensor(x, requires_grad=x.dtype.kind == "f"),
        lambda x: library.tensor(x).bfloat16(),
    )


@pytest.mark.parametrize("name", ["dlpack", "jax.numpy", "torch"])
def test_host_arrays_work_everywhere(name):
    theirs, narrow = host_libraries(name)
    x, y = samples()
    x = np.round(x * 8) / 8  # exact in bfloat16
    expected = trained(classifier(), x, y, validation_split=0.25)
    model = classifier()
    np.testing.assert_array_equal(
        trained(model, theirs(x), theirs(y), validation_split=0.25), expected
    )
    np.testing.assert_array_equal(model.predict(narrow(x), verbose=0), model.predict(x, verbose=0))
    np.testing.assert_array_equal(model(theirs(x)), model(x))
    other = classifier()
    other.set_weights([theirs(weight) for weight in model.get_weights()])
    np.testing.assert_array_equal(other(x), model(x))
    total = keras.Variable(x).assign_add(theirs(x * 3)).assign_sub(theirs(x * 2))
    np.testing.assert_array_equal(total, x * 2)


@pytest.mark.parametrize("name", ["numpy", "jax.numpy", "torch"])
def test_weights_and_results_are_lent(name, on_device):
    if on_device.backend in ("cuda", "hip"):
        pytest.skip("these borrowers are the host's")
    library = pytest.importorskip(name)
    model, (x, _) = classifier(), samples()
    for lender in (model.weights[0], model(x), model.predict(x, verbose=0), model(x) > 0.3):
        np.testing.assert_array_equal(library.from_dlpack(lender), np.asarray(lender), strict=True)


def test_a_lent_weight_follows_training_and_outlives_its_model(cpu):
    model = classifier()
    view, before = np.from_dlpack(model.weights[0]), model.get_weights()[0]
    trained(model, *samples())
    after = model.get_weights()[0]
    del model
    keras.utils.clear_session()
    gc.collect()
    trained(classifier(), *samples(), epochs=3)
    np.testing.assert_array_equal(view, after)
    assert not np.array_equal(before, after)


def test_a_gpu_array_is_refused_by_a_model_elsewhere(simulator):
    model, (x, y) = classifier(), samples()
    elsewhere = GpuArray(x, None, place=(10, 1))
    message = r"runs on sim32.*on the host, got one on AMD GPU 1\. Move.*CROSSTRAIN_BACKEND=hip"
    for use in (model, model.predict, lambda x: model.fit(x, y), model.weights[0].assign):
        with pytest.raises(ValueError, match=message):
            use(elsewhere)


@pytest.mark.parametrize(
    "arguments", [dict(validation_split=0.3), dict(class_weight={0: 2.0}), dict(shuffle=False)]
)
def test_device_arrays_train_like_host_ones(on_device, arguments):
    x, y = samples()
    x = np.asfortranarray(x.astype(np.float64))
    expected = trained(classifier(), x, y, **arguments)
    for labels in (y, placed(y, on_device)):
        actual = trained(classifier(), placed(x, on_device), labels, **arguments)
        np.testing.assert_array_equal(actual, expected)


def test_bytes_truths_and_tokens(simulator):
    random = np.random.default_rng(0)
    pixels = random.integers(4, size=(20, 7), dtype=np.uint8)
    truths = random.random(20) < 0.5
    for view in (pixels[:, :6].copy(), pixels[:, 1:]):
        actual = trained(classifier(), placed(view, simulator), placed(truths, simulator))
        np.testing.assert_array_equal(actual, trained(classifier(), view, truths))
    table = keras.Sequential([keras.layers.Embedding(4, 2, mask_zero=True)])
    tokens = pixels.astype(np.int64)
    actual, expected = table(placed(tokens, simulator)), table(tokens)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(actual._keras_mask, tokens != 0, strict=True)


def test_a_bad_label_on_the_device_is_named_before_any_step(simulator):
    model, (x, y) = classifier(), samples()
    before, y[13] = model.get_weights(), 2**32 + 1
    with pytest.raises(ValueError, match="labels from 0 to 2, got 4294967297 in sample 13"):
        model.fit(placed(x, simulator), placed(y, simulator), verbose=0)
    np.testing.assert_array_equal(model.get_weights()[0], before[0])


def test_weights_are_set_whole_or_not_at_all(simulator):
    model = classifier()
    before = model.get_weights()
    doubled = [placed(weight.astype(np.float64) * 2, simulator) for weight in before]
    with pytest.raises(ValueError, match=r"expected shape \(3,\)"):
        model.set_weights([*doubled[:3], doubled[1]])
    np.testing.assert_array_equal(model.get_weights()[0], before[0])
    model.set_weights(doubled)
    np.testing.assert_array_equal(model.get_weights()[2], before[2] * 2)


def test_a_profile_takes_device_arrays(simulator):
    x, y = samples()
    assert "gemm" in str(classifier().profile(placed(x, simulator), placed(y, simulator), 8))
