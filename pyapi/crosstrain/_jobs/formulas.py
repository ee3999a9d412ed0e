"""Maths that both job formats have layers for."""

import functools
from collections.abc import Sequence

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor


def softplus(x: Tensor) -> Tensor:
    """log(1 + eˣ), without overflow."""
    value = ops.relu(x) + ops.log1p(ops.exp(-abs(x)))
    return ops.custom_gradient(value, [x], lambda gradient: [gradient * ops.sigmoid(x)])


def normalize_response(
    x: Tensor, axes: Sequence[int], size: int, base: float, scale: float, power: float
) -> Tensor:
    """x / (base + scale · Σx²)^power, over windows that start size // 2 before each element."""
    before, after = size // 2, (size - 1) // 2
    divisor = _window_sums(ops.square(x), axes, before, after) * scale + base
    if power == 0.75:  # nearly every published net's, and two roots cost far less than a power
        root = ops.sqrt(divisor)
        factor = 1.0 / (root * ops.sqrt(root))
    else:
        factor = divisor**-power
    y = x * factor

    def rule(gradient: Tensor) -> list[Tensor]:
        spread = _window_sums(gradient * y / divisor, axes, after, before)
        return [gradient * factor - x * spread * (2 * scale * power)]

    return ops.custom_gradient(y, [x], rule)


def _window_sums(x: Tensor, axes: Sequence[int], before: int, after: int) -> Tensor:
    for axis in axes:
        extent = x.shape[axis]
        reach = min(before, extent - 1), min(after, extent - 1)
        padded = ops.pad_with_zeros(x, [reach if a == axis else (0, 0) for a in range(x.ndim)])
        shifts = [
            padded[(slice(None),) * axis + (slice(start, start + extent),)]
            for start in range(sum(reach) + 1)
        ]
        x = functools.reduce(ops.add, shifts)
    return x
