"""Ops that pick elements by index."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import is_integer
from crosstrain._graph.extents import Unknown, are_known, shapes_differ, slice_length, surely
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axis, as_integer, broadcast_shapes
from crosstrain._graph.ops.elementwise import cast, if_taken, position, unrounded, where
from crosstrain._graph.ops.leaves import as_tensor, full
from crosstrain._graph.ops.views import expand_dims, moveaxis, reshape, take_slices
from crosstrain._graph.tensor import Node, Op, Shape, Spec, Tensor
from crosstrain._graph.view import View


@dataclass(frozen=True)
class Gather(Op):
    """Of (table, indices): the indices' axes take the place of the table's `axis`."""

    axis: int

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        table, indices = inputs
        before, after = table.shape[: self.axis], table.shape[self.axis + 1 :]
        return (*before, *indices.shape, *after), table.dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        table, indices = node.inputs
        return ScatterAdd(self.axis, table.shape)(gradients[None], indices)

    def lower(self, node: Node, lowering: Lowering) -> None:
        table, indices = map(lowering.dense, node.inputs)
        _emit(lowering, "gather", self.axis, table, lowering.output(node.output()), indices)


@dataclass(frozen=True)
class ScatterAdd(Op):
    """Of (rows, indices): Gather's transpose, which sums in int32 or float32."""

    axis: int
    shape: Shape

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, "int32" if is_integer(inputs[0].dtype) else "float32"

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return Gather(self.axis)(gradients[None], node.inputs[1])

    def lower(self, node: Node, lowering: Lowering) -> None:
        rows, indices = map(lowering.dense, node.inputs)
        _emit(lowering, "scatter_add", self.axis, lowering.output(node.output()), rows, indices)


@dataclass(frozen=True)
class Scatter(Op):
    """Of (table, rows, distinct indices): the table with these rows along `axis`.

    It works in place if nothing else needs the old table.
    """

    axis: int
    optional_kernel = "scatter"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        (_, rows, indices), gradient = node.inputs, gradients[None]
        if index:
            return Gather(self.axis)(gradient, indices)
        return self(gradient, full(rows.shape, 0, gradient.dtype), indices)

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        table, rows, indices = inputs
        numbers = ScatterAdd(0, (table.shape[self.axis],))(position(indices.shape) + 1, indices)
        is_new = expand_dims(numbers > 0, range(1, table.ndim - self.axis))
        return where(is_new, Gather(self.axis)(rows, where(numbers > 0, numbers - 1, 0)), table)

    def lower(self, node: Node, lowering: Lowering) -> None:
        rows, indices = map(lowering.dense, node.inputs[1:])
        table = lowering.modifiable(node.inputs[0])
        _emit(lowering, "scatter", self.axis, table, rows, indices)
        lowering.bind(node.output(), table)


