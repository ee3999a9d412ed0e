"""Resizes and crops images as a model's publisher did."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import checks
from crosstrain._keras.data.folders import FileKind, datasets_from
from crosstrain._keras.data.image_folder import _SUFFIXES
from crosstrain._keras.data.images import open_image
from crosstrain._pretrained.settings import Settings

_FILTERS = dict(nearest=0, lanczos=1, bilinear=2, bicubic=3, box=4, hamming=5)  # Pillow's
_PROCESSORS = [
    f"{stem}{ending}"
    for stem in ("ViT", "ConvNext")
    for ending in ("ImageProcessor", "ImageProcessorFast", "FeatureExtractor")
]


@dataclass(frozen=True)
class ImagePreprocessor:
    """Turns images into what the model takes: RGB pixels from 0 to 255, of its `size`.

    The model itself multiplies them by `scale` and adds `offset`.
    """

    size: tuple[int, int]
    scale: list[float]
    offset: list[float]
    resample: int
    crop_share: float | None = None  # of the shorter side. None squeezes the whole image in.
    rounds_crop: bool = False  # timm rounds an odd margin to even, and transformers rounds it down

    def __call__(self, images: Any) -> NDArray[np.uint8]:
        """A batch, from a path, a Pillow image, an array of bytes, or a list of such."""
        is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
        each = [self._pixels(image) for image in (images if is_batch else [images])]
        return np.array(each, np.uint8).reshape(len(each), *self.size, 3)

    def _pixels(self, image: Any) -> NDArray[np.uint8]:
        image = _opened(image)
        height, width = self.size
        if self.crop_share is None:
            return np.asarray(image.resize((width, height), self.resample))
        shorter = int(height / self.crop_share)
        resized = [int(shorter * side / min(image.size)) for side in image.size]
        if max(resized) > 100 * shorter:
            raise ValueError(f"preprocessor: an image of {image.size} is too narrow to crop.")
        margins = (resized[0] - width) / 2, (resized[1] - height) / 2
        left, top = (round(each) if self.rounds_crop else int(each) for each in margins)
        image = image.resize(resized, self.resample)
        return np.asarray(image.crop((left, top, left + width, top + height)))

    def dataset(
        self,
        directory: str | os.PathLike[str],
        *,
        labels: Any = "inferred",
        label_mode: str | None = "int",
        class_names: Sequence[str] | None = None,
        batch_size: int | None = 32,
        shuffle: bool = True,
        seed: int | None = None,
        validation_split: float | None = None,
        subset: str | None = None,
        follow_links: bool = False,
        verbose: bool = True,
    ) -> Any:
        """As `utils.image_dataset_from_directory`, with this resizing and cropping."""
        return datasets_from(
            FileKind("preprocessor.dataset", "images", _SUFFIXES, self._pixels, np.array),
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


def _opened(image: Any) -> Any:
    from PIL import Image

    from crosstrain._pixels import converted

    if isinstance(image, str | os.PathLike):
        return open_image(image, "rgb")
    if not isinstance(image, Image.Image):
        array = np.asarray(image)
        if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
            raise ValueError(
                "preprocessor: expected a path, a Pillow image, or uint8 pixels of the shape "
                f"(height, width, 3), got {array.dtype} {array.shape}."
            )
        image = Image.fromarray(array)
    return converted(image, "RGB")


def _affine(
    settings: Settings, names: Sequence[str], defaults: Sequence[Any], factor: float
) -> tuple[list[float], list[float]]:
    mean, deviation = values = [settings.get(*pair) for pair in zip(names, defaults, strict=True)]
    for name, value, check in zip(names, values, (checks.number, checks.positive), strict=True):
        if isinstance(value, list) and len(value) != 3:
            raise ValueError(f"{settings.where}: expected 3 numbers for {name}, got {value}.")
        for number in value if isinstance(value, list) else [value]:
            check(settings.where, name, number)
    deviation = np.broadcast_to(deviation, 3)
    return (factor / deviation).tolist(), (-np.array(mean) / deviation).tolist()


def _crop_share(settings: Settings) -> float:
    return checks.number(settings.where, "crop_pct", settings.get("crop_pct", 0.875), 0.1, 1)


def of_timm(config: Settings) -> ImagePreprocessor:
    settings = config.inner("pretrained_cfg")
    settings.choice("crop_mode", "center")
    side = settings.counts("input_size", [3, 224, 224])[-1]
    settings.choice("input_size", [3, side, side])
    resample = _FILTERS[settings.choice("interpolation", "bicubic", *_FILTERS)]
    scale, offset = _affine(settings, ("mean", "std"), (None, None), 1 / 255)
    return ImagePreprocessor((side, side), scale, offset, resample, _crop_share(settings), True)


def of_transformers(settings: Settings, model_type: str) -> ImagePreprocessor:
    field = (
        "image_processor_type" if settings.get("image_processor_type") else "feature_extractor_type"
    )
    usual = "ViTImageProcessor" if model_type == "vit" else "ConvNextImageProcessor"
    crops = settings.choice(field, usual, *_PROCESSORS).startswith("ConvNext")
    settings.choice("do_resize", True)
    settings.choice("do_center_crop", False)
    settings.choice("do_pad", False)
    if not isinstance(settings.get("size"), dict):
        size = (settings.count("size", 384 if crops else 224),) * 2
    else:
        names = ("shortest_edge",) * 2 if crops else ("height", "width")
        size = settings.inner("size").count(names[0]), settings.inner("size").count(names[1])
    factor = (
        settings.positive("rescale_factor", 1 / 255) if settings.flag("do_rescale", True) else 1
    )
    scale, offset = [float(factor)] * 3, [0.0] * 3
    if settings.flag("do_normalize", True):
        scale, offset = _affine(settings, ("image_mean", "image_std"), (0.5, 0.5), factor)
    resample = settings.choice("resample", 3 if crops else 2, *_FILTERS.values())
    # From 384 pixels on, ConvNeXt's recipe squeezes too.
    share = _crop_share(settings) if crops and size[0] < 384 else None
    return ImagePreprocessor(size, scale, offset, resample, share)
