"""Layers that combine a list of tensors, and the functions that make and call one."""

import functools
import math
from collections.abc import Callable
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.extents import differ
from crosstrain._graph.ops.arguments import as_axis
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.normalization import unit_length


class _Merge(Layer):
    """Combines element by element. A step of the result is masked if it is in every input."""

    def call(self, inputs: Any) -> Tensor:
        tensors = _listed(inputs)
        rank = max(x.ndim for x in tensors)
        masks = [
            None if x._keras_mask is None else shapes.aligned(x._keras_mask, x) for x in tensors
        ]
        return self._merge(
            [_with_rank(x, rank) for x in tensors],
            [None if mask is None else _with_rank(mask, rank) for mask in masks],
        )

    def _merge(self, inputs: list[Tensor], masks: list[Tensor | None]) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        if not _are_masked(inputs, mask) or any(each is None for each in mask):
            return None
        return functools.reduce(ops.logical_or, mask)


class Add(_Merge):
    """The sum of a list of tensors, whose shapes broadcast.

    >>> layers.Add()([ops.ones((1, 2)), ops.ones((1, 2))]).numpy()
    array([[2., 2.]], dtype=float32)
    """

    def _merge(self, inputs: list[Tensor], masks: list[Tensor | None]) -> Tensor:
        return functools.reduce(ops.add, inputs)


class Subtract(_Merge):
    """The first of two inputs minus the second."""

    def _merge(self, inputs: list[Tensor], masks: list[Tensor | None]) -> Tensor:
        return ops.subtract(*_listed(inputs, 2))


class Average(_Merge):
    """The mean of a list of tensors, whose shapes broadcast."""

    def _merge(self, inputs: list[Tensor], masks: list[Tensor | None]) -> Tensor:
        return functools.reduce(ops.add, inputs) / len(inputs)


class Multiply(_Merge):
    """The product of the inputs that are not masked, or 0 where they all are."""

    def _merge(self, inputs: list[Tensor], masks: list[Tensor | None]) -> Tensor:
        factors = (
            x if mask is None else ops.where(mask, x, 1)
            for x, mask in zip(inputs, masks, strict=True)
        )
        product, real = functools.reduce(ops.multiply, factors), self.compute_mask(inputs, masks)
        return product if real is None else ops.where(real, product, 0)


class Maximum(_Merge):
    """The greatest of the inputs that are not masked."""

    def _merge(self, inputs: list[Tensor], masks: list[Tensor | None]) -> Tensor:
        return _choose(ops.maximum, inputs, masks)


class Minimum(_Merge):
    """The least of the inputs that are not masked."""

    def _merge(self, inputs: list[Tensor], masks: list[Tensor | None]) -> Tensor:
        return _choose(ops.minimum, inputs, masks)


