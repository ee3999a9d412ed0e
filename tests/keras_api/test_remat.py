"""Rematerialisation changes a step's memory, and nothing else."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from crosstrain._plan.workspace import Workspace


class Block(keras.Layer):
    def __init__(self, recomputes=False):
        super().__init__()
        self.parts = [
            layers.Dense(256, "gelu"),
            layers.Dropout(0.3),
            layers.BatchNormalization(),
            layers.Dense(16),
        ]
        self.recomputes = recomputes

    def body(self, x):
        for part in self.parts:
            x = part(x)
        return x

    def call(self, x):
        return x + (keras.remat(self.body) if self.recomputes else self.body)(x)


def trained(make_block, monkeypatch):
    """The weights after two steps, and the arena that they took."""
    sizes, arena = [], Workspace.arena
    monkeypatch.setattr(
        Workspace, "arena", lambda self, size: sizes.append(size) or arena(self, size)
    )
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((64, 16)), *(make_block() for _ in range(8))])
    model.compile(keras.optimizers.SGD(), "mse")
    x = np.random.default_rng(0).standard_normal((16, 64, 16))
    model.fit(x, -x, 8, verbose=0)
    return model.get_weights(), max(sizes)


def in_scope(**options):
    def make():
        with keras.RematScope(**options):
            return Block()

    return make


@pytest.mark.parametrize(
    ("make", "saves"),
    [
        (lambda: Block(recomputes=True), True),
        (in_scope(), True),
        (in_scope(mode="larger_than", output_size_threshold=10**9), False),
        (in_scope(mode=None), False),
    ],
)
def test_it_trains_alike_in_less_memory(make, saves, monkeypatch):
    expected, whole = trained(Block, monkeypatch)
    weights, size = trained(make, monkeypatch)
    assert size < whole / 3 if saves else size == whole
    for actual, plain in zip(weights, expected, strict=True):
        np.testing.assert_allclose(actual, plain, rtol=0, atol=1e-6)


def test_a_list_of_layers_needs_their_names():
    with pytest.raises(ValueError, match="expected a list of layer_names"):
        keras.RematScope("list_of_layers")
