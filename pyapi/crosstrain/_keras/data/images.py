"""Reading image files. Pillow is imported on first use."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras.names import look_up

COLOR_MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
# Pillow's filters. The first two are ours, because Keras's do not smooth when they shrink.
INTERPOLATIONS = {"bilinear": 2, "nearest": 0, "bicubic": 3, "area": 4, "lanczos3": 1}


def open_image(path: str | os.PathLike[str], color_mode: str) -> Any:
    from PIL import Image

    mode = look_up("color_mode", color_mode, COLOR_MODES)
    try:
        with Image.open(path) as image:
            if image.mode.startswith("I"):  # 16 bits, which Pillow would clip and not scale
                return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert(mode)
            return (image.convert("RGBA") if image.mode in ("P", "PA") else image).convert(mode)
    except FileNotFoundError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{path}: cannot be read as an image ({error}). Replace or remove it."
        ) from None


def resized(image: Any, size: tuple[int, int], interpolation: str, crop: bool) -> NDArray[Any]:
    """(height, width, channels), as bytes if it needed no blending."""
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
    return np.atleast_3d(np.asarray(img, dtype))


def array_to_img(x: Any, *, scale: bool = True) -> Any:
    """A Pillow image of (height, width, 1, 3 or 4). `scale` stretches the values to 0 to 255."""
    from PIL import Image

    pixels = np.array(x, np.float32)
    if pixels.ndim != 3 or pixels.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"array_to_img: expected the shape (height, width, 1, 3 or 4), got {pixels.shape}."
        )
    if scale:
        pixels -= pixels.min()
        pixels = pixels / (pixels.max() or 1) * 255
    levels = np.clip(pixels, 0, 255).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)


def save_img(path: str | os.PathLike[str], x: Any, *, scale: bool = True, **options: Any) -> None:
    """In the format that the name ends in. `options` are those of Pillow's `save`."""
    array_to_img(x, scale=scale).save(path, **options)