@dataclass(frozen=True)
class Sort(Op):
    """The indices of the first `count` along the last axis. It is stable, and NaN is largest."""

    count: int
    descending: bool

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return (*inputs[0].shape[:-1], self.count), "int32"

    def lower(self, node: Node, lowering: Lowering) -> None:
        x, indices = lowering.dense(node.inputs[0]), lowering.output(node.output())
        if x.shape[-1] >= 2**31:
            raise ValueError(f"sort: expected fewer than 2^31 along the axis, got {x.shape[-1]}.")
        sizes = dict(rows=x.size // x.shape[-1], columns=x.shape[-1], count=self.count)
        lowering.emit("sort", None, x=x, indices=indices, descending=self.descending, **sizes)


def _emit(lowering: Lowering, kernel: str, axis: int, table: View, rows: View, at: View) -> None:
    extent = table.shape[axis]
    lowering.emit(
        kernel,
        table=table,
        rows=rows,
        indices=at,
        fault=lowering.fault(f"expected indices from 0 to {extent - 1}, got one outside."),
        outer=math.prod(table.shape[:axis]),
        extent=extent,
        count=at.size,
        inner=math.prod(table.shape[axis + 1 :]),
    )


def gather(table: Any, indices: Any, axis: int = 0) -> Tensor:
    """Any index outside the axis, a negative one too, raises IndexError when the plan runs."""
    table, indices = as_tensor(table), cast(indices, "int32")
    op = Gather(as_axis(axis, table.ndim, "gather"))
    shape, dtype = op.result(None, table, indices)
    if 0 in shape:
        return full(shape, 0, dtype)
    if not table.size:
        raise IndexError(f"gather: expected a table with rows, got shape {table.shape}.")
    return cast(op(unrounded(table), if_taken(indices)), table.dtype)


def scatter_add(rows: Any, indices: Any, extent: int) -> Tensor:
    """A table of `extent` rows: each the sum of the `rows` whose index is its own."""
    rows, indices = as_tensor(rows), cast(indices, "int32")
    if shapes_differ(rows.shape[: indices.ndim], indices.shape) or surely(lambda: extent < 1):
        raise ValueError(
            f"scatter_add: expected rows whose shape starts with the indices', {indices.shape}, "
            f"and a positive extent, got {rows.shape} and {extent}."
        )
    op = ScatterAdd(0, (extent, *rows.shape[indices.ndim :]))
    shape, dtype = op.result(None, rows)
    return op(rows, if_taken(indices)) if rows.size else full(shape, 0, dtype)


@public()
def get_item(x: Any, key: Any) -> Tensor:
    """x[key], by NumPy's rules. A mask must be known while tracing, since it sets the shape."""
    x = as_tensor(x)
    items = _spelled_out(key, x)
    has_arrays = any(isinstance(item, Tensor) for item in items)
    slices, shape, picks = [], [], {}
    extents = iter(x.shape)
    for item in items:
        if item is None:
            shape.append(1)
            continue
        extent = next(extents)
        if isinstance(item, int) and are_known([extent]) and not -extent <= item < extent:
            raise IndexError(f"Expected an index from {-extent} to {extent - 1}, got {item}.")
        if isinstance(item, slice):
            slices.append(item)
            shape.append(slice_length(extent, item))
        elif has_arrays:
            picks[len(shape)] = as_tensor(item)
            slices.append(slice(None))
            shape.append(extent)
        elif not are_known([item, extent]):
            slices.append(slice(extent, extent + 1) if are_known([item]) else slice(item, item + 1))
        else:
            slices.append(slice(item % extent, item % extent + 1))
    x = reshape(take_slices(x, slices), shape)
    return _pick(x, picks) if picks else x


def _spelled_out(key: Any, x: Tensor) -> list[Any]:
    """The key as ints, slices, index tensors and Nones, with one entry for each axis of x."""
    items: list[Any] = []
    masked: dict[int, int] = {}  # by an item's place, the extent of the mask that it came from
    for item in key if isinstance(key, tuple) else (key,):
        if item is None or item is Ellipsis or isinstance(item, slice):
            items.append(item)
        elif isinstance(item, int | np.integer | Unknown) and not isinstance(item, bool):
            items.append(as_integer(item, "indexing", "an index"))
        elif (indices := as_tensor(item)).dtype == "bool":
            if not indices.ndim:
                raise IndexError("Expected an index or a mask, got one truth value. Use int().")
            masked.update(enumerate(indices.shape, len(items)))
            items.extend(map(as_tensor, np.nonzero(indices.numpy())))
        elif is_integer(indices.dtype):
            items.append(cast(indices, "int32"))
        else:
            raise IndexError(f"Expected whole numbers as indices, got {indices.dtype}.")
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    missing = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(f"Expected at most {x.ndim} indices for shape {x.shape}, got {key}.")
    place = ellipses[0] if ellipses else len(items)
    for index, extent in masked.items():
        axis = sum(item is not None and item is not Ellipsis for item in items[:index])
        axis += missing if index > place else 0
        if extent != x.shape[axis]:
            raise IndexError(
                f"Expected a mask of extent {x.shape[axis]} for axis {axis} of shape {x.shape}, "
                f"got {extent}."
            )
    return [*items[:place], *[slice(None)] * missing, *items[place + 1 :]]


def _pick(x: Tensor, picks: dict[int, Tensor]) -> Tensor:
    """Index several axes together: they become one axis, read at one flat index."""
    axes = list(picks)
    broadcast_shapes("indexing", *(indices.shape for indices in picks.values()))
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    extents = [x.shape[axis] for axis in axes]
    if surely(lambda: math.prod(extents) >= 2**31):
        raise ValueError(
            f"indexing: expected fewer than 2^31 places along the indexed axes, got {extents}. "
            "Index fewer axes at once."
        )
    flat: Tensor | None = None
    for indices, extent in zip(picks.values(), extents, strict=True):
        wrapped = where(indices < 0, indices + extent, indices)
        if flat is None:
            # Clamped, an index that is out of range cannot overflow back into range.
            flat = wrapped if len(axes) == 1 else where(_within(wrapped, extent), wrapped, -1)
        else:
            flat = where(_within(wrapped, extent) & (flat >= 0), flat * extent + wrapped, -1)
    x = moveaxis(x, axes, range(first, first + len(axes)))
    merged = (*x.shape[:first], math.prod(extents), *x.shape[first + len(axes) :])
    return gather(reshape(x, merged), flat, first)


def _within(indices: Tensor, extent: int) -> Tensor:
    return (indices >= 0) & (indices < extent)
