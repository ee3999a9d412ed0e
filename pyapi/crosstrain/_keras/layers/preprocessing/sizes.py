"""Layers that bring images to one size."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import images
from crosstrain._graph.composed.formats import check_channels_last
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers.regularization import _Random


class _Sizing(Layer):
    def _set_size(self, height: int, width: int, data_format: str | None) -> None:
        check_channels_last(data_format)
        self.height = checks.count(self, "height", height)
        self.width = checks.count(self, "width", width)

    def _can_crop(self, x: Tensor) -> bool:
        return x.shape[-3] >= self.height and x.shape[-2] >= self.width

    def _fitted(self, x: Tensor) -> Tensor:
        """The largest central part with the right proportions, resized."""
        return images.resize(x, (self.height, self.width), crop_to_aspect_ratio=True)


class Resizing(_Sizing):
    """Resizes images, after cropping or padding them to the new proportions if asked."""

    def __init__(
        self,
        height: int,
        width: int,
        interpolation: str = "bilinear",
        crop_to_aspect_ratio: bool = False,
        pad_to_aspect_ratio: bool = False,
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        antialias: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_size(height, width, data_format)
        self.interpolation = checks.choice(
            self, "interpolation", interpolation, images.RESIZE_INTERPOLATIONS
        )
        if crop_to_aspect_ratio and pad_to_aspect_ratio:
            raise ValueError("expected crop_to_aspect_ratio or pad_to_aspect_ratio, got both.")
        self.crop_to_aspect_ratio = crop_to_aspect_ratio
        self.pad_to_aspect_ratio = pad_to_aspect_ratio
        checks.only_default(self, "fill_mode", fill_mode, "constant")
        self.fill_value = checks.number(self, "fill_value", fill_value)
        self.antialias = antialias

    def call(self, inputs: Tensor) -> Tensor:
        return images.resize(
            inputs,
            (self.height, self.width),
            self.interpolation,
            self.antialias,
            self.crop_to_aspect_ratio,
            self.pad_to_aspect_ratio,
            fill_value=self.fill_value,
        )


class CenterCrop(_Sizing):
    """The middle of each image. An image that is too small is enlarged."""

    def __init__(
        self, height: int, width: int, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._set_size(height, width, data_format)

    def call(self, inputs: Tensor) -> Tensor:
        x = images.as_images(inputs, "channels_last")
        if self._can_crop(x):
            return images.central_crop(x, self.height, self.width)
        return self._fitted(x)


class RandomCrop(_Sizing, _Random):
    """In training, a window at one random place for the whole batch.

    Otherwise, and for images that are too small, the largest central part with the window's
    proportions, resized.
    """

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self._set_size(height, width, data_format)
        self._set_seed(seed)

    def call(self, inputs: Tensor, training: bool | None = True) -> Tensor:
        x = images.as_images(inputs, "channels_last")
        if not training or not self._can_crop(x):
            return self._fitted(x)
        for axis, extent in ((-3, self.height), (-2, self.width)):
            last = x.shape[axis] - extent
            start = ops.minimum(self.seed_generator._uniform(()) * (last + 1), last)
            x = ops.gather(x, ops.position((extent,)) + ops.cast(start, "int32"), axis)
        return x
