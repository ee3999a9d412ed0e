"""Noise made from uniform numbers in [0, 1), which `uniform(shape)` draws afresh on each call."""

import math
from collections.abc import Callable
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Shape, Tensor

Uniform = Callable[[Any], Tensor]


def normal(uniform: Uniform, shape: Shape) -> Tensor:
    """Standard normal numbers, by the Box-Muller transform."""
    radius = ops.sqrt(-2.0 * ops.log(1.0 - uniform(shape)))
    return radius * ops.cos(2 * math.pi * uniform(shape))


def dropout_factors(uniform: Uniform, shape: Shape, rate: float) -> Tensor:
    """0 with the probability `rate`, and otherwise the number that keeps the mean at 1."""
    return ops.where(uniform(shape) >= rate, 1 / (1 - rate), 0.0)


def noise_shape_for(shape: Shape, noise_shape: Any) -> Shape:
    """`noise_shape` with the extents of `shape` in place of its Nones."""
    if noise_shape is None:
        return shape
    pairs = list(zip(reversed(shape), reversed(noise_shape), strict=False))
    if len(noise_shape) > len(shape) or any(want not in (None, 1, n) for n, want in pairs):
        raise ValueError(f"expected a noise_shape that broadcasts to {shape}, got {noise_shape}.")
    return tuple(n if want is None else want for n, want in reversed(pairs))
