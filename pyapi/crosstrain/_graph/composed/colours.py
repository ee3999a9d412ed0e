"""Colour spaces."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.arithmetic import clip, divide_no_nan
from crosstrain._graph.composed.images import as_given, cast_like, rounded
from crosstrain._graph.dtypes import is_float, is_integer
from crosstrain._graph.extents import differ
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor

_LUMA = 0.2989, 0.5870, 0.1140


def _planes(where: str, x: Tensor) -> list[Tensor]:
    if differ(x.shape[-1], 3):
        raise ValueError(f"{where}: expected images with 3 channels, got shape {x.shape}.")
    return ops.split_sizes(x, [1, 1, 1], -1)


def _float_planes(where: str, images: Any, data_format: Any) -> list[Tensor]:
    x = as_given(images, data_format)
    if not is_float(x.dtype):
        raise ValueError(f"{where}: expected floats from 0 to 1, got {x.dtype}. Divide by 255.")
    return _planes(where, x)


@public(module="ops.image")
def rgb_to_grayscale(images: Any, data_format: str | None = None) -> Tensor:
    """The luma of RGB images of shape ([batch,] height, width, 3), as one channel."""
    x = as_given(images, data_format)
    if x.shape[-1] != 1:
        red, green, blue = _planes("rgb_to_grayscale", x)
        gray = red * _LUMA[0] + green * _LUMA[1] + blue * _LUMA[2]
        x = rounded(gray) if is_integer(x.dtype) else gray
    return formats.from_last(cast_like(x, images), data_format, 2)


@public(module="ops.image")
def rgb_to_hsv(images: Any, data_format: str | None = None) -> Tensor:
    """Hue, saturation and value, from RGB images of floats. All run from 0 to 1."""
    red, green, blue = _float_planes("rgb_to_hsv", images, data_format)
    value = ops.maximum(ops.maximum(red, green), blue)
    chroma = value - ops.minimum(ops.minimum(red, green), blue)
    sixths = ops.where(value == green, blue - red + 2.0 * chroma, red - green + 4.0 * chroma)
    hue = divide_no_nan(ops.where(value == red, green - blue, sixths), 6.0 * chroma)
    planes = ops.where(hue < 0.0, hue + 1.0, hue), divide_no_nan(chroma, ops.relu(value)), value
    return formats.from_last(ops.concatenate(planes, -1), data_format, 2)


@public(module="ops.image")
def hsv_to_rgb(images: Any, data_format: str | None = None) -> Tensor:
    """The reverse of `rgb_to_hsv`. The hue wraps around."""
    hue, saturation, value = _float_planes("hsv_to_rgb", images, data_format)
    # Each channel is a trapezium over the circle of hues.
    place = (hue * 6.0 + ops.cast([5.0, 3.0, 1.0], hue.dtype)) % 6.0
    lack = clip(ops.minimum(place, 4.0 - place), 0.0, 1.0)
    return formats.from_last(value * (1.0 - saturation * lack), data_format, 2)
