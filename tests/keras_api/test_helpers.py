"""The small helpers in `utils` and `backend`."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import utils
from keras_api.small_models import numbers
from keras_api.twins import real_keras


def test_windows_of_a_time_series():
    steps = np.arange(20)
    arguments = dict(sequence_stride=3, sampling_rate=2, batch_size=2, start_index=1, end_index=13)
    windows = utils.timeseries_dataset_from_array(steps, -steps, 3, **arguments)
    assert [(x.tolist(), y.tolist()) for x, y in windows] == [
        ([[1, 3, 5], [4, 6, 8]], [-1, -4]),
        ([[7, 9, 11]], [-7]),
    ]
    with pytest.raises(ValueError, match="no window of 21 steps"):
        utils.timeseries_dataset_from_array(steps, None, 21)


def test_shuffled_windows_keep_their_targets():
    series = np.arange(12.0)
    windows = utils.timeseries_dataset_from_array(series, series[3:], 3, shuffle=True, seed=0)
    ((x, y),) = windows
    assert sorted(y) == list(range(3, 12)) != list(y)
    model = keras.Sequential([keras.layers.Lambda(lambda x: x[:, -1] + 1)])
    model.compile(loss="mae")
    assert x.shape == (9, 3) and model.evaluate(windows, verbose=0) == 0


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_images_and_norms_match_keras(channels, tmp_path):
    x, theirs = numbers(4, 5, channels), real_keras().utils
    utils.save_img(tmp_path / "x.png", x)
    saved = utils.load_img(tmp_path / "x.png", {1: "grayscale", 3: "rgb", 4: "rgba"}[channels])
    np.testing.assert_array_equal(saved, theirs.array_to_img(x))
    x[0] = 0
    np.testing.assert_allclose(utils.normalize(x, axis=1), theirs.normalize(x, axis=1), rtol=1e-6)


@pytest.mark.parametrize("name", ["epsilon", "floatx", "image_data_format", "clear_session"])
def test_the_backends_settings_are_those_of_keras(name):
    assert getattr(keras.backend, name)() == getattr(real_keras().backend, name)()


@pytest.mark.parametrize(
    ("module", "name", "fix"),
    [
        (keras, "quantizers", "mixed_precision"),
        (keras.optimizers, "legacy", "Remove"),
        (keras.backend, "sum", "crosstrain.ops"),
        (keras.config, "enable_unsafe_deserialization", "custom_objects"),
    ],
)
def test_a_part_of_keras_that_is_absent_says_what_to_use(module, name, fix):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'.*{fix}"):
        getattr(module, name)


def test_a_tensor_gives_python_numbers():
    x = keras.ops.array([0.26, 2.0]) * 2
    assert (round(x[0], 1), x[1].item(), x[1:].tolist()) == (0.5, 4, [4])


def test_a_tensor_of_many_numbers_rounds_but_is_no_python_number():
    x = keras.Variable([0.26, 2.0])
    assert round(x, 1).tolist() == pytest.approx([0.3, 2.0])
    with pytest.raises(TypeError, match="one number"):
        float(x)
    with pytest.raises(ValueError, match=r"ops\.any"):
        bool(x)
