"""Pooling of sequences, images and volumes."""

import math
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.convolution import as_image, as_plane, axes_of, like, spatial
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.extents import are_known
from crosstrain._graph.operators import public
from crosstrain._graph.ops import Window
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor


@public()
def max_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """The greatest value in each window of (batch, 1 to 3 spatial axes, channels).

    `strides` are `pool_size` by default. `padding` is "valid" or "same".
    """
    return _pool("max", inputs, pool_size, strides, padding, data_format)


@public()
def average_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """The mean of each window, with the arguments of `max_pool`. Padding does not count."""
    return _pool("average", inputs, pool_size, strides, padding, data_format)


def _pool(
    mode: str, inputs: Any, pool_size: Any, strides: Any, padding: str, data_format: str | None
) -> Tensor:
    x = spatial(f"{mode}_pool", inputs, data_format)
    sizes = per_axis(pool_size, x.ndim - 2, "pool_size")
    windows = [
        ops.slide(extent, size, stride, str(padding).lower())
        for extent, size, stride, _ in axes_of(x, sizes, sizes if strides is None else strides, 1)
    ]
    if len(windows) < 3:
        y = like(x, ops.pool(as_image(x, 1), mode, *as_plane(windows)))
        return formats.from_last(y, data_format)
    # Both modes are separable: pool each slice, then across the slices.
    batch, depth = x.shape[:2]
    slices = ops.pool(ops.reshape(x, (batch * depth, *x.shape[2:])), mode, *windows[1:])
    area = math.prod(slices.shape[1:3])
    columns = ops.reshape(slices, (batch, depth, area, x.shape[-1]))
    y = ops.pool(columns, mode, windows[0], Window(area, area, 1))
    return formats.from_last(ops.reshape(y, (*y.shape[:2], *slices.shape[1:])), data_format)


@public()
def adaptive_max_pool(inputs: Any, output_size: Any, data_format: str | None = None) -> Tensor:
    """Max pooling to the spatial extents `output_size`, whatever those of the inputs.

    From n places to m, window i runs from floor(i·n/m) to ceil((i+1)·n/m), as in PyTorch.
    """
    return _adaptive("max", inputs, output_size, data_format)


@public()
def adaptive_average_pool(inputs: Any, output_size: Any, data_format: str | None = None) -> Tensor:
    """The means of the windows of `adaptive_max_pool`."""
    return _adaptive("average", inputs, output_size, data_format)


def _adaptive(mode: str, inputs: Any, output_size: Any, data_format: str | None) -> Tensor:
    x = spatial(f"adaptive_{mode}_pool", inputs, data_format)
    counts = per_axis(output_size, x.ndim - 2, "output_size")
    pairs = list(zip(x.shape[1:-1], counts, strict=True))
    if not are_known(x.shape[1:-1]):
        x = Unsized((x.shape[0], *counts, x.shape[-1]))(x)
    elif not any(extent % count for extent, count in pairs):
        x = _pool(mode, x, [n // count for n, count in pairs], None, "valid", "channels_last")
    else:
        for axis, (extent, count) in enumerate(pairs, 1):
            edges = np.arange(count + 1)[:, None] * extent
            starts, ends = edges[:-1] // count, -(-edges[1:] // count)
            reads = starts + np.arange((ends - starts).max())
            taps = ops.gather(x, np.minimum(reads, ends - 1), axis)
            if mode == "max":
                x = ops.max(taps, axis + 1)
            else:
                shares = (reads < ends) / (ends - starts)
                shares = shares.reshape(shares.shape + (1,) * (x.ndim - axis - 1))
                x = ops.cast(ops.sum(taps * shares, axis + 1), x.dtype)
    return formats.from_last(x, data_format)
