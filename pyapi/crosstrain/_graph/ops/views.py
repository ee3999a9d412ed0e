"""Ops that only change how memory is read, and the two that gather parts into new memory."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.dtypes import promote
from crosstrain._graph.extents import (
    are_known,
    best_known,
    differ,
    shapes_differ,
    slice_length,
    surely,
)
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes, as_axis, as_integers, as_shape
from crosstrain._graph.ops.leaves import Alias, ViewOp, as_tensor, full, refill
from crosstrain._graph.tensor import Node, Op, Shape, Spec, Tensor
from crosstrain._graph.view import View


@public()
def stop_gradient(variable: Any) -> Tensor:
    """The same value, through which no gradient passes."""
    return Alias()(as_tensor(variable))


@dataclass(frozen=True)
class Unsized(Op):
    """A part of its input, or its input padded, where an extent is unknown. It is never run."""

    shape: Shape

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return Unsized(node.inputs[0].shape)(gradients[None])


@dataclass(frozen=True)
class Contiguous(Op):
    """Its input in row-major order, for a loop that would otherwise copy it on each iteration."""

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, inputs[0].dtype

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.bind(node.output(), lowering.dense(node.inputs[0]))


@dataclass(frozen=True, eq=False)
class Barrier(ViewOp):
    """The same value, but the planner computes anew whatever is made from it."""

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return gradients[None]

    def identity(self, keys: Sequence[Any]) -> Hashable:
        return Barrier

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.bind(node.output(), lowering.view(node.inputs[0]))


@dataclass(frozen=True)
class Reshape(ViewOp):
    shape: Shape

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return reshape(gradients[None], node.inputs[0].shape)

    def lower(self, node: Node, lowering: Lowering) -> None:
        (x,) = node.inputs
        view = lowering.view(x).reshaped(self.shape) or lowering.dense(x).reshaped(self.shape)
        assert view
        lowering.bind(node.output(), view)


@public()
def reshape(x: Any, newshape: Any) -> Tensor:
    """The same elements, in row-major order, in `newshape`. One extent may be -1, for the rest.

    >>> ops.reshape(ops.ones((2, 6)), (-1, 4)).shape
    (3, 4)
    """
    x = as_tensor(x)
    wanted = as_integers(newshape, "reshape", "each extent of the shape")
    known = math.prod(extent for extent in wanted if extent != -1)
    shape = tuple(x.size // (known or 1) if extent == -1 else extent for extent in wanted)
    if (
        wanted.count(-1) > 1
        or differ(math.prod(shape), x.size)
        or surely(lambda: any(n < 0 for n in shape))
    ):
        count = f"{x.size} " if are_known(x.shape) else ""
        raise ValueError(
            f"reshape: expected a shape with the {count}elements of {x.shape}, got {wanted}."
        )
    if shape == x.shape:
        return x
    return _view(Reshape(shape), x, shape)


@public()
def expand_dims(x: Any, axis: Any) -> Tensor:
    """x with a new axis of extent 1 at `axis`, or at each of several."""
    x = as_tensor(x)
    rank = x.ndim + len(as_integers(axis, "expand_dims", "the axis"))
    axes, extents = as_axes(axis, rank, "expand_dims"), iter(x.shape)
    return reshape(x, [1 if index in axes else next(extents) for index in range(rank)])


@public()
def squeeze(x: Any, axis: Any = None) -> Tensor:
    """x without the given axes of extent 1, by default without all such."""
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim, "squeeze")
    if axis is not None and any(differ(x.shape[index], 1) for index in axes):
        raise ValueError(f"squeeze: expected extent 1 along axis {axis}, got shape {x.shape}.")
    return reshape(
        x, [n for index, n in enumerate(x.shape) if (n != 1 and axis is None) or index not in axes]
    )


@dataclass(frozen=True)
class Transpose(ViewOp):
    axes: tuple[int, ...]

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return tuple(inputs[0].shape[axis] for axis in self.axes), inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return transpose(gradients[None], [self.axes.index(a) for a in range(len(self.axes))])

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.bind(node.output(), lowering.view(node.inputs[0]).transposed(self.axes))


@public()
def transpose(x: Any, axes: Any = None) -> Tensor:
    """x with its axes in the order `axes`, by default reversed."""
    x = as_tensor(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else as_axes(axes, x.ndim, "transpose")
    if len(order) != x.ndim:
        raise ValueError(f"transpose: expected an order of all {x.ndim} axes, got {axes}.")
    if order == tuple(range(x.ndim)):
        return x
    return _view(Transpose(order), x, tuple(x.shape[axis] for axis in order))


@public()
def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    """x with two axes exchanged."""
    x = as_tensor(x)
    first, second = (as_axis(axis, x.ndim, "swapaxes") for axis in (axis1, axis2))
    return transpose(x, [{first: second, second: first}.get(a, a) for a in range(x.ndim)])


@public()
def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    """x with the axes `source` moved to `destination`. The others keep their order."""
    x = as_tensor(x)
    sources, places = (as_axes(axes, x.ndim, "moveaxis") for axes in (source, destination))
    if len(sources) != len(places):
        raise ValueError(f"moveaxis: expected a destination for each of {source}, got {places}.")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


@dataclass(frozen=True)
class Broadcast(ViewOp):
    shape: Shape

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return unbroadcast(gradients[None], node.inputs[0].shape)

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.bind(node.output(), lowering.view(node.inputs[0]).broadcast(self.shape))


@public()
def broadcast_to(x: Any, shape: Any) -> Tensor:
    """x repeated along its axes of extent 1, and along new first axes, to fill `shape`."""
    x, shape = as_tensor(x), as_shape(shape, "broadcast_to")
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.ndim > len(shape) or any(differ(old, 1) and differ(old, new) for old, new in pairs):
        raise ValueError(
            f"broadcast_to: expected a shape that broadcasts to {shape}, got {x.shape}."
        )
    return x if x.shape == shape else _view(Broadcast(shape), x, shape)


def unbroadcast(gradient: Tensor, shape: Shape) -> Tensor:
    """Sum a gradient over the axes along which `shape` was broadcast."""
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = [axis for axis, extent in enumerate(padded) if extent == 1]
    return reshape(gradient._operate("_wide_sum", gradient, axes), shape)


@dataclass(frozen=True)
class Slice(ViewOp):
    ranges: tuple[range, ...]

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return tuple(map(len, self.ranges)), inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        if node.output().shape == node.inputs[0].shape:  # it only reverses axes
            return self(gradients[None])
        return Place(self.ranges, node.inputs[0].shape)(gradients[None])

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.bind(node.output(), lowering.view(node.inputs[0]).sliced(self.ranges))


def take_slices(x: Tensor, slices: Sequence[slice]) -> Tensor:
    """One slice for each axis."""
    if not are_known(
        [*x.shape, *(n for part in slices for n in (part.start, part.stop, part.step))]
    ):
        return Unsized(tuple(map(slice_length, x.shape, slices)))(x)
    ranges = tuple(range(n)[part] for n, part in zip(x.shape, slices, strict=True))
    if ranges == tuple(map(range, x.shape)):
        return x
    return _view(Slice(ranges), x, tuple(map(len, ranges)))


@dataclass(frozen=True)
class Place(Op):
    """The input at a slice of an array of zeros."""

    ranges: tuple[range, ...]
    shape: Shape

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return Slice(self.ranges)(gradients[None])

    def lower(self, node: Node, lowering: Lowering) -> None:
        whole = View.dense(self.shape, node.output().dtype)
        lowering.bind(node.output(), whole)
        lowering.store(full(self.shape, 0, whole.dtype), whole)
        lowering.view(node.output())  # the zeros go in first
        lowering.store(node.inputs[0], whole.sliced(self.ranges))


def pad_with_zeros(x: Any, widths: Sequence[tuple[int, int]]) -> Tensor:
    """Add (before, after) zeros along each axis."""
    x = as_tensor(x)
    if len(widths) != x.ndim or surely(lambda: any(n < 0 for pair in widths for n in pair)):
        raise ValueError(f"pad: expected {x.ndim} pairs of widths that are >= 0, got {widths}.")
    pairs = list(zip(x.shape, widths, strict=True))
    shape = tuple(before + n + after for n, (before, after) in pairs)
    if shape == x.shape or not x.size:
        return x if shape == x.shape else full(shape, 0, x.dtype)
    if not are_known(shape):
        return Unsized(shape)(x)
    return Place(tuple(range(before, before + n) for n, (before, _) in pairs), shape)(x)


@dataclass(frozen=True)
class Split(ViewOp):
    """Result i is part i. Unlike slices, the parts share one gradient, which needs no zeros."""

    axis: int
    sizes: tuple[int, ...]

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return _with_extent(inputs[0].shape, self.axis, self.sizes[key]), inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        parts = [
            gradients[key]
            if key in gradients
            else full(node.output(key).shape, 0, node.inputs[0].dtype)
            for key in range(len(self.sizes))
        ]
        return concatenate(parts, self.axis)

    def lower(self, node: Node, lowering: Lowering) -> None:
        whole = lowering.view(node.inputs[0])
        starts = [0, *itertools.accumulate(self.sizes)]
        for key, part in lowering.wanted(node).items():
            lowering.bind(part, whole.narrowed(self.axis, starts[key], self.sizes[key]))


def split_sizes(x: Any, sizes: Sequence[int], axis: int) -> list[Tensor]:
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim, "split")
    if differ(sum(sizes), x.shape[axis]) or surely(lambda: any(n < 0 for n in sizes)):
        raise ValueError(f"split: expected sizes that add up to {x.shape[axis]}, got {sizes}.")
    node = Node(Split(axis, tuple(sizes)), [x])
    known = [refill(x, _with_extent(x.shape, axis, size)) for size in sizes]
    return [node.output(key) if part is None else part for key, part in enumerate(known)]


@dataclass(frozen=True)
class Concatenate(Op):
    axis: int

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        extent = sum(part.shape[self.axis] for part in inputs)
        shape = tuple(map(best_known, zip(*(part.shape for part in inputs), strict=True)))
        return _with_extent(shape, self.axis, extent), inputs[0].dtype

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor]:
        parts = split_sizes(gradients[None], [x.shape[self.axis] for x in node.inputs], self.axis)
        return [parts[index] for index in indices]

    def lower(self, node: Node, lowering: Lowering) -> None:
        whole, start = View.dense(node.output().shape, node.output().dtype), 0
        for part in node.inputs:
            lowering.store(part, whole.narrowed(self.axis, start, part.shape[self.axis]))
            start += part.shape[self.axis]
        lowering.bind(node.output(), whole)


@public()
def concatenate(xs: Sequence[Any], axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they have. Their other extents must agree.

    >>> ops.concatenate([ops.ones((2, 3)), ops.ones((2, 1))], axis=1).shape
    (2, 4)
    """
    parts = [as_tensor(x) for x in xs]
    if not parts:
        raise ValueError("concatenate: expected at least one tensor, got none.")
    axis = as_axis(axis, parts[0].ndim, "concatenate")
    others = [_with_extent(x.shape, axis, 0) for x in parts]
    if any(x.ndim != parts[0].ndim for x in parts) or any(
        shapes_differ(x, others[0]) for x in others
    ):
        raise ValueError(
            f"concatenate: expected shapes that differ only along axis {axis}, "
            f"got {[x.shape for x in parts]}."
        )
    dtype = promote(*(x.dtype for x in parts))
    filled = [x._operate("cast", x, dtype) for x in parts if x.size]
    if not filled:
        return full(Concatenate(axis).result(None, *parts)[0], 0, dtype)
    return filled[0] if len(filled) == 1 else Concatenate(axis)(*filled)


@public()
def stack(x: Sequence[Any], axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    parts = [as_tensor(part) for part in x]
    if not parts or any(shapes_differ(part.shape, parts[0].shape) for part in parts):
        raise ValueError(f"stack: expected tensors of one shape, got {[p.shape for p in parts]}.")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def _view(op: Op, x: Tensor, shape: Shape) -> Tensor:
    known = refill(x, shape)
    return op(x) if known is None else known


def _with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])
