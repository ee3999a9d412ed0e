"""Resizing images of shape (batch, height, width, channels), or of one image."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.trigonometry import sinc
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.dtypes import is_integer
from crosstrain._graph.extents import are_known, larger
from crosstrain._graph.operators import public
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor


def _cubic(d: Any) -> Any:
    """Keys's kernel with a = -0.5."""
    return (d < 1) * (1.5 * d**3 - 2.5 * d**2 + 1) + (d >= 1) * (
        -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2
    )


def _lanczos(radius: int, d: Any) -> Any:
    function = sinc if isinstance(d, Tensor) else np.sinc
    return function(d) * function(d / radius)


# Each filter's radius, and its weight at the distances within that, as an array or a tensor.
_FILTERS: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "bilinear": (1, lambda d: 1 - d),
    "bicubic": (2, _cubic),
    "lanczos3": (3, functools.partial(_lanczos, 3)),
    "lanczos5": (5, functools.partial(_lanczos, 5)),
}
RESIZE_INTERPOLATIONS = ("nearest", *_FILTERS)
_INT32_RANGE = -(2.0**31), 2.0**31 - 128  # as far as float32 can say it


def as_given(images: Any, data_format: str | None) -> Tensor:
    """In their own dtype, with the channels last."""
    x = ops.as_tensor(images)
    if x.ndim not in (3, 4) or not x.size:
        raise ValueError(
            "expected images of shape (batch, height, width, channels), or one image, "
            f"got shape {x.shape}."
        )
    return formats.to_last(x, data_format, 2)


def as_images(images: Any, data_format: str | None) -> Tensor:
    """As float32, with the channels last."""
    return ops.cast(as_given(images, data_format), "float32")


def restored(result: Tensor, images: Any, data_format: str | None) -> Tensor:
    """Floats with the channels last, in the dtype and the format of the images."""
    if is_integer(_dtype_of(images)):
        result = rounded(result, _known_range(images))
    return formats.from_last(cast_like(result, images), data_format, 2)


def _dtype_of(images: Any) -> str:
    return images.dtype if isinstance(images, Tensor) else ops.as_tensor(images).dtype


def cast_like(result: Tensor, images: Any) -> Tensor:
    return result if (dtype := _dtype_of(images)) == "bool" else ops.cast(result, dtype)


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


def rounded(x: Tensor, limits: tuple[Any, Any] | None = None) -> Tensor:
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
    """Resizes ([batch,] height, width, channels) to `size`, which is (height, width).

    `interpolation` is "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5". Pixels are
    squares, sampled at their centres. Integers are rounded, and kept in range.

    >>> ops.image.resize(ops.ones((2, 30, 40, 3)), (15, 20)).shape
    (2, 15, 20, 3)
    """
    x, limits = as_given(images, data_format), _known_range(images)
    x = ops.cast(x, "int32" if is_integer(x.dtype) else "float32")
    check_choice("interpolation", interpolation, RESIZE_INTERPOLATIONS)
    check_choice("fill_mode", fill_mode, ("constant",))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("expected crop_to_aspect_ratio or pad_to_aspect_ratio, got both.")
    new_height, new_width = per_axis(size, 2, "size")
    height, width = x.shape[-3:-1]
    # The extent that each axis needs, for the new proportions, if the other stays as it is.
    fitting = (
        larger(width * new_height // new_width, 1),
        larger(height * new_width // new_height, 1),
    )
    if not are_known((height, width, new_height, new_width)):
        x = Unsized((*x.shape[:-3], new_height, new_width, x.shape[-1]))(x)
    elif crop_to_aspect_ratio:
        x = central_crop(x, min(height, fitting[0]), min(width, fitting[1]))
    elif pad_to_aspect_ratio:
        rows, columns = max(fitting[0] - height, 0) // 2, max(fitting[1] - width, 0) // 2
        widths = [(0, 0), (rows, rows), (columns, columns), (0, 0)][-x.ndim :]
        inside = ops.pad_with_zeros(ops.full((height, width, 1), True, "bool"), widths[-3:])
        fill = ops.full((), float(fill_value))
        fill = rounded(fill, limits) if x.dtype == "int32" else fill
        x = ops.where(inside, ops.pad_with_zeros(x, widths), fill)
    y = _resize_axis(x, -3, new_height, interpolation, antialias)
    y = _resize_axis(y, -2, new_width, interpolation, antialias)
    if y.dtype != x.dtype:
        # The other filters have negative lobes, which overshoot at an edge.
        y = rounded(y, None if interpolation == "bilinear" else limits or _narrowest_range(x))
    return formats.from_last(cast_like(y, images), data_format, 2)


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
def scale_and_translate(
    images: Any,
    output_shape: Any,
    scale: Any,
    translation: Any,
    spatial_dims: Any,
    method: str,
    antialias: bool = True,
) -> Tensor:
    """Along each of `spatial_dims`, the place p moves to `p * scale + translation`.

    `method` is "linear", "cubic", "lanczos3" or "lanczos5". The result has `output_shape`, and
    zeros where nothing lands. Gradients reach `scale` and `translation` too.
    """
    x, scales, shifts = ops.as_float(images), ops.as_float(scale), ops.as_float(translation)
    name = "bi" + method.removeprefix("bi").removeprefix("tri") if method[-1].isalpha() else method
    check_choice(
        "method", method, (method,) if name in _FILTERS else ("linear", "cubic", *_FILTERS)
    )
    if len(output_shape) != x.ndim:
        raise ValueError(f"expected an output_shape of {x.ndim} extents, got {output_shape}.")
    radius, weight_at = _FILTERS[name]
    for index, axis in enumerate(spatial_dims):
        old, factor = x.shape[axis], scales[index]
        centres = (ops.position((output_shape[axis],)) + 0.5 - shifts[index]) / factor - 0.5
        distances = ops.absolute(centres - ops.position((old, 1)))
        distances = distances * ops.minimum(factor, 1.0) if antialias else distances
        weights = ops.where(distances < radius, weight_at(distances), 0.0)
        total = ops.sum(weights, 0)
        lands = (ops.absolute(total) > 1e-4) & (centres >= -0.5) & (centres <= old - 0.5)
        x = ops.moveaxis(
            ops.moveaxis(x, axis, -1) @ ops.where(lands, weights / total, 0.0), -1, axis
        )
    return x


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"expected {name} to be one of {choices}, got {value!r}.")
