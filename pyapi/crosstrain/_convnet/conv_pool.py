"""The two windowed ops that cuda-convnet has and the kernels lack, composed of others."""

import itertools

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.ops import Window
from crosstrain._graph.tensor import Tensor


def connect_locally(x: Tensor, weights: Tensor, window: Window) -> Tensor:
    """A convolution with unshared weights, (places, groups, size, size, channels, filters)."""
    places, groups, size, _, channels, filters = weights.shape
    reach = (window.output - 1) * window.stride + size
    x = _framed(x, window.padding, max(reach, window.padding + window.input))
    rows, side = x.shape[:2]
    taps = np.add.outer(np.arange(window.output) * window.stride, np.arange(size))
    cells = taps[:, None, :, None] * side + taps[None, :, None, :]
    patches = ops.gather(ops.reshape(x, (rows, side * side, -1)), cells.ravel(), axis=1)
    patches = ops.reshape(patches, (rows, places, size * size, groups, channels))
    patches = ops.reshape(ops.transpose(patches, (1, 3, 0, 2, 4)), (places, groups, rows, -1))
    y = patches @ ops.reshape(weights, (places, groups, -1, filters))
    return ops.reshape(ops.moveaxis(y, 2, 0), (rows, window.output, window.output, -1))


def max_pool_with_ties(x: Tensor, window: Window) -> Tensor:
    """Every cell that equals its window's maximum gets the window's whole gradient."""
    y = ops.pool(x, "max", window, window)
    size, stride, padding = window.size, window.stride, window.padding
    # Cell o · stride + r of the padded image lies in windows o, o - 1, ..., while r + j · stride
    # is less than the size. So the cells with the same r are handled together.
    count, back = -(-(window.input + padding) // stride), (size - 1) // stride

    def rule(gradient: Tensor) -> list[Tensor]:
        cells = _framed(x, padding, count * stride)
        maxima, gradients = (_framed(each, back, back + count) for each in (y, gradient))
        phases = []
        for row, column in itertools.product(range(stride), repeat=2):
            phase = cells[:, row::stride, column::stride]
            total = ops.full(phase.shape, 0.0)
            starts = (range(back, back - len(range(r, size, stride)), -1) for r in (row, column))
            for top, left in itertools.product(*starts):
                part = (slice(None), slice(top, top + count), slice(left, left + count))
                total = total + ops.where(phase == maxima[part], gradients[part], 0.0)
            phases.append(total)
        grid = ops.reshape(ops.stack(phases, 3), (len(x), count, count, stride, stride, -1))
        whole = ops.reshape(ops.swapaxes(grid, 2, 3), cells.shape)
        inside = slice(padding, padding + window.input)
        return [whole[:, inside, inside]]

    return ops.custom_gradient(y, [x], rule)


def _framed(x: Tensor, before: int, side: int) -> Tensor:
    """Square images, moved `before` cells down and right within zeros of the given side."""
    widths = before, side - before - x.shape[1]
    return ops.pad_with_zeros(x, [(0, 0), widths, widths, (0, 0)])
