"""keras.applications. with_keras.py compares all of them with Keras, and takes longer."""

import hashlib
import json

import h5py
import numpy as np
import pytest

import crosstrain as keras
from crosstrain import applications, layers
from crosstrain._applications import published
from pretrained.application_cases import CASES, RECORD, observed, pixels, randomize

PLACE = "tensorflow/keras-applications/mobilenet/mobilenet_2_5_128_tf_no_top.h5"
NAME, HDF5 = PLACE.rpartition("/")[2], b"\x89HDF and the rest"
SMALL = dict(input_shape=(128, 128, 3), alpha=0.25, include_top=False)


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_network_that_keras_makes(name):
    actual, expected = observed(keras, name), json.loads(RECORD.read_text())[name]
    outputs = np.array(expected.pop("outputs"))
    assert np.ptp(outputs, axis=0).max() > 0.01 * np.abs(outputs).max()  # the pixels matter
    np.testing.assert_allclose(actual.pop("outputs"), outputs, 0, 1e-4 * np.abs(outputs).max())
    assert actual == expected


def test_imagenets_weights_are_fetched_once(host, tmp_path):
    other = applications.MobileNet(weights=None, **SMALL)
    randomize(other)
    with h5py.File(tmp_path / "made.h5", "w") as file:
        file.attrs["layer_names"] = [layer.name for layer in other.layers]
        for layer in other.layers:
            group = file.create_group(layer.name)
            group.attrs["weight_names"] = [weight.path for weight in layer.weights]
            group.update({weight.path: weight.numpy() for weight in layer.weights})
    host.files[PLACE] = (tmp_path / "made.h5").read_bytes()
    applications.MobileNet(**SMALL)
    before = layers.Conv2D(3, 1)
    model = applications.MobileNet(input_tensor=before(keras.Input((128, 128, 1))), **SMALL)
    assert host.requests == [f"/{PLACE}"]
    assert model.input_shape == (None, 128, 128, 1) and before.get_weights()[0].any()
    for actual, expected in zip(model.get_weights()[2:], other.get_weights(), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("fault", ["absent", "cut", "portal", "altered"])
def test_a_bad_download_is_not_kept(fault, host, monkeypatch, tmp_path):
    if fault != "absent":
        host.files[PLACE] = b"<html>Please sign in</html>" if fault == "portal" else HDF5
    host.missing_bytes = 5 * (fault == "cut")
    if fault == "altered":
        monkeypatch.setattr(published, "checksums", lambda: {NAME: "md5:" + "0" * 32})
    with pytest.raises(ConnectionError, match="To work offline, put the file in"):
        published.fetch(PLACE)
    assert not list((tmp_path / "cache").rglob("*.*"))


def test_a_sound_copy_of_keras_serves_and_a_damaged_one_does_not(host, monkeypatch, tmp_path):
    checksum = f"sha256:{hashlib.sha256(HDF5).hexdigest()}"
    monkeypatch.setattr(published, "checksums", lambda: {NAME: checksum})
    copy, host.files[PLACE] = tmp_path / "keras" / "models" / NAME, HDF5
    copy.parent.mkdir(parents=True)
    copy.write_bytes(HDF5)
    assert published.fetch(PLACE) == copy and not host.requests
    copy.write_bytes(HDF5[:-1])
    assert published.fetch(PLACE).read_bytes() == HDF5 and copy.read_bytes() == HDF5[:-1]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ResNet50", dict(weights="ImageNet"), "'imagenet', None or the path"),
        ("ResNet50", dict(classes=10), "include_top=False"),
        ("ResNet50", dict(input_shape=(64, 64, 3)), r"input_shape=\(224, 224, 3\)"),
        ("ResNet50", dict(input_shape=(3, 64, 64), include_top=False), "3 channels, last"),
        ("ResNet50", dict(input_shape=(64, 64)), "height, width, channels"),
        ("ResNet50", dict(classifier_activation="relu"), "'softmax' or None"),
        ("VGG16", dict(include_top=False, pooling="mean"), "'avg'"),
        ("VGG16", dict(weights=None, input_shape=(None, None, 3)), "a known input_shape"),
        ("VGG16", dict(input_tensor=np.ones((1, 224, 224, 3))), "a symbolic batch"),
        ("Xception", dict(include_top=False, input_shape=(64, 64, 3)), "at least 71"),
        ("MobileNetV2", dict(alpha=0.6), "exist for alpha"),
    ],
)
def test_mistakes_are_named_before_any_download(name, arguments, message, host):
    with pytest.raises(ValueError, match=message):
        getattr(applications, name)(**arguments)
    assert not host.requests


@pytest.mark.parametrize("family", [name for name in applications.__all__ if name.islower()])
def test_preprocessing_is_that_of_keras(family):
    real, x = pytest.importorskip("keras"), pixels((4, 5, 3))
    expected = getattr(real.applications, family).preprocess_input(x.copy())
    preprocess, inputs = getattr(applications, family).preprocess_input, keras.Input((4, 5, 3))
    model = keras.Model(inputs, layers.Lambda(preprocess)(inputs))
    model = keras.models.model_from_json(model.to_json())
    for actual in (preprocess(x), keras.Model(inputs, preprocess(inputs))(x), model(x)):
        np.testing.assert_allclose(actual, expected, 1e-6, 1e-6)
    first = preprocess(x.transpose(0, 3, 1, 2), "channels_first")
    np.testing.assert_allclose(first.transpose(0, 2, 3, 1), expected, 1e-6, 1e-6)
    np.testing.assert_array_equal(x, pixels((4, 5, 3)))


def test_predictions_get_their_names():
    scores = np.zeros((1, 1000))
    scores[0, [386, 0]] = 0.75, 0.25
    assert applications.resnet.decode_predictions(scores, top=2) == [
        [("n02504458", "African_elephant", 0.75), ("n01440764", "tench", 0.25)]
    ]
