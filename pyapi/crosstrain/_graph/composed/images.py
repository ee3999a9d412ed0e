"""Functions of images of shape (batch, height, width, channels), or of one image."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.composed.convolution import check_channels_last, per_axis
from crosstrain._graph.dtypes import is_integer
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor

_Distances = NDArray[np.float64]


def _cubic(d: _Distances) -> _Distances:
    """Keys's kernel with a = -0.5."""
    return np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2)


# Each filter's radius, and its weight at the distances within that.
_FILTERS: dict[str, tuple[int, Callable[[_Distances], _Distances]]] = {
    "bilinear": (1, lambda d: 1 - d),
    "bicubic": (2, _cubic),
    "lanczos3": (3, lambda d: np.sinc(d) * np.sinc(d / 3)),
    "lanczos5": (5, lambda d: np.sinc(d) * np.sinc(d / 5)),
}
RESIZE_INTERPOLATIONS = ("nearest", *_FILTERS)
WARP_INTERPOLATIONS = ("nearest", "bilinear")
FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
_INT32_RANGE = -(2.0**31), 2.0**31 - 128  # as far as float32 can say it


def as_images(images: Any, data_format: str | None = None) -> Tensor:
    return ops.as_float(_as_numbers(images, data_format))


def _as_numbers(images: Any, data_format: str | None) -> Tensor:
    """As int32 or float32."""
    check_channels_last(data_format)
    x = ops.as_tensor(images)
    if x.ndim not in (3, 4) or not x.size:
        raise ValueError(
            "expected images of shape (batch, height, width, channels), or one image, "
            f"got shape {x.shape}."
        )
    return ops.cast(x, "int32" if is_integer(x.dtype) else "float32")


def _like(result: Tensor, images: Any) -> Tensor:
    dtype = images.dtype if isinstance(images, Tensor) else ops.as_tensor(images).dtype
    return result if dtype == "bool" else ops.cast(result, dtype)


def _known_range(images: Any) -> tuple[float, float] | None:
    """That of an array's integer type. An int32 tensor no longer knows which it came from."""
    if isinstance(images, Tensor) and images.dtype == "uint8":
        return 0, 255
    if not isinstance(images, np.ndarray) or images.dtype.kind not in "iu":
        return None
    limits = np.iinfo(images.dtype)
    return max(limits.min, _INT32_RANGE[0]), min(limits.max, _INT32_RANGE[1])


def _narrowest_range(x: Tensor) -> tuple[Tensor, Tensor]:
    """For each image, that of the first of uint8, int8, uint16, int16 and int32 to hold it."""
    least, most = (reduce(ops.as_float(x), (-3, -2, -1), True) for reduce in (ops.min, ops.max))
    low, high = (ops.full((), limit) for limit in _INT32_RANGE)
    for first, last in ((-32768, 32767), (0, 65535), (-128, 127), (0, 255)):
        fits = ops.logical_and(least >= first, most <= last)
        low, high = ops.where(fits, first, low), ops.where(fits, last, high)
    return low, high


def _rounded(x: Tensor, limits: tuple[Any, Any] | None = None) -> Tensor:
    low, high = limits or _INT32_RANGE
    return ops.cast(ops.minimum(ops.maximum(ops.round_even(x), low), high), "int32")


