"""Layers that move each image's pixels at random in training, and pass it on otherwise."""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import noise, warping
from crosstrain._graph.composed.filters import blurred, gaussian
from crosstrain._graph.extents import are_known
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._keras import checks
from crosstrain._keras.layers.preprocessing.image_layer import (
    Change,
    Draws,
    _Augmenting,
    _Moving,
    each,
)

Places = tuple[Tensor, Tensor]  # x and y


class RandomFlip(_Augmenting, _Moving):
    """Flips half of the images left to right ("horizontal"), upside down ("vertical"), or each.

    Like every image layer, it takes ([batch,] height, width, channels); or a dict of such "images"
    with any of "segmentation_masks", "bounding_boxes" and "labels", which it keeps in step.

    >>> layers.RandomFlip("horizontal")(np.ones((8, 32, 32, 3)), training=True).shape
    (8, 32, 32, 3)
    """

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        modes = "horizontal", "vertical", "horizontal_and_vertical"
        self.mode = checks.choice(self, "mode", mode, modes)

    def _drawn(self, draws: Draws) -> Change:
        return {"flips": ops.stack([draws.chance((0, 1)) for _ in self.mode.split("_and_")], -1)}

    def _moved(self, x: Tensor, change: Change, interpolation: str) -> Tensor:
        if "horizontal" in self.mode:
            x = ops.where(each(change["flips"][:, 0]), x[:, :, ::-1], x)
        if "vertical" in self.mode:
            x = ops.where(each(change["flips"][:, -1]), x[:, ::-1], x)
        return x

    def _points(self, x: Tensor, y: Tensor, change: Change) -> Places:
        height, width = self._size(change)
        if "horizontal" in self.mode:
            x = ops.where(each(change["flips"][:, 0], 3), width - x, x)
        if "vertical" in self.mode:
            y = ops.where(each(change["flips"][:, -1], 3), height - y, y)
        return x, y


class _Warping(_Augmenting, _Moving):
    """In `_sources` and its inverse `_targets`, places count from the image's centre."""

    def _set_sampling(self, fill_mode: str, interpolation: str, fill_value: float) -> None:
        self.fill_mode = checks.choice(self, "fill_mode", fill_mode, warping.FILL_MODES)
        self.interpolation = checks.choice(
            self, "interpolation", interpolation, warping.WARP_INTERPOLATIONS
        )
        self.fill_value = checks.number(self, "fill_value", fill_value)

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        raise NotImplementedError

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        raise NotImplementedError

    def _moved(self, x: Tensor, change: Change, interpolation: str) -> Tensor:
        rows, columns = warping.pixel_positions(x)
        top, left = rows[-1] / 2, columns[-1] / 2
        columns, rows = self._sources(columns - left, rows - top, change, x.shape[1:3])
        how = interpolation, self.fill_mode, self.fill_value
        return warping.sample(x, rows + top, columns + left, *how)

    def _points(self, x: Tensor, y: Tensor, change: Change) -> Places:
        height, width = size = self._size(change)
        x, y = self._targets(x - width / 2, y - height / 2, change, size)
        return x + width / 2, y + height / 2


class RandomTranslation(_Warping):
    """Shifts images down and to the right, by fractions of their height and width.

    A factor is a pair (low, high), or one number f for (-f, f). `fill_mode` says what lies beyond
    the edges: "reflect", "wrap", "nearest", or "constant" for `fill_value`.
    """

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
        super().__init__(seed, data_format, **kwargs)
        self.height_factor = self._range("height_factor", height_factor)
        self.width_factor = self._range("width_factor", width_factor)
        self._set_sampling(fill_mode, interpolation, fill_value)

    def _drawn(self, draws: Draws) -> Change:
        down, right = draws.within(self.height_factor), draws.within(self.width_factor)
        return {"translations": ops.stack([right * draws.shape[2], down * draws.shape[1]], -1)}

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        return x - each(change["translations"][:, 0], 3), y - each(change["translations"][:, 1], 3)

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        return self._sources(x, y, {"translations": -change["translations"]}, size)


class RandomRotation(_Warping):
    """Turns images anticlockwise about their centres, by a fraction of a whole turn.

    The arguments are as in `RandomTranslation`.
    """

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
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._range("factor", factor)
        self._set_sampling(fill_mode, interpolation, fill_value)

    def _drawn(self, draws: Draws) -> Change:
        return {"angle": draws.within(self.factor) * (2 * math.pi)}

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        cos, sin = ops.cos(each(change["angle"], 3)), ops.sin(each(change["angle"], 3))
        return cos * x - sin * y, cos * y + sin * x

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        return self._sources(x, y, {"angle": -change["angle"]}, size)


