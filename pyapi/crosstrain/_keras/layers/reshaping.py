"""Layers that move, repeat, pad or crop elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import images
from crosstrain._graph.composed.convolution import check_channels_last, per_axis
from crosstrain._graph.extents import differ, surely
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes


class Flatten(Layer):
    """Makes each sample a vector."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_channels_last(data_format)

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "...")
        return ops.reshape(inputs, (inputs.shape[0], math.prod(inputs.shape[1:])))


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
    """Reorders each sample's axes, which count from 1."""

    def __init__(self, dims: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dims = _numbers(self, "dims", dims, 1)
        if sorted(self.dims) != list(range(1, len(dims) + 1)):
            raise ValueError(f"expected each of the axes 1 to {len(dims)} once, got {dims}.")

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", *["any"] * len(self.dims))
        return ops.transpose(inputs, (0, *self.dims))


class RepeatVector(Layer):
    """Makes each sample's vector a sequence of `n` equal steps."""

    def __init__(self, n: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n = checks.count(self, "n", n)

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "features")
        return _repeated(ops.expand_dims(inputs, 1), [self.n])


class UpSampling1D(Layer):
    """Repeats each step `size` times."""

    def __init__(self, size: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = checks.count(self, "size", size)

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect_spatial(inputs, 1)
        return _repeated(inputs, [self.size])


class UpSampling2D(Layer):
    """Enlarges images by whole factors."""

    def __init__(
        self,
        size: Any = (2, 2),
        data_format: str | None = None,
        interpolation: str = "nearest",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_channels_last(data_format)
        self.size = per_axis(size, 2, "size")
        self.interpolation = checks.choice(
            self, "interpolation", str(interpolation).lower(), images.RESIZE_INTERPOLATIONS
        )

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect_spatial(inputs, 2)
        if self.interpolation == "nearest":
            return _repeated(inputs, self.size)
        size = inputs.shape[1] * self.size[0], inputs.shape[2] * self.size[1]
        return images.resize(inputs, size, self.interpolation)


class ZeroPadding1D(Layer):
    """Adds steps of zeros: `padding` at both ends, or (before, after)."""

    def __init__(self, padding: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_channels_last(data_format)
        self.padding = per_axis(padding, 2, "padding", 0)

    def call(self, inputs: Tensor) -> Tensor:
        return _padded(inputs, [self.padding])


class ZeroPadding2D(Layer):
    """Adds a border of zeros: one width, (rows, columns), or ((top, bottom), (left, right))."""

    def __init__(
        self, padding: Any = (1, 1), data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_channels_last(data_format)
        self.padding = _border(padding, "padding")

    def call(self, inputs: Tensor) -> Tensor:
        return _padded(inputs, self.padding)


class Cropping1D(Layer):
    """Removes steps: `cropping` at both ends, or (before, after)."""

    def __init__(self, cropping: Any = (1, 1), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cropping = per_axis(cropping, 2, "cropping", 0)

    def call(self, inputs: Tensor) -> Tensor:
        return _cropped(inputs, [self.cropping])


class Cropping2D(Layer):
    """Removes a border: one width, (rows, columns), or ((top, bottom), (left, right))."""

    def __init__(
        self, cropping: Any = ((0, 0), (0, 0)), data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_channels_last(data_format)
        self.cropping = _border(cropping, "cropping")

    def call(self, inputs: Tensor) -> Tensor:
        return _cropped(inputs, self.cropping)


def _numbers(layer: Layer, name: str, values: Any, least: int) -> tuple[int, ...]:
    if np.ndim(values) != 1:
        raise TypeError(f"expected a tuple for {name}, got {values!r}.")
    return tuple(checks.count(layer, name, value, least) for value in values)


def _border(widths: Any, name: str) -> tuple[tuple[int, ...], ...]:
    pair = widths if isinstance(widths, list | tuple) else (widths, widths)
    if len(pair) != 2:
        raise ValueError(f"expected {name} for the rows and for the columns, got {widths!r}.")
    return tuple(per_axis(each, 2, name, 0) for each in pair)


def _padded(x: Tensor, border: Sequence[Any]) -> Tensor:
    shapes.expect_spatial(x, len(border))
    return ops.pad_with_zeros(x, [(0, 0), *border, (0, 0)])


def _cropped(x: Tensor, border: Sequence[Any]) -> Tensor:
    shapes.expect_spatial(x, len(border))
    kept = [slice(a, n - b) for n, (a, b) in zip(x.shape[1:-1], border, strict=True)]
    if surely(lambda: any(part.start >= part.stop for part in kept)):
        raise ValueError(f"expected something left after cropping {border}, got shape {x.shape}.")
    return x[(slice(None), *kept)]


def _repeated(x: Tensor, factors: Sequence[int]) -> Tensor:
    """Each element repeated in place, along the axes between the batch and the channels."""
    pairs = list(zip(x.shape[1:-1], factors, strict=True))
    spaced = ops.expand_dims(x, range(2, 2 * len(pairs) + 1, 2))
    copies = ops.broadcast_to(
        spaced, (x.shape[0], *(n for pair in pairs for n in pair), x.shape[-1])
    )
    return ops.reshape(copies, (x.shape[0], *map(math.prod, pairs), x.shape[-1]))
