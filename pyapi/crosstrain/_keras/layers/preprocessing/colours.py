"""Layers that change each image's colours at random in training, and pass it on otherwise."""

import math
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import noise
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.composed.colours import hsv_to_rgb, rgb_to_grayscale, rgb_to_hsv
from crosstrain._graph.composed.filters import blurred, filtered, gaussian
from crosstrain._graph.composed.warping import pixel_positions
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.extents import differ
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.layers.preprocessing.image_layer import (
    Bounds,
    Change,
    Draws,
    _Augmenting,
    each,
)

_LAST = "channels_last"


class _Recolouring(_Augmenting):
    _least_of_a_pair = 0.0

    def __init__(
        self,
        factor: Any,
        value_range: Any = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._bounds(factor)
        self._set_value_range(value_range)

    def _bounds(self, factor: Any) -> Bounds:
        is_pair = isinstance(factor, list | tuple)
        return self._range("factor", factor, least=self._least_of_a_pair if is_pair else 0)

    def _drawn(self, draws: Draws) -> Change:
        return {"factor": draws.within(self.factor)}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return self._clipped(self._recoloured(x, each(change["factor"])))

    def _recoloured(self, x: Tensor, factor: Tensor) -> Tensor:
        raise NotImplementedError

    def _in_hsv(self, x: Tensor, turn: Any, gain: Any) -> Tensor:
        hsv = rgb_to_hsv(self._as_levels(x) / 255, _LAST)
        hue, saturation, value = ops.split_sizes(hsv, [1, 1, 1], -1)
        hsv = ops.concatenate([hue + turn, clip(saturation * gain, 0.0, 1.0), value], -1)
        return self._from_levels(hsv_to_rgb(hsv, _LAST) * 255)


class RandomBrightness(_Recolouring):
    """Adds a fraction of `value_range`, and clips to that range.

    `factor` is a pair (low, high), or one number f for (-f, f).
    """

    def __init__(
        self,
        factor: Any,
        value_range: Any = (0, 255),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(factor, value_range, seed=seed, **kwargs)

    def _bounds(self, factor: Any) -> Bounds:
        return self._range("factor", factor)

    def _recoloured(self, x: Tensor, factor: Tensor) -> Tensor:
        return x + factor * self._span


class RandomContrast(_Recolouring):
    """Scales each channel about its mean, and clips to `value_range`.

    The scale is from 1 - factor to 1 + factor, or for a pair, from 1 - low to 1 + high.
    """

    def __init__(
        self,
        factor: Any,
        value_range: Any = (0, 255),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(factor, value_range, seed=seed, **kwargs)

    def _bounds(self, factor: Any) -> Bounds:
        low, high = super()._bounds(factor)
        return -(low if isinstance(factor, list | tuple) else high), high

    def _drawn(self, draws: Draws) -> Change:
        return {"contrast_factor": 1.0 + each(draws.within(self.factor))}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        mean = ops.mean(x, (1, 2), keepdims=True)
        return self._clipped((x - mean) * change["contrast_factor"] + mean)


class RandomHue(_Recolouring):
    """Turns the hues of RGB images either way, by 0 to `factor`, or a pair, of half the circle."""

    def _drawn(self, draws: Draws) -> Change:
        return {"factor": draws.sign() * draws.within(self.factor)}

    def _recoloured(self, x: Tensor, factor: Tensor) -> Tensor:
        return self._in_hsv(x, factor / 2, 1.0)


class RandomSaturation(_Recolouring):
    """Changes the saturation of RGB images: 0 makes them grey, 0.5 keeps it, and 1 is the fullest.

    `factor` is a pair (low, high), or one number f for 0 to f.
    """

    _least_of_a_pair = -1.0  # Keras saves one number f as (-f, f)

    def _recoloured(self, x: Tensor, factor: Tensor) -> Tensor:
        return self._in_hsv(x, 0.0, factor / (1.0 - factor + 1e-7))


class RandomColorDegeneration(_Recolouring):
    """Blends images with their grey selves, by a share from 0 to `factor`, or within a pair."""

    _least_of_a_pair = -1.0

    def _recoloured(self, x: Tensor, factor: Tensor) -> Tensor:
        return x + factor * (rgb_to_grayscale(x, _LAST) - x)


class RandomSharpness(_Recolouring):
    """Changes the sharpness: 0 blurs images, 0.5 keeps them, and 1 sharpens them.

    `factor` is a pair (low, high), or one number f for 0 to f.
    """

    def _recoloured(self, x: Tensor, factor: Tensor) -> Tensor:
        smooth = filtered(x, np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13)
        return x + (1.0 - 2.0 * factor) * (smooth - x)


class RandomPosterization(_Recolouring):
    """Keeps the top bits of each 8-bit level: from 1 to `factor` of them, or within a pair."""

    def _bounds(self, factor: Any) -> Bounds:
        pair = factor if isinstance(factor, list | tuple) else (1, factor)
        return self._range("factor", [checks.integer(self, "factor", n) for n in pair], 1, 8)

    def _drawn(self, draws: Draws) -> Change:
        low, high = self.factor
        return {"factor": ops.minimum(ops.floor(draws.within((low, high + 1))), high)}

    def _recoloured(self, x: Tensor, factor: Tensor) -> Tensor:
        step = ops.round_even(ops.power(2.0, 8.0 - factor))
        return self._from_levels(ops.floor((self._as_levels(x) + 1e-4) / step) * step)


class RandomGrayscale(_Augmenting):
    """Makes images grey with the probability `factor`. They keep their channels."""

    def __init__(
        self,
        factor: float = 0.5,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = checks.number(self, "factor", factor, 0, 1)

    def _drawn(self, draws: Draws) -> Change:
        return {"chosen": draws.chance((self.factor, self.factor))}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return ops.where(each(change["chosen"]), rgb_to_grayscale(x, _LAST), x)


class RandomInvert(_Augmenting):
    """Gives images' negatives. The chance of that is from 0 to `factor`, or within a pair."""

    def __init__(
        self,
        factor: Any = 1.0,
        value_range: Any = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._range("factor", factor, least=0)
        self._set_value_range(value_range)

    def _drawn(self, draws: Draws) -> Change:
        return {"chosen": draws.chance(self.factor)}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return ops.where(each(change["chosen"]), sum(self.value_range) - x, x)


class Solarization(_Augmenting):
    """Brightens images by `addition_factor`, and inverts the values from `threshold_factor` up.

    Each is a fraction of `value_range`: a pair (low, high), or one number f for 0 to f.
    """

    def __init__(
        self,
        addition_factor: Any = 0.0,
        threshold_factor: Any = 0.0,
        value_range: Any = (0, 255),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **kwargs)
        self.addition_factor = self._range("addition_factor", addition_factor, least=0)
        self.threshold_factor = self._range("threshold_factor", threshold_factor, least=0)
        self._set_value_range(value_range)

    def _drawn(self, draws: Draws) -> Change:
        addition, threshold = map(draws.within, (self.addition_factor, self.threshold_factor))
        return {"addition": addition, "threshold": threshold}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        x = self._clipped(x + each(change["addition"]) * self._span)
        is_kept = x < self.value_range[0] + each(change["threshold"]) * self._span
        return ops.where(is_kept, x, sum(self.value_range) - x)


class RandomGaussianBlur(_Augmenting):
    """Blurs images with a Gaussian of an odd `kernel_size`.

    `factor` is the range of the chance of that, and `sigma` that of each axis's deviation: each a
    pair, or f for 0 to f.
    """

    def __init__(
        self,
        factor: Any = 1.0,
        kernel_size: Any = 3,
        sigma: Any = 1.0,
        value_range: Any = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._range("factor", factor, least=0)
        self.kernel_size = per_axis(kernel_size, 2, "kernel_size")
        if not all(size % 2 for size in self.kernel_size):
            raise ValueError(f"expected an odd kernel_size, got {kernel_size}.")
        self.sigma = self._range("sigma", sigma, 0, math.inf)
        self._set_value_range(value_range)

    def _drawn(self, draws: Draws) -> Change:
        sigma = self.sigma[0] + (self.sigma[1] - self.sigma[0]) * draws.uniform((2,))
        return {"chosen": draws.chance(self.factor), "sigma": sigma}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        across, down = (gaussian(n, change["sigma"][a]) for a, n in enumerate(self.kernel_size))
        return self._clipped(ops.where(each(change["chosen"]), blurred(x, across, down), x))


class RandomErasing(_Augmenting):
    """Covers a rectangle of each image with `fill_value`, which is a number or a colour, or noise.

    `factor` is the range of the chance of that, and `scale` that of its share of the area: each a
    pair, or f for 0 to f.
    """

    def __init__(
        self,
        factor: Any = 1.0,
        scale: Any = (0.02, 0.33),
        fill_value: Any = None,
        value_range: Any = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._range("factor", factor, least=0)
        self.scale = self._range("scale", scale, least=0)
        for value in () if fill_value is None else np.ravel(fill_value):
            checks.number(self, "fill_value", value)
        self.fill_value = fill_value
        self._set_value_range(value_range)

    def _drawn(self, draws: Draws) -> Change:
        sides = ops.sqrt(draws.within(self.scale, 2))
        sides = ops.where(draws.chance(self.factor)[:, None], sides, 0.0)
        fill = self.fill_value
        if fill is None:
            fill = self._from_levels(noise.normal(draws.uniform, draws.shape) * 255)
        elif np.size(fill) > 1 and differ(np.size(fill), draws.shape[-1]):
            raise ValueError(f"expected a fill_value for {draws.shape[-1]} channels, got {fill}.")
        return {"corner": draws.within((0, 1), 2) * (1.0 - sides), "sides": sides, "fill": fill}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return ops.where(rectangles(x, change), self._clipped(ops.as_float(change["fill"])), x)


def rectangles(x: Tensor, change: Change) -> Tensor:
    """(batch, height, width, 1): whether a pixel's centre is in its image's drawn rectangle."""
    inside = []
    for axis, places in enumerate(pixel_positions(x)):
        offsets = (places + 0.5) / x.shape[1 + axis] - each(change["corner"][:, axis], 3)
        inside.append((offsets >= 0.0) & (offsets < each(change["sides"][:, axis], 3)))
    return (inside[0] & inside[1])[..., None]
