"""On the CPU, a first dense layer reads its batch from the samples."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain._plan import picks
from crosstrain._runtime.dispatch import open_device
from keras_api.small_models import numbers
from keras_api.twins import running_on

WIDTH = 300


def network(first=lambda x: keras.layers.Dense(24, "relu")(x)):
    keras.utils.set_random_seed(3)
    x = keras.Input((15, WIDTH // 15))
    model = keras.Model(x, keras.layers.Dense(2)(first(keras.layers.Flatten()(x))))
    model.compile("adam", "mse")
    return model


def works(model, x, batch_size=16):
    profile = model.profile(x, numbers(len(x), 2), batch_size=batch_size)
    return [each.work for each in profile.kernels]


@pytest.fixture(autouse=True)
def on_the_cpu():
    with running_on(open_device("cpu")):
        yield


def test_both_products_pick_and_only_the_targets_are_loaded():
    load, *rest = works(network(), numbers(16, 15, 20))
    assert load == "16x2"
    assert sum("of the samples" in work for work in rest) == 2


@pytest.mark.parametrize(
    ("first", "dtype", "batch_size"),
    [
        (lambda x: keras.layers.Dense(24)(x), np.uint8, 16),
        (lambda x: keras.layers.Dense(24)(x), np.float32, 100),
        (lambda x: keras.layers.Dense(3)(x), np.float32, 16),
        (lambda x: keras.layers.Dense(24)(x[:, 20:]), np.float32, 16),
        (lambda x: keras.layers.Dense(WIDTH)(x) + x, np.float32, 16),
    ],
    ids=["bytes", "many rows", "few units", "a slice", "another reader"],
)
def test_other_batches_are_loaded(first, dtype, batch_size):
    x = np.ones((100, 15, 20), dtype)
    assert not any("of the samples" in work for work in works(network(first), x, batch_size))


@pytest.mark.parametrize("samples", [49, 70, 1000], ids=["a last row", "a last batch", "in place"])
def test_picking_changes_no_result(samples, monkeypatch):
    x, y = numbers(samples, 15, 20), numbers(samples, 2)

    def results():
        model = network()
        losses = model.fit(x, y, batch_size=16, epochs=2, verbose=0).history["loss"]
        return [losses, model.predict(x, batch_size=16, verbose=0), *model.get_weights()]

    picked = results()
    monkeypatch.setattr(picks, "_LEAST_WIDTH", WIDTH + 1)
    for ours, loaded in zip(picked, results(), strict=True):
        np.testing.assert_array_equal(ours, loaded)
