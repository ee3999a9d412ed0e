"""Layers that mix each image, in training, with others of its batch."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.selection import argsort
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, random
from crosstrain._keras.layers.preprocessing.boxes import clip_to_image_size
from crosstrain._keras.layers.preprocessing.colours import rectangles
from crosstrain._keras.layers.preprocessing.image_layer import Change, Draws, _Augmenting, each


class _Mixing(_Augmenting):
    def _pairing(self, draws: Draws, alpha: Any) -> Change:
        """Each image's partner, and its own share of their mixture."""
        share = random._beta(draws.uniform, draws.shape[:1], alpha, alpha)
        return {"partners": argsort(draws.within((0, 1))), "share": share}

    def transform_labels(
        self, labels: Any, transformation: Any, training: bool | None = True
    ) -> Any:
        """The labels, which are one-hot rows or other floats, mixed as their images are."""
        if not training or len(transformation["input_shape"]) == 3:
            return labels
        y = ops.as_tensor(labels)
        if not is_float(y.dtype) and y.shape[1:] in ((), (1,)):
            raise ValueError(
                "expected labels that can be mixed, got class numbers. Use to_categorical(), or "
                "for two classes, floats."
            )
        return self._blend(ops.as_float(y), transformation)

    def _blend(self, x: Tensor, change: Change) -> Tensor:
        share = each(change["share"], x.ndim)
        return share * x + (1.0 - share) * ops.gather(x, change["partners"])


class MixUp(_Mixing):
    """Blends pairs of a batch's images, by shares from Beta(`alpha`, `alpha`).

    Give it a dict of "images" and one-hot "labels", which are blended too. An image gets the
    boxes of both.

    >>> mixed = layers.MixUp()({"images": np.ones((4, 8, 8, 3)), "labels": np.eye(4)})
    >>> mixed["labels"].numpy().sum(1).round(3).tolist()
    [1.0, 1.0, 1.0, 1.0]
    """

    def __init__(
        self,
        alpha: float = 0.2,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.alpha = checks.positive(self, "alpha", alpha)

    def _drawn(self, draws: Draws) -> Change:
        return self._pairing(draws, self.alpha)

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return self._blend(x, change)

    def _masks(self, x: Tensor, change: Change) -> Tensor:
        return self._blend(ops.as_float(x), change)

    def _boxes(self, given: dict[str, Any], change: Change) -> dict[str, Any]:
        if given["boxes"].ndim == 2:
            return given
        partners = {key: ops.gather(given[key], change["partners"]) for key in ("boxes", "labels")}
        return given | {key: ops.concatenate([given[key], x], 1) for key, x in partners.items()}


class CutMix(_Mixing):
    """Pastes a rectangle of another of the batch's images into each.

    Its share of the area is from Beta(alpha, alpha), where alpha is drawn from 0 to `factor`, or
    within a pair. Give it a dict of "images" and one-hot "labels", which are mixed by that share.
    """

    def __init__(
        self,
        factor: Any = 1.0,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = self._range("factor", factor, least=0)

    def _drawn(self, draws: Draws) -> Change:
        alpha = self.factor[0] + (self.factor[1] - self.factor[0]) * draws.uniform(()) + 1e-6
        change = self._pairing(draws, alpha)
        sides = ops.broadcast_to(ops.sqrt(1.0 - change["share"])[:, None], (draws.shape[0], 2))
        change |= {"corner": draws.within((0, 1), 2) * (1.0 - sides), "sides": sides}
        pasted = rectangles(ops.full(draws.shape, 0.0), change)
        return change | {"pasted": pasted, "share": 1.0 - ops.mean(ops.as_float(pasted), (1, 2, 3))}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        return ops.where(change["pasted"], ops.gather(x, change["partners"]), x)

    def _masks(self, x: Tensor, change: Change) -> Tensor:
        return self._images(x, change)

    def _boxes(self, given: dict[str, Any], change: Change) -> dict[str, Any]:
        raise ValueError(
            "expected no bounding_boxes, since a pasted rectangle cuts them. Use MixUp."
        )


class Mosaic(_Mixing):
    """Fills each image with the inner corners of four: itself at the top left, and three others.

    They meet at a point that is drawn within `offset`, as fractions of the height and the width.
    In a dict, one-hot "labels" are mixed by area, and an image gets the boxes of all four.
    """

    def __init__(
        self,
        offset: Any = (0.25, 0.75),
        seed: int | None = None,
        bounding_box_format: str | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, bounding_box_format=bounding_box_format, **kwargs)
        self.offset = self._range("offset", offset, least=0)

    def _drawn(self, draws: Draws) -> Change:
        batch, height, width, _ = draws.shape
        others = ops.minimum(ops.cast(draws.uniform((batch, 3)) * batch, "int32"), batch - 1)
        top, left = (ops.round_even(draws.within(self.offset) * n) for n in (height, width))
        four = ops.concatenate([ops.position((batch, 1)), others], 1)
        return {"four": four, "top": top, "left": left}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        _, height, width, channels = x.shape
        rows, columns = ops.position((height, 1)), ops.position((width,))
        top, left = (ops.cast(each(change[key], 3), "int32") for key in ("top", "left"))
        a, b, c, d = (each(change["four"][:, n], 3) for n in range(4))
        upper, lower = ops.where(columns < left, a, b), ops.where(columns < left, c, d)
        image = ops.where(rows < top, upper, lower)
        places = (image * height + (rows - top) % height) * width + (columns - left) % width
        return ops.gather(ops.reshape(x, (-1, channels)), places)

    def _masks(self, x: Tensor, change: Change) -> Tensor:
        return self._images(x, change)

    def _blend(self, x: Tensor, change: Change) -> Tensor:
        height, width = self._size(change)
        up, left = each(change["top"] / height, x.ndim), each(change["left"] / width, x.ndim)
        a, b, c, d = (ops.gather(x, change["four"][:, n]) for n in range(4))
        return up * (left * a + (1.0 - left) * b) + (1.0 - up) * (left * c + (1.0 - left) * d)

    def _boxes(self, given: dict[str, Any], change: Change) -> dict[str, Any]:
        (height, width), is_one = self._size(change), given["boxes"].ndim == 2
        places, labels = (
            ops.gather(given[key][None] if is_one else given[key], change["four"])
            for key in ("boxes", "labels")
        )
        across = each(change["left"], 2) - ops.as_float([1, 0, 1, 0]) * width
        down = each(change["top"], 2) - ops.as_float([1, 1, 0, 0]) * height
        places = places + ops.stack([across, down, across, down], -1)[:, :, None]
        start = (-1,) if is_one else (places.shape[0], -1)
        labels = ops.reshape(labels, (*start, *labels.shape[3:]))
        joined = given | {"boxes": ops.reshape(places, (*start, 4)), "labels": labels}
        return clip_to_image_size(joined, height, width)