class RandomZoom(_Warping):
    """Zooms out by positive fractions, and in by negative ones.

    Without `width_factor`, images keep their proportions. The rest is as in `RandomTranslation`.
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
        super().__init__(seed, data_format, **kwargs)
        self.height_factor = self._range("height_factor", height_factor)
        self.width_factor = None
        if width_factor is not None:
            self.width_factor = self._range("width_factor", width_factor)
        self._set_sampling(fill_mode, interpolation, fill_value)

    def _drawn(self, draws: Draws) -> Change:
        down = draws.within(self.height_factor)
        across = down if self.width_factor is None else draws.within(self.width_factor)
        return {"height_zoom": 1.0 + down, "width_zoom": 1.0 + across}

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        return x * each(change["width_zoom"], 3), y * each(change["height_zoom"], 3)

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        return x / each(change["width_zoom"], 3), y / each(change["height_zoom"], 3)


class RandomShear(_Warping):
    """Slants images either way about their top left corners, by slopes from 0 to the factors.

    `x_factor` slides the rows, and `y_factor` the columns. The rest is as in `RandomTranslation`.
    """

    def __init__(
        self,
        x_factor: Any = 0.0,
        y_factor: Any = 0.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.x_factor = self._range("x_factor", x_factor, least=0)
        self.y_factor = self._range("y_factor", y_factor, least=0)
        self._set_sampling(fill_mode, interpolation, fill_value)

    def _drawn(self, draws: Draws) -> Change:
        sign = draws.sign()
        return {
            "slopes": [sign * draws.within(bounds) for bounds in (self.x_factor, self.y_factor)]
        }

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        (a, b), (top, left) = (each(s, 3) for s in change["slopes"]), _centre(size)
        return x + a * (y + top), y + b * (x + left)

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        (a, b), (top, left) = (each(s, 3) for s in change["slopes"]), _centre(size)
        x, y, area = x - a * top, y - b * left, ops.maximum(1.0 - a * b, 1e-6)
        return (x - a * y) / area, (y - b * x) / area


class RandomPerspective(_Warping):
    """Views images from elsewhere, by moving each corner but the top left one.

    `factor` is the range of the chance of that: a pair, or f for 0 to f. A corner's distances
    from the top and the left change by up to half of `scale`. The gaps get `fill_value`.
    """

    def __init__(
        self,
        factor: Any = 1.0,
        scale: float = 1.0,
        interpolation: str = "bilinear",
        fill_value: float = 0.0,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._range("factor", factor, least=0)
        self.scale = checks.number(self, "scale", scale, 0, 1)
        self._set_sampling("constant", interpolation, fill_value)

    def _drawn(self, draws: Draws) -> Change:
        moves = draws.within((-self.scale / 2, self.scale / 2), 4)
        moves = 1.0 + ops.where(draws.chance(self.factor)[:, None], moves, 0.0)
        right, bottom, x, y = (each(moves[:, n], 3) for n in range(4))
        # The unit square goes to (a·u, b·v) / (g·u + h·v + 1). Its far corner stays convex.
        far = ops.maximum(x / right + y / bottom - 1.0, 0.1)
        a, b = x / far, y / far
        return {"map": (a, b, a / right - 1.0, b / bottom - 1.0)}

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        a, b, g, h = change["map"]
        return _projected(x, y, size, 1.0 / a, 1.0 / b, -g / a, -h / b)

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        return _projected(x, y, size, *change["map"])


def _centre(size: Shape) -> Places:
    top, left = (ops.full((), 0.5) * (extent - 1) for extent in size)
    return top, left


def _projected(x: Tensor, y: Tensor, size: Shape, *numbers: Tensor) -> Places:
    (a, b, g, h), (top, left) = numbers, _centre(size)
    x, y = x + left, y + top
    k = g * x / ops.maximum(2 * left, 1.0) + h * y / ops.maximum(2 * top, 1.0) + 1.0
    k = ops.maximum(k, 1e-3)  # beyond the horizon, there is nothing to see
    return a * x / k - left, b * y / k - top


class RandomElasticTransform(_Warping):
    """Bends images by smooth random shifts of their pixels.

    `factor` is the range of the chance of that, and `scale` that of its strength: each a pair, or
    f for 0 to f. The rest is as in `RandomTranslation`.
    """

    def __init__(
        self,
        factor: Any = 1.0,
        scale: Any = 1.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        value_range: Any = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._range("factor", factor, least=0)
        self.scale = self._range("scale", scale, least=0)
        self._set_sampling(fill_mode, interpolation, fill_value)
        self._set_value_range(value_range)

    def _drawn(self, draws: Draws) -> Change:
        size = draws.shape[1:3] if are_known(draws.shape[1:3]) else (1, 1)
        strength = self.scale[0] + (self.scale[1] - self.scale[0]) * draws.uniform(())
        sigma = strength * (0.05 * min(size))
        window = gaussian(int(0.3 * min(size) * self.scale[1]) | 1, sigma)
        shifts = blurred(noise.normal(draws.uniform, (*draws.shape[:3], 2)), window, window)
        reach = ops.where(draws.chance(self.factor), strength * (0.1 * max(size)) * sigma, 0.0)
        return {"shifts": shifts * each(reach)}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return self._clipped(super()._images(x, change))

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        return x + change["shifts"][..., 0], y + change["shifts"][..., 1]

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Places:
        top, left = _centre(size)  # the shifts are smooth, so those at the source are near enough
        shifts = warping.sample(change["shifts"], y + top, x + left, "bilinear", "nearest", 0.0)
        return x - shifts[..., 0], y - shifts[..., 1]
