"""Layers that add noise in training, and pass their inputs on otherwise."""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import noise
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, regularizers
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.spatial import _Spatial
from crosstrain._training.randomness import SeedGenerator

_SELU_FLOOR = -1.7580993408473766


class _Random(Layer):
    def _set_seed(self, seed: int | None) -> None:
        self.seed = seed
        self.seed_generator = SeedGenerator(seed)


class Dropout(_Random):
    """In training, zeroes each element with the probability `rate`, and scales up the others.

    Args:
        rate: at least 0 and below 1.
        noise_shape: that of the draws, which broadcast. None in it stands for the input's extent.
        seed: makes the draws repeatable.

    >>> layers.Dropout(0.5)(ops.ones((1, 3)), training=False).numpy()
    array([[1., 1., 1.]], dtype=float32)
    """

    supports_masking = True

    def __init__(
        self, rate: float, noise_shape: Any = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.rate = checks.below_one(self, "rate", rate)
        self.noise_shape = None
        if noise_shape is not None:
            self.noise_shape = tuple(
                n if n is None else checks.count(self, "each extent of noise_shape", n)
                for n in noise_shape
            )
        self._set_seed(seed)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        shape = noise.noise_shape_for(inputs.shape, self.noise_shape)
        if not training or not self.rate:
            return inputs
        is_kept = self.seed_generator._uniform(shape) >= self.rate
        return ops.where(is_kept, inputs * (1 / (1 - self.rate)), 0.0)


class _SpatialDropout(Dropout, _Spatial):
    def __init__(
        self, rate: float, data_format: str | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(rate, None, seed, **kwargs)
        self._set_format(data_format)
        ones, is_last = (1,) * self.rank, self.data_format == "channels_last"
        self.noise_shape = (None, *ones, None) if is_last else (None, None, *ones)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        shapes.expect_spatial(inputs, self.rank, data_format=self.data_format)
        return super().call(inputs, training)


class SpatialDropout1D(_SpatialDropout):
    """Dropout of whole channels of (batch, steps, channels), each with the probability `rate`."""

    rank = 1

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(rate, "channels_last", seed, **kwargs)


class SpatialDropout2D(_SpatialDropout):
    """Dropout of whole channels of (batch, height, width, channels)."""

    rank = 2


class SpatialDropout3D(_SpatialDropout):
    """Dropout of whole channels of (batch, depth, height, width, channels)."""

    rank = 3


class GaussianNoise(_Random):
    """In training, adds normal noise of mean 0 and the deviation `stddev`, to any shape."""

    supports_masking = True

    def __init__(self, stddev: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stddev = checks.number(self, "stddev", stddev, 0)
        self._set_seed(seed)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        if not training or not self.stddev:
            return inputs
        return inputs + self.stddev * noise.normal(self.seed_generator._uniform, inputs.shape)


class GaussianDropout(_Random):
    """Multiplies by normal noise of mean 1, with the variance that Dropout's factors have."""

    supports_masking = True

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = checks.below_one(self, "rate", rate)
        self._set_seed(seed)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        deviation = math.sqrt(self.rate / (1 - self.rate))
        return inputs * (1.0 + deviation * noise.normal(self.seed_generator._uniform, inputs.shape))


class AlphaDropout(Dropout):
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        shape = noise.noise_shape_for(inputs.shape, self.noise_shape)
        if not training or not self.rate:
            return inputs
        dropped = ops.where(self.seed_generator._uniform(shape) >= self.rate, inputs, _SELU_FLOOR)
        variance = (1 - self.rate) * (1 + self.rate * _SELU_FLOOR**2)
        return (dropped - self.rate * _SELU_FLOOR) * variance**-0.5


class ActivityRegularization(Layer):
    """Passes its inputs on, and adds `l1 · Σ|x| + l2 · Σx²`, for each sample, to the loss."""

    supports_masking = True

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.l1, self.l2 = l1, l2
        self.activity_regularizer = regularizers.L1L2(l1, l2)

    def call(self, inputs: Tensor) -> Tensor:
        return inputs
