"""Compares every one of keras.applications with real Keras. It takes some minutes.

`make test` does not collect this file. Run: pytest tests/pretrained/with_keras.py
"""

import hashlib
import inspect

import h5py
import keras
import numpy as np
import pytest
from keras.src.legacy.saving import legacy_h5_format

import crosstrain
from crosstrain import applications
from crosstrain._applications import published
from pretrained.application_cases import outline, pixels, randomize

NAMES = [name for name in applications.__all__ if not name.islower()]
ONE_OF_EACH = [
    *("ResNet50", "ResNet50V2", "VGG16", "MobileNet", "MobileNetV2", "MobileNetV3Small"),
    *("MobileNetV3Large", "EfficientNetB0", "EfficientNetV2B2", "EfficientNetV2S"),
    *("DenseNet121", "Xception", "ConvNeXtTiny"),
]
VARIANTS = [
    ("MobileNet", dict(alpha=0.25, input_shape=(128, 128, 3))),
    ("MobileNet", dict(alpha=0.75, input_shape=(192, 192, 3))),
    ("MobileNetV2", dict(alpha=1.4)),
    ("MobileNetV2", dict(alpha=0.35, input_shape=(96, 96, 3))),
    ("MobileNetV3Large", dict(minimalistic=True)),
    ("MobileNetV3Small", dict(alpha=0.75, include_preprocessing=False)),
]
pytestmark = pytest.mark.filterwarnings("ignore:`input_shape` is undefined")


@pytest.fixture
def theirs(monkeypatch):
    """Makes Keras's ImageNet model with zeros for weights. It notes what it would have fetched."""
    fetched = []

    def note(name, origin, cache_subdir, file_hash=None):
        fetched[:] = origin, file_hash

    def zeros(self, shape, dtype=None):
        return np.zeros(shape, dtype)

    monkeypatch.setattr("keras.src.utils.file_utils.get_file", note)
    monkeypatch.setattr(keras.Model, "load_weights", lambda *_: None)
    for kind in (keras.initializers.VarianceScaling, keras.initializers.Zeros):
        monkeypatch.setattr(kind, "__call__", zeros)
    yield lambda name, **options: (getattr(keras.applications, name)(**options), *fetched)
    keras.backend.clear_session()


def settings(layer):
    names = ["rate", "momentum", "epsilon", "strides", "max_value", "scale", "offset"]
    names += ["padding"] * (getattr(layer, "kernel_size", None) != (1, 1))  # which pads nothing
    return [np.ravel(getattr(layer, name)).tolist() for name in names if name in layer.get_config()]


@pytest.mark.parametrize("include_top", [True, False])
@pytest.mark.parametrize(("name", "options"), [(name, {}) for name in NAMES] + VARIANTS)
def test_its_layers_and_its_file(name, options, include_top, theirs, monkeypatch):
    places = []
    monkeypatch.setattr("crosstrain._applications.request.fetch", places.append)
    monkeypatch.setattr(crosstrain.Model, "load_weights", lambda *_: None)
    options = dict(options, include_top=include_top, pooling=None if len(name) % 2 else "avg")
    model = getattr(applications, name)(**options)
    with keras.StatelessScope(initialize_variables=False):
        other, url, checksum = theirs(name, **options)
    assert published.HOST + places[0] == url
    assert (
        published.checksums().get(url.rpartition("/")[2], "").partition(":")[2] or None
    ) == checksum
    assert (model.name, model.input_shape) == (other.name, other.input_shape)
    assert model.output_shape == other.output_shape
    assert outline(model) == outline(other)
    assert [w.shape for w in model.weights] == [tuple(w.shape) for w in other.weights]
    for ours, its in zip(model.layers, other.layers, strict=True):
        for actual, expected in zip(settings(ours), settings(its), strict=True):
            assert actual == pytest.approx(expected), ours.name


@pytest.mark.parametrize("name", NAMES)
def test_its_arguments(name):
    ours, its = (inspect.signature(getattr(x, name)) for x in (applications, keras.applications))
    assert [(p.name, p.default) for p in ours.parameters.values()] == [
        (p.name, p.default) for p in its.parameters.values()
    ]


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_file_of_keras_gives_its_outputs(name, theirs, host, monkeypatch, tmp_path):
    other, url, _ = theirs(name)
    # With the usual gain, one's signal dies, and the other magnifies a rounding to 6e-4.
    randomize(other, dict(EfficientNetB0=1.65, EfficientNetV2S=1.3).get(name, 1.5))
    for layer in other.layers:
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # as loading does: Keras's reads its weights only then
    with h5py.File(tmp_path / "made.h5", "w") as file:
        legacy_h5_format.save_weights_to_hdf5_group(file, other)
    content = host.files[url.split("/", 3)[3]] = (tmp_path / "made.h5").read_bytes()
    checksums = {url.rpartition("/")[2]: f"md5:{hashlib.md5(content).hexdigest()}"}
    monkeypatch.setattr(published, "checksums", lambda: checksums)
    model = getattr(applications, name)(classifier_activation=None)
    other.layers[-1].activation = keras.activations.linear
    x = pixels([n or 224 for n in model.input_shape[1:]])
    expected = other.predict(x, verbose=0)
    assert np.ptp(expected, axis=0).max() > 1e-3 * np.abs(expected).max()  # the pixels matter
    assert np.abs(model.predict(x, verbose=0) - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("name", ["ConvNeXtTiny", "MobileNetV3Small", "EfficientNetB0"])
def test_whole_models_pass_both_ways(name, tmp_path):
    arguments = dict(weights=None, input_shape=(32, 32, 3), include_top=False)
    other, x = getattr(keras.applications, name)(**arguments), pixels((32, 32, 3))
    randomize(other)
    other.save(tmp_path / "theirs.keras")
    model, expected = crosstrain.saving.load_model(tmp_path / "theirs.keras"), other(x)
    np.testing.assert_allclose(model(x), expected, 1e-4, 1e-4)
    fresh = getattr(applications, name)(**arguments)
    fresh.load_weights(tmp_path / "theirs.keras")
    fresh.save(tmp_path / "ours.keras")
    np.testing.assert_allclose(
        keras.saving.load_model(tmp_path / "ours.keras")(x), expected, 1e-4, 1e-4
    )
