"""Legacy .h5 files: one that Keras 2 wrote, and those that Keras 3 writes on request."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import crosstrain
from crosstrain.saving import load_model, load_weights

h5py = pytest.importorskip("h5py")
FIXTURES = Path(__file__).parent / "fixtures"
X = np.random.default_rng(0).normal(size=(6, 4)).astype("f")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def network(k, outputs=2, extra=False):
    block = k.Sequential([k.layers.BatchNormalization(), k.layers.Dense(4)], name="block")
    start = k.Input((4,))
    x = block(k.layers.Dense(4, name="first")(start))
    x = k.layers.Dense(4, name="extra")(x) if extra else x
    return k.Model(start, k.layers.Dense(outputs, name="head")(x))


@pytest.fixture
def theirs():
    model = network(pytest.importorskip("keras"))
    rng = np.random.default_rng(1)
    model.set_weights([rng.uniform(0.5, 1, w.shape) for w in model.weights])
    model.save("m.h5")
    return model


def test_a_model_of_keras_2_gives_its_predictions_and_figures():
    saved = np.load(FIXTURES / "keras_2.npz")
    with pytest.warns(UserWarning, match="starts it afresh"):
        model = load_model(FIXTURES / "keras_2.h5")
    x = [saved["images"], saved["words"]]
    np.testing.assert_allclose(model.predict(x, verbose=0), saved["predictions"], atol=1e-5)
    figures = model.evaluate(x, saved["labels"], verbose=0)
    np.testing.assert_allclose(figures, saved["figures"], atol=1e-5)


def test_the_json_of_keras_2_takes_the_weights_whatever_is_frozen():
    saved = np.load(FIXTURES / "keras_2.npz")
    with h5py.File(FIXTURES / "keras_2.h5") as file:
        text = file.attrs["model_config"][:-1] + ', "keras_version": "2.15.0"}'
    model = crosstrain.models.model_from_json(text)
    model.trainable = True
    model.load_weights(FIXTURES / "keras_2.h5")
    got = model.predict([saved["images"], saved["words"]], verbose=0)
    np.testing.assert_allclose(got, saved["predictions"], atol=1e-5)


def test_a_model_that_keras_3_saved_trains_on(theirs):
    theirs.compile("adam", "mean_squared_error")
    theirs.train_on_batch(X, X[:, :2])
    theirs.save("m.h5")
    ours = load_model("m.h5")
    for model in (ours, theirs):
        model.train_on_batch(X, X[:, 2:])
    np.testing.assert_allclose(ours.get_weights()[-2], theirs.get_weights()[-2], atol=1e-6)


def test_weights_alone_load_in_order_into_a_frozen_model(theirs):
    with h5py.File("m.h5") as whole, h5py.File("w.h5", "w") as file:
        names = np.array(whole["model_weights"].attrs["layer_names"], "S")
        file.attrs.update(layer_names0=names[:2], layer_names1=names[2:])
        for name in whole["model_weights"]:
            whole.copy(f"model_weights/{name}", file)
    ours = network(crosstrain)
    ours.trainable = False
    ours.load_weights("w.h5")
    np.testing.assert_allclose(ours(X), theirs(X), rtol=1e-5)


def test_by_name_loads_what_fits(theirs):
    ours = network(crosstrain, outputs=3, extra=True)
    before = ours.get_weights()[0]
    with pytest.raises(ValueError, match=r"expected 4 layers with weights, got 3.*by_name"):
        load_weights(ours, "m.h5")
    with pytest.raises(ValueError, match=r"\(4, 3\) for 'head/kernel', got \(4, 2\)"):
        load_weights(ours, "m.h5", by_name=True)
    np.testing.assert_array_equal(ours.get_weights()[0], before)
    with pytest.warns(UserWarning, match="head/kernel"):
        load_weights(ours, "m.h5", by_name=True, skip_mismatch=True)
    np.testing.assert_array_equal(ours.get_weights()[0], theirs.get_weights()[0])
    ours.save_weights("m.weights.h5")
    with pytest.raises(ValueError, match="only for the legacy"):
        load_weights(ours, "m.weights.h5", by_name=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("math.truediv", "linalg.expm", r"tf\.linalg\.expm outside a layer"),
        ('"time_major": false', '"time_major": true', "time_major"),
        ('"layers"', '"lagers"', "cannot be rebuilt"),
    ],
)
def test_what_cannot_be_rebuilt_is_named(old, new, message):
    shutil.copy(FIXTURES / "keras_2.h5", "m.h5")
    with h5py.File("m.h5", "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace(old, new)
    with pytest.raises(ValueError, match=message):
        load_model("m.h5")
