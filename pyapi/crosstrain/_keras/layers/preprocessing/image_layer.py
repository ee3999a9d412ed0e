"""The bases of the layers that change images, and with them their masks, boxes and labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.composed.images import as_given, as_images, rounded
from crosstrain._graph.composed.noise import Uniform
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.extents import differ
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._keras import checks, random
from crosstrain._keras.engine import signatures
from crosstrain._keras.engine.eager import is_array
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers.preprocessing import boxes
from crosstrain._training.randomness import SeedGenerator

Bounds = tuple[float, float]
Size = tuple[int, int]  # height and width
Change = dict[str, Any]  # what was drawn for a batch


class Draws:
    """Random numbers for a batch of images of this shape, with the channels last."""

    def __init__(self, uniform: Uniform, shape: Shape) -> None:
        self.uniform, self.shape = uniform, shape

    def within(self, bounds: Bounds, *extents: int) -> Tensor:
        """Of shape (batch, *extents)."""
        return bounds[0] + (bounds[1] - bounds[0]) * self.uniform((self.shape[0], *extents))

    def chance(self, bounds: Bounds) -> Tensor:
        """For each image, true with a probability that is itself drawn from the bounds."""
        return self.within((0, 1)) < (bounds[0] + bounds[1]) / 2

    def sign(self) -> Tensor:
        return ops.where(self.within((0, 1)) < 0.5, 1.0, -1.0)


def each(value: Any, axes: int = 4) -> Tensor:
    """A number for each image, shaped to broadcast against so many axes."""
    return ops.reshape(value, (-1,) + (1,) * (axes - 1))


class _ImageLayer(Layer):
    _only_in_training = False
    _takes_integers = False  # whether `_images` itself rounds them, and keeps them in range

    def __init__(
        self, data_format: str | None = None, bounding_box_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.data_format = formats.resolved(data_format)
        name = bounding_box_format and str(bounding_box_format).lower()
        self.bounding_box_format = checks.choice(
            self, "bounding_box_format", name, (*boxes.FORMATS, None)
        )

    def get_config(self) -> dict[str, Any]:
        is_taken = signatures.takes_any_keyword(type(self).__init__)
        return super().get_config() | ({"data_format": self.data_format} if is_taken else {})

    def _taken(self, value: Any) -> Any:
        return ops.as_tensor(value) if is_array(value) else value  # 16 bits would move a box

    def call(self, inputs: Any, training: bool | None = True) -> Any:
        change = self.get_random_transformation(inputs, training)
        if not isinstance(inputs, Mapping):
            return self.transform_images(inputs, change, training)
        methods = dict(
            images=self.transform_images,
            segmentation_masks=self.transform_segmentation_masks,
            bounding_boxes=self.transform_bounding_boxes,
            labels=self.transform_labels,
        )
        return {
            k: methods[k](x, change, training) if k in methods else x for k, x in inputs.items()
        }

    def get_random_transformation(
        self, data: Any, training: bool | None = True, seed: Any = None
    ) -> Change:
        """Draw the change for these images, for the `transform_` methods to make."""
        if isinstance(data, Mapping) and "images" not in data:
            raise ValueError(f"expected a dict with 'images', got the keys {list(data)}.")
        given = ops.as_tensor(data["images"] if isinstance(data, Mapping) else data)
        shape = _batch(as_given(given, self.data_format)).shape
        generator = getattr(self, "seed_generator", None) if seed is None else seed
        drawn = self._drawn(Draws(random._source(generator), shape)) if training else {}
        return {**drawn, "input_shape": given.shape}

    def transform_images(
        self, images: Any, transformation: Any = None, training: bool | None = True
    ) -> Tensor:
        """The images after that change."""
        x = y = (as_given if self._takes_integers else as_images)(images, self.data_format)
        if training or not self._only_in_training:
            change = transformation or self.get_random_transformation(images, training)
            y = _like(self._images(_batch(x), change), x)
        if not is_float(self.compute_dtype):
            y = rounded(ops.cast(y, "float32"), (0, 255) if self.compute_dtype == "uint8" else None)
        return formats.from_last(ops.cast(y, self.compute_dtype), self.data_format, 2)

    def transform_segmentation_masks(
        self, segmentation_masks: Any, transformation: Any, training: bool | None = True
    ) -> Tensor:
        """Masks, which have the images' axes, after that change. They keep their dtype."""
        masks = ops.as_tensor(segmentation_masks)
        if self._only_in_training and not training:
            return masks
        shape = transformation["input_shape"]
        if masks.ndim == len(shape) - 1:  # without an axis of channels
            axis = -1 if self.data_format == "channels_last" else -3
            return ops.squeeze(
                self.transform_segmentation_masks(
                    ops.expand_dims(masks, axis), transformation, training
                ),
                axis,
            )
        x = as_given(masks, self.data_format)
        if any(map(differ, x.shape[-3:-1], self._size(transformation))):
            raise ValueError(
                f"expected masks of the size of the images, {shape}, got {masks.shape}."
            )
        y = _like(self._masks(_batch(x), transformation), x)
        return formats.from_last(y, self.data_format, 2)

    def transform_bounding_boxes(
        self, bounding_boxes: Any, transformation: Any, training: bool | None = True
    ) -> Any:
        """A dict of "boxes" (batch, boxes, 4) and their "labels", after that change."""
        if self.bounding_box_format is None:
            raise ValueError("expected a bounding_box_format, since there are boxes. Give it one.")
        given = dense_boxes(bounding_boxes)
        if self._only_in_training and not training:
            return given
        name, size = self.bounding_box_format, self._size(transformation)
        old = boxes.convert_format(given, name, "xyxy", *size)
        if (new := self._boxes(old, transformation)) is old:
            return given
        return boxes.convert_format(new, "xyxy", name, *self._new_size(size))

    def transform_labels(
        self, labels: Any, transformation: Any, training: bool | None = True
    ) -> Any:
        """The images' labels. Only the layers that mix images change them."""
        return labels

    def _size(self, change: Change) -> Size:
        shape = change["input_shape"]
        height, width = shape[-3:-1] if self.data_format == "channels_last" else shape[-2:]
        return height, width

    def _new_size(self, size: Size) -> Size:
        return size

    # Subclasses see batches with the channels last, and boxes as "xyxy".

    def _drawn(self, draws: Draws) -> Change:
        return {}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return x

    def _masks(self, x: Tensor, change: Change) -> Tensor:
        return x

    def _boxes(self, given: dict[str, Any], change: Change) -> dict[str, Any]:
        return given

    def _set_value_range(self, value_range: Any) -> None:
        if not isinstance(value_range, list | tuple) or len(value_range) != 2:
            raise ValueError(f"expected (lowest, highest) for value_range, got {value_range!r}.")
        self.value_range = sorted(checks.number(self, "value_range", n) for n in value_range)
        self._span = checks.positive(self, "the width of value_range", np.ptp(self.value_range))

    def _clipped(self, x: Tensor) -> Tensor:
        return clip(x, *self.value_range)

    def _as_levels(self, x: Tensor) -> Tensor:
        """From 0 to 255."""
        return (x - self.value_range[0]) * (255 / self._span)

    def _from_levels(self, x: Tensor) -> Tensor:
        return x * (self._span / 255) + self.value_range[0]


