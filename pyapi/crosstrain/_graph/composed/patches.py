"""Cutting images and volumes into patches and blocks, and putting them back together."""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.windows import folded, per_axis, unfolded
from crosstrain._graph.extents import are_known, differ, surely
from crosstrain._graph.operators import public
from crosstrain._graph.ops import Window
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor


def _channels_last(where: str, images: Any, rank: int, data_format: Any) -> Tensor:
    x = ops.as_tensor(images)
    if x.ndim not in (rank + 1, rank + 2):
        raise ValueError(
            f"{where}: expected {rank} spatial axes, channels and perhaps a batch axis, "
            f"got shape {x.shape}."
        )
    return formats.to_last(x, data_format, rank)


def _rank_of(size: Any) -> int:
    return 3 if isinstance(size, list | tuple) and len(size) == 3 else 2


def _windows(extents: Any, size: Any, strides: Any, dilation: Any, padding: str) -> list[Window]:
    rank = len(extents)
    sizes, dilations = per_axis(size, rank, "size"), per_axis(dilation, rank, "dilation_rate")
    axes = zip(extents, sizes, per_axis(strides or sizes, rank, "strides"), dilations, strict=True)
    return [ops.slide(n, size, step, str(padding).lower(), gap) for n, size, step, gap in axes]


def _patches(x: Tensor, windows: list[Window]) -> Tensor:
    """(..., *grid, *taps, channels)."""
    first = x.ndim - 1 - len(windows)
    for axis, window in reversed(list(enumerate(windows, first))):
        x = unfolded(x, axis, window)
    grid = range(first, x.ndim - 1, 2)
    return ops.moveaxis(x, grid, range(first, first + len(windows)))


def _overlaid(patches: Tensor, windows: list[Window]) -> Tensor:
    """The transpose of `_patches`."""
    first = patches.ndim - 1 - 2 * len(windows)
    x = ops.moveaxis(patches, range(first, first + len(windows)), range(first, patches.ndim - 1, 2))
    for axis, window in enumerate(windows, first):
        x = folded(x, axis, window)
    return x