class Concatenate(Layer):
    """Joins a list of tensors along `axis`. Their other extents must agree.

    >>> layers.Concatenate()([ops.ones((2, 3)), ops.ones((2, 5))]).shape
    (2, 8)
    """

    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = checks.integer(self, "axis", axis)

    def call(self, inputs: Any) -> Tensor:
        return ops.concatenate(_listed(inputs), self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        if not _are_masked(inputs, mask):
            return None
        masks = [
            ops.full(x.shape[:-1], True, "bool") if each is None else each
            for x, each in zip(inputs, mask, strict=True)
        ]
        axis = self.axis % inputs[0].ndim
        if axis < masks[0].ndim:
            return ops.concatenate(masks, axis)
        return functools.reduce(ops.logical_or, masks)


class Dot(Layer):
    """Each sample's dot products of two tensors along `axes`; with `normalize`, its cosines.

    `axes` is one axis for both, or one for each. The other axes of the first come first.
    """

    def __init__(self, axes: Any, normalize: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        pair = axes if isinstance(axes, list | tuple) else (axes, axes)
        if len(pair) != 2:
            raise ValueError(f"expected one axis, or one for each of two inputs, got {axes!r}.")
        self._axes = [checks.integer(self, "axes", axis) for axis in pair]
        self.axes, self.normalize = axes, normalize

    def call(self, inputs: Any) -> Tensor:
        a, b = _listed(inputs, 2)
        i, j = (as_axis(axis, x.ndim, "axes") for axis, x in zip(self._axes, (a, b), strict=True))
        if 0 in (i, j) or differ(a.shape[i], b.shape[j]):
            raise ValueError(
                f"expected axes of one extent, and not the batch's, got axes {self.axes} "
                f"of the shapes {a.shape} and {b.shape}."
            )
        if self.normalize:
            a, b = unit_length(a, i, 1e-7), unit_length(b, j, 1e-7)
        a, b = ops.moveaxis(a, i, -1), ops.moveaxis(b, j, 1)
        rows, columns = a.shape[1:-1], b.shape[2:]
        products = ops.matmul(
            ops.reshape(a, (a.shape[0], math.prod(rows), -1)),
            ops.reshape(b, (b.shape[0], -1, math.prod(columns))),
        )
        return ops.reshape(products, (products.shape[0], *(rows + columns or (1,))))

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


def _listed(inputs: Any, count: int | None = None) -> list[Tensor]:
    is_list = isinstance(inputs, list | tuple) and all(isinstance(x, Tensor) for x in inputs)
    if not is_list or not inputs or len(inputs) != (count or len(inputs)):
        got = len(inputs) if is_list else repr(inputs)
        raise ValueError(f"expected a list of {count or 'one or more'} tensors, got {got}.")
    return list(inputs)


def _are_masked(inputs: Any, mask: Any) -> bool:
    if mask is None:
        return False
    if not all(isinstance(x, list | tuple) for x in (inputs, mask)) or len(inputs) != len(mask):
        raise ValueError("expected a list of inputs, and a list with a mask or None for each.")
    return any(each is not None for each in mask)


def _with_rank(x: Tensor, rank: int) -> Tensor:
    """Missing axes go in after the batch's."""
    return ops.reshape(x, x.shape[:1] + (1,) * (rank - x.ndim) + x.shape[1:])


def _choose(
    better: Callable[[Any, Any], Tensor], inputs: list[Tensor], masks: list[Tensor | None]
) -> Tensor:
    best, is_real = inputs[0], masks[0]
    for x, mask in zip(inputs[1:], masks[1:], strict=True):
        x = x if mask is None else ops.where(mask, x, best)
        best = better(best if is_real is None else ops.where(is_real, best, x), x)
        is_real = None if mask is None or is_real is None else is_real | mask
    return best


def add(inputs: Any, **kwargs: Any) -> Any:
    """`Add(**kwargs)(inputs)`: the sum of a list of tensors."""
    return Add(**kwargs)(inputs)


def subtract(inputs: Any, **kwargs: Any) -> Any:
    """`Subtract(**kwargs)(inputs)`: the first of two tensors minus the second."""
    return Subtract(**kwargs)(inputs)


def average(inputs: Any, **kwargs: Any) -> Any:
    """`Average(**kwargs)(inputs)`: the mean of a list of tensors."""
    return Average(**kwargs)(inputs)


def multiply(inputs: Any, **kwargs: Any) -> Any:
    """`Multiply(**kwargs)(inputs)`: the product of a list of tensors."""
    return Multiply(**kwargs)(inputs)


def maximum(inputs: Any, **kwargs: Any) -> Any:
    """`Maximum(**kwargs)(inputs)`: the greatest of a list of tensors, element by element."""
    return Maximum(**kwargs)(inputs)


def minimum(inputs: Any, **kwargs: Any) -> Any:
    """`Minimum(**kwargs)(inputs)`: the least of a list of tensors, element by element."""
    return Minimum(**kwargs)(inputs)


def concatenate(inputs: Any, axis: int = -1, **kwargs: Any) -> Any:
    """`Concatenate(axis, **kwargs)(inputs)`: a list of tensors, joined along the axis."""
    return Concatenate(axis, **kwargs)(inputs)


def dot(inputs: Any, axes: Any = -1, **kwargs: Any) -> Any:
    """`Dot(axes, **kwargs)(inputs)`: each sample's dot products of two tensors."""
    return Dot(axes, **kwargs)(inputs)
