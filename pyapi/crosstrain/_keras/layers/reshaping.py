"""Layers that move, repeat, pad or crop elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import formats, images
from crosstrain._graph.composed.arrays import repeat
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.extents import differ, surely
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.spatial import _Spatial


class Flatten(_Spatial):
    """Makes each sample a vector: (batch, ...) becomes (batch, elements).

    With `data_format="channels_first"` the channels are moved last before that, so that the
    weights after it suit either format.

    >>> layers.Flatten()(ops.ones((2, 4, 4, 3))).shape
    (2, 48)
    """

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._set_format(data_format)

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "...")
        x = formats.to_last(inputs, self.data_format) if inputs.ndim > 1 else inputs
        return ops.reshape(x, (x.shape[0], math.prod(x.shape[1:])))


class Reshape(Layer):
    """Gives each sample the shape `target_shape`, in which one extent may be -1."""

    def __init__(self, target_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_shape = _numbers(self, "target_shape", target_shape, -1)
        if self.target_shape.count(-1) > 1 or 0 in self.target_shape:
            raise ValueError(f"expected positive extents and at most one -1, got {target_shape}.")

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "...")
        size, known = math.prod(inputs.shape[1:]), abs(math.prod(self.target_shape))
        shape = [size // known if extent == -1 else extent for extent in self.target_shape]
        if differ(math.prod(shape), size):
            raise ValueError(
                f"expected samples that fill the shape {self.target_shape}, "
                f"got the {size} elements of {inputs.shape[1:]}."
            )
        return ops.reshape(inputs, (inputs.shape[0], *shape))


class Permute(Layer):
    """Reorders each sample's axes, which count from 1: `Permute((2, 1))` swaps two."""

    def __init__(self, dims: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dims = _numbers(self, "dims", dims, 1)
        if sorted(self.dims) != list(range(1, len(dims) + 1)):
            raise ValueError(f"expected each of the axes 1 to {len(dims)} once, got {dims}.")

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", *["any"] * len(self.dims))
        return ops.transpose(inputs, (0, *self.dims))


class RepeatVector(Layer):
    """Makes (batch, features) a sequence of `n` equal steps, (batch, n, features)."""

    def __init__(self, n: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n = checks.count(self, "n", n)

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "features")
        return _repeated(ops.expand_dims(inputs, 1), [self.n])


class UpSampling1D(Layer):
    """Repeats each step of (batch, steps, channels) `size` times."""

    def __init__(self, size: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = checks.count(self, "size", size)

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect_spatial(inputs, 1)
        return _repeated(inputs, [self.size])


class UpSampling2D(_Spatial):
    """Enlarges (batch, height, width, channels) by the whole factors `size`.

    `interpolation` is "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5".
    """

    rank = 2

    def __init__(
        self,
        size: Any = (2, 2),
        data_format: str | None = None,
        interpolation: str = "nearest",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_format(data_format)
        self.size = per_axis(size, 2, "size")
        self.interpolation = checks.choice(
            self, "interpolation", str(interpolation).lower(), images.RESIZE_INTERPOLATIONS
        )

    def call(self, inputs: Tensor) -> Tensor:
        x = self._to_last(inputs)
        if self.interpolation == "nearest":
            return self._from_last(_repeated(x, self.size))
        size = x.shape[1] * self.size[0], x.shape[2] * self.size[1]
        y = images.resize(x, size, self.interpolation, data_format="channels_last")
        return self._from_last(y)


class UpSampling3D(_Spatial):
    """Repeats each voxel of (batch, depth, height, width, channels) `size` times on each axis."""

    rank = 3

    def __init__(
        self, size: Any = (2, 2, 2), data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._set_format(data_format)
        self.size = per_axis(size, 3, "size")

    def call(self, inputs: Tensor) -> Tensor:
        return self._from_last(_repeated(self._to_last(inputs), self.size))


class _ZeroPadding(_Spatial):
    def __init__(self, padding: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._set_format(data_format)
        self.padding = _border(padding, self.rank, "padding")

    def call(self, inputs: Tensor) -> Tensor:
        border = [self.padding] if self.rank == 1 else self.padding
        return self._from_last(ops.pad_with_zeros(self._to_last(inputs), [(0, 0), *border, (0, 0)]))


class ZeroPadding1D(_ZeroPadding):
    """Adds zeros to (batch, steps, channels): `padding` steps at both ends, or (before, after)."""

    rank = 1


class ZeroPadding2D(_ZeroPadding):
    """Adds a border of zeros to (batch, height, width, channels).

    `padding` is one width, (rows, columns), or ((top, bottom), (left, right)).
    """

    rank = 2


class ZeroPadding3D(_ZeroPadding):
    """Adds a border of zeros to (batch, depth, height, width, channels).

    `padding` is one width, one for each axis, or (before, after) for each.
    """

    rank = 3


class _Cropping(_Spatial):
    cropping: Any

    def call(self, inputs: Tensor) -> Tensor:
        x, border = self._to_last(inputs), [self.cropping] if self.rank == 1 else self.cropping
        kept = [slice(a, n - b) for n, (a, b) in zip(x.shape[1:-1], border, strict=True)]
        if surely(lambda: any(part.start >= part.stop for part in kept)):
            raise ValueError(
                f"expected something left after cropping {self.cropping}, got shape {inputs.shape}."
            )
        return self._from_last(x[(slice(None), *kept)])


class Cropping1D(_Cropping):
    """Removes steps of (batch, steps, channels): `cropping` at both ends, or (before, after)."""

    rank = 1

    def __init__(self, cropping: Any = (1, 1), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cropping = _border(cropping, 1, "cropping")


class Cropping2D(_Cropping):
    """Removes a border from (batch, height, width, channels).

    `cropping` is one width, (rows, columns), or ((top, bottom), (left, right)).
    """

    rank = 2

    def __init__(
        self, cropping: Any = ((0, 0), (0, 0)), data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._set_format(data_format)
        self.cropping = _border(cropping, 2, "cropping")


class Cropping3D(_Cropping):
    """Removes a border from (batch, depth, height, width, channels).

    `cropping` is one width, one for each axis, or (before, after) for each.
    """

    rank = 3

    def __init__(self, cropping: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._set_format(data_format)
        self.cropping = _border(cropping, 3, "cropping")


def _numbers(layer: Layer, name: str, values: Any, least: int) -> tuple[int, ...]:
    if np.ndim(values) != 1:
        raise TypeError(f"expected a tuple for {name}, got {values!r}.")
    return tuple(checks.count(layer, name, value, least) for value in values)


def _border(widths: Any, rank: int, name: str) -> Any:
    """(before, after) for a sequence, and otherwise that for each axis."""
    if rank == 1:
        return per_axis(widths, 2, name, 0)
    pairs = widths if isinstance(widths, list | tuple) else (widths,) * rank
    if len(pairs) != rank:
        raise ValueError(f"expected {name} for each of {rank} axes, got {widths!r}.")
    return tuple(per_axis(each, 2, name, 0) for each in pairs)


def _repeated(x: Tensor, factors: Sequence[int]) -> Tensor:
    """Each element repeated in place, along the axes between the batch and the channels."""
    if len(factors) == 3:  # a copy takes at most six axes
        x, factors = repeat(x, factors[0], 1), (1, *factors[1:])
    pairs = list(zip(x.shape[1:-1], factors, strict=True))
    spaced = ops.expand_dims(x, range(2, 2 * len(pairs) + 1, 2))
    copies = ops.broadcast_to(
        spaced, (x.shape[0], *(n for pair in pairs for n in pair), x.shape[-1])
    )
    return ops.reshape(copies, (x.shape[0], *map(math.prod, pairs), x.shape[-1]))
