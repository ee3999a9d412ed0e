"""Lays values out in memory at chosen strides, with NaN in the gaps."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._selftest.case import Array, output

# Not the poison of an output, or a kernel that copied gaps into gaps would pass.
_INPUT_GAPS = {4: np.uint32(0x7FC00000), 2: np.uint16(0x7FC0), 1: np.uint8(1)}


def lay_out(
    values: NDArray[Any],
    order: Sequence[int] | None = None,
    step: int = 1,
    gap: int = 0,
    reverse: Collection[int] = (),
    broadcast: Collection[int] = (),
) -> tuple[Array, list[int]]:
    """Return the memory, and each axis's stride in elements.

    `order` lists the axes from slowest to fastest. The fastest has stride `step`, and `gap` unused
    elements follow each run of it. Axes in `reverse` get negative strides; those in `broadcast`
    get zero, and keep their first value.
    """
    values = values[tuple(slice(1 if axis in broadcast else None) for axis in range(values.ndim))]
    strides = [0] * values.ndim
    stride, start = step, 0
    for axis in reversed(order or range(values.ndim)):
        if axis in reverse:
            start += (values.shape[axis] - 1) * stride
        strides[axis] = 0 if axis in broadcast else -stride if axis in reverse else stride
        stride, gap = stride * values.shape[axis] + gap, 0
    positions = start + np.tensordot(strides, np.indices(values.shape), 1)
    memory = np.full(positions.max() + 1, _INPUT_GAPS[values.itemsize]).view(values.dtype)
    memory[positions] = values
    return Array(memory, start=start), strides


def lay_out_result(
    shape: Sequence[int], dtype: Any = np.float32, **layout: Any
) -> tuple[Array, list[int]]:
    laid, strides = lay_out(np.zeros(shape, dtype), **layout)
    result = output(laid.values.size, dtype=dtype)
    result.start = laid.start
    return result, strides
