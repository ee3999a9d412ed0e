"""A folder of images, with a subfolder for each class, as a data set."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import checks
from crosstrain._keras.data.batched import check_format
from crosstrain._keras.data.folders import FileKind, datasets_from
from crosstrain._keras.data.images import (
    COLOR_MODES,
    INTERPOLATIONS,
    is_channels_first,
    read_pixels,
)
from crosstrain._keras.names import look_up

_WHERE = "image_dataset_from_directory"
_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


def image_dataset_from_directory(
    directory: str | os.PathLike[str],
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    color_mode: str = "rgb",
    batch_size: int | None = 32,
    image_size: tuple[int, int] = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    interpolation: str = "bilinear",
    follow_links: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    data_format: str | None = None,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """A `data.Dataset` of (images, labels), which threads decode while the model trains.

    Images are float32 from 0 to 255, of the shape (batch, height, width, channels). The data set
    has `class_names` and `file_paths`.

    Args:
        directory: It has a folder for each class, of BMP, GIF, JPEG, PNG, PPM, TIFF or WebP files.
        labels: "inferred" from those folders, None, or a class number for each file, in the order
            of their sorted paths.
        label_mode: "int" gives (batch,), "binary" (batch, 1), and "categorical" one-hot rows.
        class_names: The folders to use, in the order of their numbers; by default all, sorted.
        color_mode: "grayscale", "rgb" or "rgba".
        batch_size: With None, the elements are single images.
        image_size: The (height, width) to resize to.
        shuffle: Whether each pass has a new order.
        seed: For that order, and for the split.
        validation_split: The share of the files to hold out.
        subset: "training", "validation", or "both" for a list of the two.
        interpolation: "bilinear", "nearest", "bicubic", "area" or "lanczos3".
        follow_links: Whether to enter linked folders.
        crop_to_aspect_ratio: Keep the middle of an image instead of stretching it.
        pad_to_aspect_ratio: Add black bars instead.
        data_format: "channels_first" gives (batch, channels, height, width).
        verbose: Whether to print what was found.
    """
    check_format(_WHERE, format)
    look_up("color_mode", color_mode, COLOR_MODES)
    look_up("interpolation", interpolation, INTERPOLATIONS)
    if np.shape(image_size) != (2,):
        raise ValueError(f"{_WHERE}: expected image_size=(height, width), got {image_size!r}.")
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError(f"{_WHERE}: expected crop_ or pad_to_aspect_ratio, got both.")
    height, width = (checks.count(_WHERE, "image_size", extent) for extent in image_size)
    fit = "crop" if crop_to_aspect_ratio else "pad" if pad_to_aspect_ratio else "stretch"
    axes = (2, 0, 1) if is_channels_first(_WHERE, data_format) else (0, 1, 2)

    def read(path: str) -> NDArray[Any]:
        return read_pixels(path, color_mode, (height, width), interpolation, fit).transpose(axes)

    return datasets_from(
        FileKind(_WHERE, "images", _SUFFIXES, read, lambda images: np.array(images, np.float32)),
        directory,
        labels=labels,
        label_mode=label_mode,
        class_names=class_names,
        batch_size=batch_size,
        shuffle=shuffle,
        seed=seed,
        validation_split=validation_split,
        subset=subset,
        follow_links=follow_links,
        verbose=verbose,
    )