class _Moving(_ImageLayer):
    """It moves pixels, so masks and boxes follow."""

    interpolation = "bilinear"

    def _moved(self, x: Tensor, change: Change, interpolation: str) -> Tensor:
        raise NotImplementedError

    def _points(self, x: Tensor, y: Tensor, change: Change) -> tuple[Tensor, Tensor]:
        """Where points (batch, boxes, 4) go. They count from the image's top left corner."""
        raise NotImplementedError

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return self._moved(x, change, self.interpolation)

    def _masks(self, x: Tensor, change: Change) -> Tensor:
        return ops.cast(self._moved(ops.cast(x, "float32"), change, "nearest"), x.dtype)

    def _boxes(self, given: dict[str, Any], change: Change) -> dict[str, Any]:
        old = given["boxes"]
        new = boxes.moved(
            old if old.ndim == 3 else old[None], lambda x, y: self._points(x, y, change)
        )
        size = self._new_size(self._size(change))
        return boxes.clip_to_image_size({**given, "boxes": new if old.ndim == 3 else new[0]}, *size)


class _Augmenting(_ImageLayer):
    _only_in_training = True

    def __init__(
        self, seed: int | None = None, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.seed, self.seed_generator = seed, SeedGenerator(seed)

    def _range(self, name: str, factor: Any, least: float = -1.0, most: float = 1.0) -> Bounds:
        """A pair; or one number f, for -f to f, as far as that is allowed."""
        if not isinstance(factor, list | tuple):
            size = abs(checks.number(self, name, factor, least, most))
            return max(-size, least), size
        if len(factor) != 2:
            raise ValueError(f"expected one number or two for {name}, got {factor!r}.")
        low, high = (checks.number(self, name, end, least, most) for end in factor)
        return min(low, high), max(low, high)


def _batch(x: Tensor) -> Tensor:
    return x if x.ndim == 4 else x[None]


def _like(batch: Tensor, x: Tensor) -> Tensor:
    return batch if x.ndim == 4 else batch[0]


def dense_boxes(given: Any) -> dict[str, Any]:
    """As tensors. Lists with more boxes for some images are filled up, with the label -1."""
    if not isinstance(given, Mapping) or not {"boxes", "labels"} <= set(given):
        raise ValueError(
            f"expected a dict of 'boxes' and 'labels' for the boxes, got {given!r:.60}."
        )
    places, labels = given["boxes"], given["labels"]
    if isinstance(labels, list) and labels and all(isinstance(row, list) for row in labels):
        most = max(map(len, labels))
        places = [[*row, *[[0.0] * 4] * (most - len(row))] for row in places]
        labels = [[*row, *[-1] * (most - len(row))] for row in labels]
    places, labels = ops.cast(places, "float32"), ops.as_tensor(labels)
    if places.ndim == 2 and labels.shape == (1, places.shape[0]) != labels.shape[::-1]:
        labels = labels[0]
    if places.ndim not in (2, 3) or any(
        map(differ, (*places.shape[:-1], 4), (*labels.shape[: places.ndim - 1], places.shape[-1]))
    ):
        raise ValueError(
            f"expected boxes ([batch,] boxes, 4) with a label for each, got the shapes "
            f"{places.shape} and {labels.shape}."
        )
    return {**given, "boxes": places, "labels": labels}
