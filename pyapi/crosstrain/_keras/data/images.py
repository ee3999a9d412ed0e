"""Reading image files. Pillow is imported on first use."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._files import replacing
from crosstrain._keras.names import look_up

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
    path: str, color_mode: str, size: tuple[int, int], interpolation: str, crop: bool
) -> NDArray[Any]:
    """(height, width, channels), as bytes if the file holds bytes that need no blending."""
    image = open_image(path, color_mode, fractions=True)
    pixels = _resized(image, size, interpolation, crop)
    if image.mode != "F":
        return pixels
    gray = pixels.clip(0, 255)
    bands = [np.full_like(gray, 255) if band == "A" else gray for band in COLOR_MODES[color_mode]]
    return np.concatenate(bands, -1)


def _resized(image: Any, size: tuple[int, int], interpolation: str, crop: bool) -> NDArray[Any]:
    if crop:
        width = max(min(image.width, image.height * size[1] // size[0]), 1)
        height = max(min(image.height, image.width * size[0] // size[1]), 1)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        image = image.crop((left, top, left + width, top + height))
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


def load_img(
    path: str | os.PathLike[str],
    color_mode: str = "rgb",
    target_size: tuple[int, int] | None = None,
    interpolation: str = "nearest",
) -> Any:
    """A Pillow image. `target_size` is (height, width)."""
    image = open_image(path, color_mode)
    resample = look_up("interpolation", interpolation, INTERPOLATIONS)
    return image.resize(tuple(target_size[1::-1]), resample) if target_size else image


def img_to_array(img: Any, *, dtype: Any = "float32") -> NDArray[Any]:
    """(height, width, channels)"""
    pixels = np.atleast_3d(np.asarray(img))
    result = pixels.astype(dtype, copy=False)
    if result.dtype.kind in "iu" and not np.array_equal(result, pixels):
        raise ValueError(
            f"img_to_array: {result.dtype} cannot hold these {pixels.dtype} pixels, from "
            f"{pixels.min():g} to {pixels.max():g}. Use dtype='float32'."
        )
    return result


def array_to_img(x: Any, *, scale: bool = True) -> Any:
    """A Pillow image of (height, width, 1, 3 or 4). `scale` stretches the values to 0 to 255."""
    from PIL import Image

    pixels = np.asarray(x)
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


def save_img(path: str | os.PathLike[str], x: Any, *, scale: bool = True, **options: Any) -> None:
    """In the format that the name ends in. `options` are those of Pillow's `save`."""
    from PIL import Image

    image = array_to_img(x, scale=scale)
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
