"""Reading image files. Pillow is imported on first use."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._files import replacing
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.names import look_up
from crosstrain._keras.session import image_data_format
from crosstrain._keras.symbolic import public_op

COLOR_MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
# Pillow's filters. The first two are ours, because Keras's do not smooth when they shrink.
INTERPOLATIONS = {"bilinear": 2, "nearest": 0, "bicubic": 3, "area": 4, "lanczos3": 1}
_OVERSHOOT = 128  # of floats beyond 0 to 255, as filters and noise leave it, which is clipped


def open_image(path: str | os.PathLike[str], color_mode: str, *, fractions: bool = False) -> Any:
    from PIL import Image

    from crosstrain._pixels import converted

    mode = look_up("color_mode", color_mode, COLOR_MODES)
    try:
        with Image.open(path) as image:
            return converted(image, mode, fractions=fractions)
    except FileNotFoundError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{path}: cannot be read as an image ({error}). Convert, replace or remove it."
        ) from None


def read_pixels(
    path: str, color_mode: str, size: tuple[int, int], interpolation: str, fit: str
) -> NDArray[Any]:
    """(height, width, channels), as bytes if the file holds bytes that need no blending."""
    image = open_image(path, color_mode, fractions=True)
    pixels = _resized(image, size, interpolation, fit)
    if image.mode != "F":
        return pixels
    gray = pixels.clip(0, 255)
    bands = [np.full_like(gray, 255) if band == "A" else gray for band in COLOR_MODES[color_mode]]
    return np.concatenate(bands, -1)


def _middle(height: int, width: int, size: Sequence[int]) -> tuple[int, int, int, int]:
    """The largest box of the size's proportions, as (left, top, right, bottom)."""
    kept_width = max(min(width, height * size[1] // size[0]), 1)
    kept_height = max(min(height, width * size[0] // size[1]), 1)
    left, top = (width - kept_width) // 2, (height - kept_height) // 2
    return left, top, left + kept_width, top + kept_height


def _resized(image: Any, size: tuple[int, int], interpolation: str, fit: str) -> NDArray[Any]:
    if fit == "pad":
        scale = max(image.height / size[0], image.width / size[1])
        inner = max(int(image.height / scale), 1), max(int(image.width / scale), 1)
        gaps = [extent - used for extent, used in zip(size, inner, strict=True)]
        bars = [(gap // 2, gap - gap // 2) for gap in gaps]
        return np.pad(_resized(image, inner, interpolation, "stretch"), [*bars, (0, 0)])
    if fit == "crop":
        image = image.crop(_middle(image.height, image.width, size))
    if interpolation not in ("bilinear", "nearest"):
        image = image.resize(size[::-1], INTERPOLATIONS[interpolation])
    pixels = np.atleast_3d(np.asarray(image))
    for axis, extent in enumerate(size):
        if extent != pixels.shape[axis]:
            pixels = _resized_along(pixels, axis, extent, interpolation)
    return pixels


def _resized_along(pixels: NDArray[Any], axis: int, extent: int, how: str) -> NDArray[Any]:
    last = pixels.shape[axis] - 1
    centres = (np.arange(extent) + 0.5) * ((last + 1) / extent)
    if how == "nearest":
        return pixels.take(np.minimum(centres.astype(int), last), axis)
    places = np.clip(centres - 0.5, 0, last)
    below = places.astype(int)
    share = (places - below).astype(np.float32).reshape([-1] + [1] * (2 - axis))
    return (
        pixels.take(below, axis) * (1 - share)
        + pixels.take(np.minimum(below + 1, last), axis) * share
    )


def is_channels_first(where: str, data_format: str | None) -> bool:
    formats = "channels_last", "channels_first"
    return (
        checks.choice(where, "data_format", data_format or image_data_format(), formats)
        == formats[1]
    )


def smart_resize(
    x: Any, size: Sequence[int], interpolation: str = "bilinear", data_format: str = "channels_last"
) -> Any:
    """An image, or a batch of them, cut to its middle and resized to (height, width) undistorted.

    An array gives an array, and a tensor a tensor.
    """
    image = x if isinstance(x, Tensor) else ops.as_tensor(x)
    if image.ndim not in (3, 4) or len(size) != 2:
        raise ValueError(
            f"smart_resize: expected 3 or 4 axes and a (height, width), got {image.shape}, {size}."
        )
    moveaxis, resize = public_op("ops", "moveaxis"), public_op("ops.image", "resize")
    axis = -3 if is_channels_first("smart_resize", data_format) else -1
    image = moveaxis(image, axis, -1)
    left, top, right, bottom = _middle(image.shape[-3], image.shape[-2], size)
    image = resize(
        image[..., top:bottom, left:right, :], size, interpolation, data_format="channels_last"
    )
    image = moveaxis(image, -1, axis)
    return image if isinstance(x, Tensor) else image.numpy()


def load_img(
    path: str | os.PathLike[str],
    color_mode: str = "rgb",
    target_size: tuple[int, int] | None = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
) -> Any:
    """A Pillow image in "grayscale", "rgb" or "rgba", resized to a (height, width) if one is given.

    With `keep_aspect_ratio`, its middle is kept instead of stretching it.
    """
    image = open_image(path, color_mode)
    resample = look_up("interpolation", interpolation, INTERPOLATIONS)
    if not target_size:
        return image
    box = _middle(image.height, image.width, target_size) if keep_aspect_ratio else None
    return image.resize(tuple(target_size[1::-1]), resample, box)


def img_to_array(img: Any, data_format: str | None = None, dtype: Any = None) -> NDArray[Any]:
    """A Pillow image as (height, width, channels), in float32 unless told otherwise."""
    pixels = np.atleast_3d(np.asarray(img))
    pixels = pixels.transpose(2, 0, 1) if is_channels_first("img_to_array", data_format) else pixels
    result = pixels.astype(dtype or "float32", copy=False)
    if result.dtype.kind in "iu" and not np.array_equal(result, pixels):
        raise ValueError(
            f"img_to_array: {result.dtype} cannot hold these {pixels.dtype} pixels, from "
            f"{pixels.min():g} to {pixels.max():g}. Use dtype='float32'."
        )
    return result


def array_to_img(x: Any, data_format: str | None = None, scale: bool = True) -> Any:
    """A Pillow image of (height, width, 1, 3 or 4). `scale` stretches the values to 0 to 255."""
    from PIL import Image

    pixels = np.asarray(x)
    if is_channels_first("array_to_img", data_format) and pixels.ndim == 3:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"array_to_img: expected the shape (height, width, 1, 3 or 4), got {pixels.shape}."
        )
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"array_to_img: expected finite values, got {low:g} to {high:g}.")
    if scale:
        # float32 could round away a picture that lies on a large offset.
        pixels = (pixels.astype(np.float64) - low).astype(np.float32)
        pixels = pixels / (pixels.max() or 1) * 255
    elif not _fits_bytes(pixels, low, high):
        raise ValueError(
            f"array_to_img: expected values from 0 for black to 255 for white, got {low:g} to "
            f"{high:g}. Rescale them, or pass scale=True."
        )
    levels = np.clip(pixels.astype(np.float32), 0, 255).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)


def _fits_bytes(pixels: NDArray[Any], low: float, high: float) -> bool:
    if pixels.dtype.kind != "f":
        return low >= 0 and high <= 255
    is_black = high < 2 and not np.array_equal(pixels, np.abs(pixels.round()))
    return low >= -_OVERSHOOT and high <= 255 + _OVERSHOOT and not is_black


def save_img(
    path: str | os.PathLike[str],
    x: Any,
    data_format: str | None = None,
    file_format: str | None = None,
    scale: bool = True,
    **options: Any,
) -> None:
    """Write `array_to_img(x)`, in the format that the name ends in. `options` are Pillow's."""
    from PIL import Image

    image = array_to_img(x, data_format, scale)
    if file_format:
        options["format"] = "jpeg" if file_format.lower() == "jpg" else file_format
    if hasattr(path, "write"):  # an open file, as Keras also takes
        image.save(path, **options)
        return
    path = Path(path)
    kind = options.pop("format", None) or Image.registered_extensions().get(path.suffix.lower())
    if kind is None:
        raise ValueError(
            f"save_img: expected a name that ends in .png, .jpg or the like, got {path}."
        )
    with replacing(path) as file:
        image.save(file, kind, **options)
