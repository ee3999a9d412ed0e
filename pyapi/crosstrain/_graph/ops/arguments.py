"""Checks on the axes and shapes that ops are given."""

import operator
from collections.abc import Iterable
from typing import Any, cast

from crosstrain._graph.extents import Unknown, best_known, differ
from crosstrain._graph.tensor import Shape


def as_integer(value: Any, where: str, what: str) -> int:
    """An unknown extent passes for one."""
    if type(value) is Unknown:
        return cast(int, value)
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{where}: expected a whole number for {what}, got {value!r}.") from None


def as_integers(values: Any, where: str, what: str) -> tuple[int, ...]:
    """One whole number, or several, as a tuple."""
    is_many = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    return tuple(as_integer(value, where, what) for value in (values if is_many else [values]))


def as_shape(shape: Any, where: str) -> Shape:
    extents = as_integers(shape, where, "each extent of the shape")
    if any(isinstance(extent, int) and extent < 0 for extent in extents):
        raise ValueError(f"{where}: expected a shape without negative extents, got {extents}.")
    return extents


def as_axis(axis: Any, rank: int, where: str) -> int:
    index = as_integer(axis, where, "the axis")
    if not -rank <= index < rank:
        raise ValueError(f"{where}: expected an axis from {-rank} to {rank - 1}, got {index}.")
    return index % rank


def as_axes(axes: Any, rank: int, where: str) -> tuple[int, ...]:
    """None stands for every axis."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(as_axis(axis, rank, where) for axis in as_integers(axes, where, "the axis"))
    if len(set(found)) < len(found):
        raise ValueError(f"{where}: expected each axis at most once, got {axes}.")
    return found


def broadcast_shapes(where: str, *shapes: Shape) -> Shape:
    distinct = {shape for shape in shapes if shape}
    if len(distinct) <= 1:
        return next(iter(distinct), ())
    result = []
    for axis in range(-max(map(len, distinct)), 0):
        extents = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        result.append(best_known(extents) if extents else 1)
        if any(differ(extent, result[-1]) for extent in extents):
            listed = " and ".join(map(str, shapes))
            raise ValueError(f"{where}: expected shapes that broadcast, got {listed}.")
    return tuple(result)