@public(module="ops.image")
def resize(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """Pixels are squares, sampled at their centres. Integers are rounded, and kept in range."""
    x, limits = _as_numbers(images, data_format), _known_range(images)
    _check_choice("interpolation", interpolation, RESIZE_INTERPOLATIONS)
    _check_choice("fill_mode", fill_mode, ("constant",))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("expected crop_to_aspect_ratio or pad_to_aspect_ratio, got both.")
    new_height, new_width = per_axis(size, 2, "size")
    height, width = x.shape[-3:-1]
    # The extent that each axis needs, for the new proportions, if the other stays as it is.
    fitting = max(width * new_height // new_width, 1), max(height * new_width // new_height, 1)
    if crop_to_aspect_ratio:
        x = central_crop(x, min(height, fitting[0]), min(width, fitting[1]))
    elif pad_to_aspect_ratio:
        rows, columns = max(fitting[0] - height, 0) // 2, max(fitting[1] - width, 0) // 2
        widths = [(0, 0), (rows, rows), (columns, columns), (0, 0)][-x.ndim :]
        inside = ops.pad_with_zeros(ops.full((height, width, 1), True, "bool"), widths[-3:])
        fill = ops.full((), float(fill_value))
        fill = _rounded(fill, limits) if x.dtype == "int32" else fill
        x = ops.where(inside, ops.pad_with_zeros(x, widths), fill)
    y = _resize_axis(x, -3, new_height, interpolation, antialias)
    y = _resize_axis(y, -2, new_width, interpolation, antialias)
    if y.dtype == x.dtype:
        return _like(y, images)
    # The other filters have negative lobes, which overshoot at an edge.
    limits = None if interpolation == "bilinear" else limits or _narrowest_range(x)
    return _like(_rounded(y, limits), images)


def central_crop(x: Tensor, height: int, width: int) -> Tensor:
    top, left = (x.shape[-3] - height) // 2, (x.shape[-2] - width) // 2
    return x[..., top : top + height, left : left + width, :]


def _resize_axis(x: Tensor, axis: int, new: int, interpolation: str, antialias: bool) -> Tensor:
    old = x.shape[axis]
    if old == new:
        return x
    if interpolation == "nearest":
        return ops.gather(x, (2 * np.arange(new) + 1) * old // (2 * new), axis)
    radius, weight_at = _FILTERS[interpolation]
    stretch = max(old / new, 1) if antialias else 1
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    first = np.floor(centres - radius * stretch).astype(int) + 1
    taps = first + np.arange(int(np.ceil(2 * radius * stretch)))[:, None]
    distances = np.abs(taps - centres) / stretch
    weights = np.where((distances < radius) & (taps >= 0) & (taps < old), weight_at(distances), 0)
    weights = (weights / weights.sum(0)).reshape(weights.shape + (1,) * (-axis - 1))
    terms = (
        ops.gather(x, indices, axis) * weight
        for indices, weight in zip(taps.clip(0, old - 1), weights, strict=True)
    )
    return functools.reduce(ops.add, terms)


@public(module="ops.image")
def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """The pixel at (x, y) is read from ((a0·x + a1·y + a2) / k, (b0·x + b1·y + b2) / k).

    k is c0·x + c1·y + 1. `transform` is (a0, a1, a2, b0, b1, b2, c0, c1), or one for each image.
    """
    given, transform = _as_numbers(images, data_format), ops.as_float(transform)
    batch = ops.reshape(ops.as_float(given), (-1, *given.shape[-3:]))
    if transform.shape not in ((8,), (1, 8), (len(batch), 8)):
        raise ValueError(f"expected a transform of shape ({len(batch)}, 8), got {transform.shape}.")
    a0, a1, a2, b0, b1, b2, c0, c1 = ops.split_sizes(ops.reshape(transform, (-1, 8, 1)), [1] * 8, 1)
    y, x = pixel_positions(batch)
    k = c0 * x + c1 * y + 1.0
    rows, columns = (b0 * x + b1 * y + b2) / k, (a0 * x + a1 * y + a2) / k
    warped = sample(batch, rows, columns, interpolation, fill_mode, fill_value)
    if given.dtype == "int32":
        warped = _rounded(warped, _known_range(images))
    return _like(ops.reshape(warped, given.shape), images)


def pixel_positions(images: Tensor) -> tuple[Tensor, Tensor]:
    """The rows, of shape (height, 1), and the columns, of shape (width,)."""
    height, width = images.shape[-3:-1]
    return ops.as_float(np.arange(height)[:, None]), ops.as_float(np.arange(width))


def sample(
    images: Tensor,
    rows: Tensor,
    columns: Tensor,
    interpolation: str,
    fill_mode: str,
    fill_value: float,
) -> Tensor:
    """The colours at places that broadcast to (batch, new height, new width)."""
    _check_choice("interpolation", interpolation, WARP_INTERPOLATIONS)
    _check_choice("fill_mode", fill_mode, FILL_MODES)
    batch, height, width, channels = images.shape
    pixels = ops.reshape(images, (-1, channels))
    first_row = ops.position((batch, 1, 1)) * height
    down = _taps(rows, height, interpolation, fill_mode)
    across = _taps(columns, width, interpolation, fill_mode)
    terms = [
        ops.gather(pixels, (first_row + row) * width + column) * ops.expand_dims(a * b, -1)
        for row, a in down
        for column, b in across
    ]
    if fill_mode == "constant" and fill_value:
        inside = [functools.reduce(ops.add, (w for _, w in taps)) for taps in (down, across)]
        terms.append(ops.expand_dims((1.0 - inside[0] * inside[1]) * float(fill_value), -1))
    return functools.reduce(ops.add, terms)


def _taps(
    places: Tensor, extent: int, interpolation: str, fill_mode: str
) -> list[tuple[Tensor, Tensor]]:
    """The indices that each place reads along one axis, and their weights."""
    if interpolation == "nearest":
        taps = [(ops.floor(places + 0.5), ops.full((), 1.0))]
    else:
        below = ops.floor(places)
        taps = [(below, 1.0 - (places - below)), (below + 1.0, places - below)]
    found = []
    for index, weight in taps:
        if fill_mode == "constant":
            weight = ops.where((index >= 0.0) & (index < extent), weight, 0.0)
        elif fill_mode == "wrap":
            index = index % extent
        elif fill_mode != "nearest":
            repeats_edge = fill_mode == "reflect"
            period = 2 * extent if repeats_edge else max(2 * extent - 2, 1)
            index = index % period
            index = ops.minimum(index, period - int(repeats_edge) - index)
        found.append((ops.cast(ops.minimum(ops.maximum(index, 0.0), extent - 1), "int32"), weight))
    return found


def _keeping_dtype(where: str, images: Any, data_format: Any) -> Tensor:
    check_channels_last(data_format)
    x = ops.as_tensor(images)
    if x.ndim not in (3, 4):
        raise ValueError(f"{where}: expected ([batch,] height, width, channels), got {x.shape}.")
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
    """([batch,] rows, columns, each patch's elements)."""
    x = _keeping_dtype("extract_patches", images, data_format)
    sizes, dilations = per_axis(size, 2, "size"), per_axis(dilation_rate, 2, "dilation_rate")
    steps = per_axis(strides or sizes, 2, "strides")
    for index, axis in ((1, x.ndim - 2), (0, x.ndim - 3)):
        window = ops.slide(x.shape[axis], sizes[index], steps[index], padding, dilations[index])
        x = _unfolded(x, axis, window)
    x = ops.swapaxes(x, -4, -3)
    return ops.reshape(x, (*x.shape[:-3], math.prod(x.shape[-3:])))


def _unfolded(x: Tensor, axis: int, window: ops.Window) -> Tensor:
    """With the axes (window, tap) in place of `axis`."""
    starts = np.arange(window.output) * window.stride
    reads = np.add.outer(starts, np.arange(window.size) * window.dilation)
    after = max(int(reads.max()) + 1 - window.padding - window.input, 0)
    widths = [(window.padding, after) if a == axis else (0, 0) for a in range(x.ndim)]
    x = ops.pad_with_zeros(x, widths)
    if not np.array_equal(reads.ravel(), np.arange(reads.size)):
        return ops.gather(x, reads, axis)
    tiles = x[(slice(None),) * axis + (slice(reads.size),)]
    return ops.reshape(tiles, (*x.shape[:axis], *reads.shape, *x.shape[axis + 1 :]))


@public(module="ops.image")
def rgb_to_grayscale(images: Any, data_format: str | None = None) -> Tensor:
    x = _keeping_dtype("rgb_to_grayscale", images, data_format)
    if x.shape[-1] == 1:
        return _like(x, images)
    if x.shape[-1] != 3:
        raise ValueError(f"rgb_to_grayscale: expected 1 or 3 channels, got shape {x.shape}.")
    gray = ops.sum(x * [0.2989, 0.5870, 0.1140], -1, keepdims=True)
    return _like(_rounded(gray) if x.dtype == "int32" else gray, images)


def _check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"expected {name} to be one of {choices}, got {value!r}.")
