"""Layers that change each image at random in training, and pass it on otherwise.

A factor is a pair (low, high), or one number f for (-f, f).
"""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import images, warping
from crosstrain._graph.composed.formats import check_channels_last
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.layers.regularization import _Random


class _Augmenting(_Random):
    def call(self, inputs: Tensor, training: bool | None = True) -> Tensor:
        x = images.as_images(inputs, "channels_last")
        if not training:
            return x
        return ops.reshape(self._augment(ops.reshape(x, (-1, *x.shape[-3:]))), x.shape)

    def _augment(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _range(self, name: str, factor: Any, least: float = -1.0) -> tuple[float, float]:
        if not isinstance(factor, list | tuple):
            size = abs(checks.number(self, name, factor, least, 1))
            return -size, size
        if len(factor) != 2:
            raise ValueError(f"expected one number or two for {name}, got {factor!r}.")
        low, high = (checks.number(self, name, each, least, 1) for each in factor)
        return min(low, high), max(low, high)

    def _draw(self, x: Tensor, bounds: tuple[float, float]) -> Tensor:
        """A number for each image, of shape (batch, 1, 1)."""
        return bounds[0] + (bounds[1] - bounds[0]) * self.seed_generator._uniform(
            (x.shape[0], 1, 1)
        )


class RandomFlip(_Augmenting):
    """Flips half of the images left to right ("horizontal"), upside down ("vertical"), or each."""

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_channels_last(data_format)
        modes = "horizontal", "vertical", "horizontal_and_vertical"
        self.mode = checks.choice(self, "mode", mode, modes)
        self._set_seed(seed)

    def _augment(self, x: Tensor) -> Tensor:
        if "horizontal" in self.mode:
            x = ops.where(self._draw(x, (0, 1))[..., None] < 0.5, x[:, :, ::-1], x)
        if "vertical" in self.mode:
            x = ops.where(self._draw(x, (0, 1))[..., None] < 0.5, x[:, ::-1], x)
        return x


class _Warping(_Augmenting):
    def _set_sampling(
        self, fill_mode: str, interpolation: str, seed: Any, fill_value: float, data_format: Any
    ) -> None:
        check_channels_last(data_format)
        self.fill_mode = checks.choice(self, "fill_mode", fill_mode, warping.FILL_MODES)
        self.interpolation = checks.choice(
            self, "interpolation", interpolation, warping.WARP_INTERPOLATIONS
        )
        self.fill_value = checks.number(self, "fill_value", fill_value)
        self._set_seed(seed)

    def _augment(self, x: Tensor) -> Tensor:
        rows, columns = warping.pixel_positions(x)
        top, left = (x.shape[1] - 1) / 2, (x.shape[2] - 1) / 2
        rows, columns = self._sources(x, rows - top, columns - left)
        return warping.sample(
            x, rows + top, columns + left, self.interpolation, self.fill_mode, self.fill_value
        )

    def _sources(self, x: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Where each pixel is read from. All places count from the image's centre."""
        raise NotImplementedError


class RandomTranslation(_Warping):
    """Shifts images down and to the right, by fractions of their height and width."""

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.height_factor = self._range("height_factor", height_factor)
        self.width_factor = self._range("width_factor", width_factor)
        self._set_sampling(fill_mode, interpolation, seed, fill_value, data_format)

    def _sources(self, x: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        down, right = self._draw(x, self.height_factor), self._draw(x, self.width_factor)
        return rows - down * x.shape[1], columns - right * x.shape[2]


class RandomRotation(_Warping):
    """Turns images anticlockwise about their centres, by a fraction of a whole turn."""

    def __init__(
        self,
        factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.factor = self._range("factor", factor)
        self._set_sampling(fill_mode, interpolation, seed, fill_value, data_format)

    def _sources(self, x: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        angle = self._draw(x, self.factor) * (2 * math.pi)
        cos, sin = ops.cos(angle), ops.sin(angle)
        return cos * rows + sin * columns, cos * columns - sin * rows


class RandomZoom(_Warping):
    """Zooms out by positive fractions, and in by negative ones.

    Without `width_factor`, images keep their proportions.
    """

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any = None,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.height_factor = self._range("height_factor", height_factor)
        self.width_factor = None
        if width_factor is not None:
            self.width_factor = self._range("width_factor", width_factor)
        self._set_sampling(fill_mode, interpolation, seed, fill_value, data_format)

    def _sources(self, x: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        down = self._draw(x, self.height_factor)
        across = down if self.width_factor is None else self._draw(x, self.width_factor)
        return rows * (1.0 + down), columns * (1.0 + across)


class _Recolouring(_Augmenting):
    def __init__(
        self, factor: Any, value_range: Any = (0, 255), seed: int | None = None, **kwargs: Any
    ) -> None:
        check_channels_last(kwargs.pop("data_format", None))
        super().__init__(**kwargs)
        self.factor = self._bounds(factor)
        if not isinstance(value_range, list | tuple) or len(value_range) != 2:
            raise ValueError(f"expected (lowest, highest) for value_range, got {value_range!r}.")
        self.value_range = sorted(checks.number(self, "value_range", n) for n in value_range)
        self._set_seed(seed)

    def _bounds(self, factor: Any) -> tuple[float, float]:
        return self._range("factor", factor)

    def _clipped(self, x: Tensor) -> Tensor:
        return ops.minimum(ops.maximum(x, self.value_range[0]), self.value_range[1])


class RandomBrightness(_Recolouring):
    """Adds a fraction of `value_range`, and clips to that range."""

    def _augment(self, x: Tensor) -> Tensor:
        span = self.value_range[1] - self.value_range[0]
        return self._clipped(x + self._draw(x, self.factor)[..., None] * span)


class RandomContrast(_Recolouring):
    """Scales each channel about its mean, and clips to `value_range`.

    The scale is from 1 - factor to 1 + factor, or for a pair, from 1 - low to 1 + high.
    """

    def _bounds(self, factor: Any) -> tuple[float, float]:
        low, high = self._range("factor", factor, least=0)
        return -abs(low), high

    def _augment(self, x: Tensor) -> Tensor:
        mean = ops.mean(x, (1, 2), keepdims=True)
        return self._clipped((x - mean) * (1.0 + self._draw(x, self.factor)[..., None]) + mean)