@public(module="ops.image")
def extract_patches(
    images: Any,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """([batch,] rows, columns, each patch's elements). A `size` of three numbers cuts volumes.

    `strides` are `size` by default, so that patches do not overlap.

    >>> ops.image.extract_patches(ops.ones((2, 32, 32, 3)), 8).shape
    (2, 4, 4, 192)
    """
    rank = _rank_of(size)
    x = _channels_last("extract_patches", images, rank, data_format)
    x = _patches(x, _windows(x.shape[-rank - 1 : -1], size, strides, dilation_rate, padding))
    x = ops.reshape(x, (*x.shape[: -rank - 1], math.prod(x.shape[-rank - 1 :])))
    return formats.from_last(x, data_format, rank)


@public(module="ops.image")
def extract_patches_3d(
    volumes: Any,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """`extract_patches` for volumes of shape ([batch,] depth, height, width, channels)."""
    sizes = per_axis(size, 3, "size")
    return extract_patches(volumes, sizes, strides, dilation_rate, padding, data_format)


@public(module="ops.image")
def reconstruct_patches(
    patches: Any,
    size: Any,
    output_size: Any = None,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The reverse of `extract_patches`. Overlapping patches give their "mean" or their "sum".

    `output_size` holds the images' spatial extents. By default it is what the patches cover.
    """
    rank = _rank_of(size)
    x = _channels_last("reconstruct_patches", patches, rank, data_format)
    sizes, grid = per_axis(size, rank, "size"), x.shape[-rank - 1 : -1]
    steps = per_axis(strides or sizes, rank, "strides")
    if reduction not in ("mean", "sum"):
        raise ValueError(f"expected the reduction 'mean' or 'sum', got {reduction!r}.")
    if output_size is None and padding == "same":
        raise ValueError("expected an output_size with padding='same'. Give the images' size.")
    if output_size is None:
        output_size = [(n - 1) * step + k for n, step, k in zip(grid, steps, sizes, strict=True)]
    if not isinstance(output_size, list | tuple):
        raise TypeError(f"expected a tuple of {rank} extents for output_size, got {output_size!r}.")
    windows = _windows(per_axis(output_size, rank, "output_size"), sizes, steps, 1, padding)
    if (
        surely(lambda: x.shape[-1] % math.prod(sizes) > 0)
        or any(differ(w.output, n) for w, n in zip(windows, grid, strict=True))
        or surely(lambda: any((w.output - 1) * w.stride + w.size < w.input for w in windows))
    ):
        raise ValueError(
            f"reconstruct_patches: expected patches of size {sizes} that cover the output_size "
            f"{tuple(output_size)} with padding={padding!r}, got a grid {grid} of {x.shape[-1]} "
            "elements each."
        )
    shape = (*(w.output for w in windows), *sizes)
    shaped = (*x.shape[: -rank - 1], *shape, x.shape[-1] // math.prod(sizes))
    y = _overlaid(ops.reshape(x, shaped) if are_known(x.shape) else Unsized(shaped)(x), windows)
    if reduction == "mean" and any(w.stride < w.size for w in windows):
        y = y / ops.maximum(_overlaid(ops.full((*shape, 1), 1.0), windows), 1.0)
    return formats.from_last(y, data_format, rank)


def _explicit_windows(
    extents: Any, size: Any, dilation: Any, pad: Any, stride: Any
) -> list[Window]:
    pads = per_axis(pad, 2, "padding", 0)
    padded = [extent + 2 * pad for extent, pad in zip(extents, pads, strict=True)]
    windows = zip(_windows(padded, size, stride, dilation, "valid"), extents, pads, strict=True)
    return [window._replace(input=extent, padding=pad) for window, extent, pad in windows]


@public()
def unfold(
    x: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """PyTorch's im2col: (batch, channels, height, width) to (batch, channels · taps, windows)."""
    x = ops.as_tensor(x)
    if x.ndim != 4:
        raise ValueError(f"unfold: expected (batch, channels, height, width), got {x.shape}.")
    windows = _explicit_windows(x.shape[2:], kernel_size, dilation, padding, stride)
    y = ops.transpose(_patches(ops.moveaxis(x, 1, -1), windows), (0, 5, 3, 4, 1, 2))
    return ops.reshape(y, (x.shape[0], math.prod(y.shape[1:4]), math.prod(y.shape[4:])))


@public()
def fold(
    x: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """The transpose of `unfold`, to (batch, channels, *output_size). Overlaps are added up."""
    x, extents = ops.as_tensor(x), per_axis(output_size, 2, "output_size")
    rows, columns = windows = _explicit_windows(extents, kernel_size, dilation, padding, stride)
    taps, count = rows.size * columns.size, rows.output * columns.output
    if x.ndim != 3 or surely(lambda: x.shape[1] % taps > 0) or differ(x.shape[2], count):
        raise ValueError(f"fold: expected (batch, channels · {taps}, {count}), got {x.shape}.")
    shape = x.shape[0], -1, rows.size, columns.size, rows.output, columns.output
    patches = ops.transpose(ops.reshape(x, shape), (0, 4, 5, 2, 3, 1))
    return ops.moveaxis(_overlaid(patches, windows), -1, 1)


def _blocked(where: str, x: Any, block_size: int, data_format: Any) -> tuple[Tensor, int, bool]:
    x, (block,) = ops.as_tensor(x), per_axis(block_size, 1, "block_size", 2)
    if x.ndim != 4:
        raise ValueError(f"{where}: expected a batch of images, got shape {x.shape}.")
    return formats.to_last(x, data_format), block, formats.resolved(data_format) == "channels_last"


@public()
def depth_to_space(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    """Pixel shuffle: each pixel's channels become a square of `block_size`² pixels."""
    x, block, is_last = _blocked("depth_to_space", x, block_size, data_format)
    batch, height, width, channels = x.shape
    if surely(lambda: channels % block**2 > 0):
        raise ValueError(f"depth_to_space: expected a multiple of {block**2} channels: {channels}.")
    if is_last:
        y = ops.reshape(x, (batch, height, width, block, block, -1))
    else:
        y = ops.moveaxis(ops.reshape(x, (batch, height, width, -1, block, block)), 3, -1)
    y = ops.reshape(ops.swapaxes(y, 2, 3), (batch, height * block, width * block, y.shape[-1]))
    return formats.from_last(y, data_format)


@public()
def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    """The reverse of `depth_to_space`: each square of pixels becomes the channels of one."""
    x, block, is_last = _blocked("space_to_depth", x, block_size, data_format)
    if any(isinstance(n, int) and n % block for n in x.shape[1:3]):
        raise ValueError(f"space_to_depth: expected multiples of {block}, got {x.shape[1:3]}.")
    y = _patches(x, _windows(x.shape[1:3], block, None, 1, "valid"))
    y = y if is_last else ops.moveaxis(y, -1, 3)
    return formats.from_last(ops.reshape(y, (*y.shape[:3], math.prod(y.shape[3:]))), data_format)
