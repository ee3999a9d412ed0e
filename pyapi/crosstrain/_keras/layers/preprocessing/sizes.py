"""Layers that bring images, or their lists of boxes, to one size."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import images
from crosstrain._graph.composed.arrays import pad
from crosstrain._graph.extents import are_known
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._keras import checks
from crosstrain._keras.layers.preprocessing.image_layer import (
    Change,
    Draws,
    Size,
    _Augmenting,
    _ImageLayer,
    _Moving,
    dense_boxes,
)

Window = tuple[Any, Any, int, int]  # top, left, height and width, which become the new image


class _Sizing(_Moving):
    def _set_size(self, height: int, width: int) -> None:
        self.height = checks.count(self, "height", height)
        self.width = checks.count(self, "width", width)

    def _new_size(self, size: Size) -> Size:
        return self.height, self.width

    def _can_crop(self, size: Shape) -> bool:
        return are_known(size) and size[0] >= self.height and size[1] >= self.width

    def _fitting(self, size: Shape) -> tuple[int, int]:
        """The extent that each axis needs, for the new proportions, if the other stays."""
        return max(size[1] * self.height // self.width, 1), max(
            size[0] * self.width // self.height, 1
        )

    def _window(self, size: Shape, change: Change) -> Window:
        """The largest central part with the right proportions."""
        height, width = map(min, size, self._fitting(size))
        return (size[0] - height) // 2, (size[1] - width) // 2, height, width

    def _moved(self, x: Tensor, change: Change, interpolation: str) -> Tensor:
        size = self.height, self.width
        return images.resize(
            x, size, interpolation, crop_to_aspect_ratio=True, data_format="channels_last"
        )

    def _points(self, x: Tensor, y: Tensor, change: Change) -> tuple[Tensor, Tensor]:
        if not are_known(size := self._size(change)):
            return x, y  # only their shape is wanted
        top, left, height, width = self._window(size, change)
        return (x - left) * (self.width / width), (y - top) * (self.height / height)


class Resizing(_Sizing):
    """Resizes ([batch,] height, width, channels), as `ops.image.resize` does.

    `crop_to_aspect_ratio` first cuts images to the new proportions, and `pad_to_aspect_ratio` adds
    margins of `fill_value`. In a dict, masks and boxes follow, as for `RandomFlip`.

    >>> layers.Resizing(16, 24)(np.ones((2, 30, 40, 3))).shape
    (2, 16, 24, 3)
    """

    _takes_integers = True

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
        super().__init__(data_format, **kwargs)
        self._set_size(height, width)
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

    def _moved(self, x: Tensor, change: Change, interpolation: str) -> Tensor:
        return images.resize(
            x,
            (self.height, self.width),
            interpolation,
            self.antialias,
            self.crop_to_aspect_ratio,
            self.pad_to_aspect_ratio,
            fill_value=self.fill_value,
            data_format="channels_last",
        )

    def _window(self, size: Shape, change: Change) -> Window:
        if self.crop_to_aspect_ratio:
            return super()._window(size, change)
        wanted = self._fitting(size) if self.pad_to_aspect_ratio else size
        top, left = (max(new - old, 0) // 2 for new, old in zip(wanted, size, strict=True))
        return -top, -left, size[0] + 2 * top, size[1] + 2 * left


class CenterCrop(_Sizing):
    """The middle `height` by `width` of each image. An image that is too small is enlarged."""

    def __init__(
        self,
        height: int,
        width: int,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self._set_size(height, width)

    def _moved(self, x: Tensor, change: Change, interpolation: str) -> Tensor:
        if self._can_crop(x.shape[1:3]):
            return images.central_crop(x, self.height, self.width)
        return super()._moved(x, change, interpolation)

    def _window(self, size: Shape, change: Change) -> Window:
        if self._can_crop(size):
            return (
                (size[0] - self.height) // 2,
                (size[1] - self.width) // 2,
                self.height,
                self.width,
            )
        return super()._window(size, change)


class RandomCrop(_Augmenting, _Sizing):
    """In training, a window of `height` by `width` at one random place for the whole batch.

    Otherwise, and for images that are too small, the largest central part with the window's
    proportions, resized.
    """

    _only_in_training = False

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, name=name, **kwargs)
        self._set_size(height, width)

    def _drawn(self, draws: Draws) -> Change:
        if not self._can_crop(draws.shape[1:3]):
            return {}
        ends = draws.shape[1] - self.height, draws.shape[2] - self.width
        starts = [ops.minimum(draws.uniform(()) * (last + 1), last) for last in ends]
        return {"corner": [ops.cast(start, "int32") for start in starts]}

    def _moved(self, x: Tensor, change: Change, interpolation: str) -> Tensor:
        if "corner" not in change:
            return super()._moved(x, change, interpolation)
        top, left = change["corner"]
        x = ops.gather(x, ops.position((self.height,)) + top, 1)
        return ops.gather(x, ops.position((self.width,)) + left, 2)

    def _window(self, size: Shape, change: Change) -> Window:
        if "corner" not in change:
            return super()._window(size, change)
        top, left = change["corner"]
        return top, left, self.height, self.width


class MaxNumBoundingBoxes(_ImageLayer):
    """Cuts each image's "bounding_boxes" to `max_number`, or fills them up with `fill_value`."""

    def __init__(
        self,
        max_number: int,
        fill_value: int = -1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.max_number = checks.count(self, "max_number", max_number)
        self.fill_value = checks.integer(self, "fill_value", fill_value)

    def transform_bounding_boxes(
        self, bounding_boxes: Any, transformation: Any = None, training: bool | None = True
    ) -> Any:
        given = dense_boxes(bounding_boxes)
        axis = given["boxes"].ndim - 2

        def fitted(x: Tensor) -> Tensor:
            widths = [(0, self.max_number * (a == axis)) for a in range(x.ndim)]
            x = pad(
                ops.cast(x, "int32") if x.dtype == "uint8" else x,
                widths,
                "constant",
                self.fill_value,
            )
            return x[(slice(None),) * axis + (slice(self.max_number),)]

        return given | {key: fitted(given[key]) for key in ("boxes", "labels")}
