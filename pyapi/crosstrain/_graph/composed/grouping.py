"""Searching, counting, and reducing by group."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import arrays
from crosstrain._graph.composed.arithmetic import isnan
from crosstrain._graph.composed.selection import (
    argsort,
    refuse_sparse,
    segment_count,
    segment_sum,
    sort,
)
from crosstrain._graph.composed.through_numpy import through_numpy
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.extents import are_known
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axis, as_integer, as_shape
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.tensor import Tensor


@public()
def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Tensor:
    """Where each value would go in an ascending vector: "left" or "right" of those equal to it."""
    table, values = ops.as_tensor(sorted_sequence), ops.as_tensor(values)
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            f"searchsorted: expected a vector and the side 'left' or 'right', got {table.shape} "
            f"and {side!r}."
        )
    count, place = table.shape[0], ops.full(values.shape, 0, "int32")
    for bit in reversed(range(count.bit_length() if are_known([count]) else 1)):
        tried = place + (1 << bit)
        pivot = ops.gather(table, ops.minimum(tried, count) - 1)
        # NaN sorts last.
        passes = (pivot <= values) | isnan(values)
        if side == "left":
            passes = (pivot < values) | (isnan(values) & ~isnan(pivot))
        place = ops.where(passes & (tried <= count), tried, place)
    return place


@public()
def digitize(x: Any, bins: Any) -> Tensor:
    """The index of each element's bin. `bins` holds the edges, which ascend or descend."""
    edges = ops.as_tensor(bins)
    if edges.ndim != 1:
        raise ValueError(f"digitize: expected a vector of edges, got shape {edges.shape}.")
    if not edges.size:
        return searchsorted(edges, x)
    descends = edges[0] > edges[-1]
    places = searchsorted(ops.where(descends, edges[::-1], edges), x, "right")
    return ops.where(descends, edges.shape[0] - places, places)


@public()
def isin(x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each element of x1 is among those of x2. `assume_unique` cannot speed it up."""
    x, table = ops.as_tensor(x1), sort(x2, None)
    if not table.size:
        return ops.full(x.shape, invert, "bool")
    found = ops.gather(table, ops.minimum(searchsorted(table, x), table.size - 1)) == x
    return ~found if invert else found


@public()
def argpartition(x: Any, kth: int, axis: int | None = -1) -> Tensor:
    """Indices that put the kth least element in its place, with none greater before it.

    They sort the whole axis, which is one such order.
    """
    if np.ndim(kth):
        raise ValueError(f"argpartition: expected one whole number for kth, got {kth!r}.")
    return argsort(x, axis)


@public()
def nonzero(x: Any) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero. x must be known now."""
    return tuple(map(ops.as_tensor, np.nonzero(np.asarray(x))))


@public()
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    """For each axis of `shape`, the coordinates of these row-major positions."""
    flat, extents = ops.cast(indices, "int32"), as_shape(shape, "unravel_index")
    size = math.prod(extents)
    is_outside = (flat < 0) | (flat >= size)
    flat = refusing(flat, is_outside, "unravel_index", f"expected indices below {size}.")
    return tuple(flat // math.prod(extents[a + 1 :]) % n for a, n in enumerate(extents))


@public()
def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """The distinct elements, or slices along `axis`, always sorted. NumPy finds them on the host.

    Inside a step it needs `size`, to which the results are cut, or padded with `fill_value`.
    """
    x = ops.as_tensor(x)
    axis = None if axis is None else as_axis(axis, x.ndim, "unique")

    def found(array: Any) -> list[Any]:
        _, first, inverse, counts = np.unique(array, True, True, True, axis, equal_nan=False)
        widths = 0, max((size or 0) - len(first), 0)
        first = np.pad(first[:size], widths, constant_values=first[0] if len(first) else 0)
        counts = np.pad(counts[:size], widths)
        return [first, inverse.reshape(x.shape if axis is None else -1), counts]

    if size is None:
        first, inverse, counts = map(ops.as_tensor, found(x.numpy()))
    else:
        shapes = (size,), x.shape if axis is None else (x.shape[axis],), (size,)
        specs = [(shape, "int32") for shape in shapes]
        first, inverse, counts = through_numpy(("unique", axis), found, [x], specs)
    values = ops.gather(arrays.ravel(x) if axis is None else x, first, axis or 0)
    is_real = ops.expand_dims(counts > 0, range(1, values.ndim - (axis or 0)))
    values = ops.where(is_real, values, ops.cast(0 if fill_value is None else fill_value, x.dtype))
    extras = (first, return_index), (inverse, return_inverse), (counts, return_counts)
    wanted = [extra for extra, is_wanted in extras if is_wanted]
    return (values, *wanted) if wanted else values


@public()
def bincount(x: Any, weights: Any = None, minlength: int = 0, sparse: bool = False) -> Tensor:
    """How often each whole number occurs along the last axis, or the sum of its `weights`.

    Inside a step the values are not known, so there are `minlength` bins, and all must fit.
    """
    refuse_sparse("bincount", sparse)
    x = ops.cast(x, "int32")
    if x.ndim not in (1, 2):
        raise ValueError(f"bincount: expected one axis or two, got shape {x.shape}.")
    count = minlength
    if x.size and (x._history is not None or not minlength):
        count = max(int(ops.max(x)) + 1, minlength)
    x = refusing(x, (x < 0) | (x >= count), "bincount", f"expected values from 0 to {count - 1}.")
    return counted(x, ops.as_tensor(1 if weights is None else weights), count)


def counted(x: Tensor, weights: Tensor, count: int) -> Tensor:
    """(..., count) sums of the weights, by x along its last axis. Others are left out."""
    rows = math.prod(x.shape[:-1])
    places = ops.position((*x.shape[:-1], 1)) * count + x
    places = ops.where((x >= 0) & (x < count), places, -1)
    sums = segment_sum(ops.broadcast_to(weights, x.shape), places, rows * count)
    return ops.reshape(sums, (*x.shape[:-1], count))


@public()
def histogram(x: Any, bins: int = 10, range: Any = None) -> tuple[Tensor, Tensor]:
    """The counts in `bins` equal bins over `range`, by default that of x, and the bins' edges."""
    x, count = arrays.ravel(ops.cast(x, "float32")), as_integer(bins, "histogram", "bins")
    if count < 1 or (range is not None and (len(range) != 2 or range[0] > range[1])):
        raise ValueError(
            f"histogram: expected at least one bin and a range (low, high), got {bins} and {range}."
        )
    if range is None:
        range = (ops.min(x), ops.max(x)) if x.size else (0, 1)
    low, high = map(ops.as_float, range)
    margin = ops.where(low == high, 0.5, 0.0)
    edges = arrays.spaced(low - margin, high + margin, count + 1)
    places = ops.where(x == edges[-1], count, searchsorted(edges, x, "right")) - 1
    return counted(places, ops.as_tensor(1), count), edges


def _by_segment(
    combine: Callable[[Any, Any], Tensor], empty: float, data: Any, segment_ids: Any, count: Any
) -> Tensor:
    """Sorted, a segment's rows lie together. Each round doubles how many a row has taken in."""
    x, ids = ops.as_tensor(data), ops.cast(segment_ids, "int32")
    count = segment_count(x, ids, count)
    if not is_float(x.dtype):
        x, empty = ops.cast(x, "int32"), int(min(max(empty, -(2**31)), 2**31 - 1))
    x, ids = ops.reshape(x, (ids.size, *x.shape[ids.ndim :])), arrays.ravel(ids)
    if not ids.size or not are_known([ids.size]):
        return ops.full((count, *x.shape[1:]), empty, x.dtype)
    order, others, reach = argsort(ids), range(1, x.ndim), 1
    x, ids = ops.gather(x, order), ops.gather(ids, order)
    while reach < ids.size:
        is_same = ops.expand_dims(ids[reach:] == ids[:-reach], others)
        later = ops.where(is_same, combine(x[:-reach], x[reach:]), x[reach:])
        x, reach = ops.concatenate([x[:reach], later]), reach * 2
    segments = ops.position((count,))
    last = ops.maximum(searchsorted(ids, segments, "right") - 1, 0)
    occurs = ops.expand_dims(ops.gather(ids, last) == segments, others)
    return ops.where(occurs, ops.gather(x, last), empty)


@public()
def segment_max(
    data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """Like `segment_sum`, with the greatest of the rows. An empty segment has the lowest value."""
    return _by_segment(ops.maximum, -math.inf, data, segment_ids, num_segments)


@public()
def segment_min(
    data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """Like `segment_sum`, with the least of the rows. An empty segment has the highest value."""
    return _by_segment(ops.minimum, math.inf, data, segment_ids, num_segments)


@public()
def segment_prod(
    data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """Like `segment_sum`, with the product of the rows. An empty segment has 1."""
    return _by_segment(ops.multiply, 1.0, data, segment_ids, num_segments)


_REDUCTIONS = {
    "add": (segment_sum, ops.add),
    "max": (segment_max, ops.maximum),
    "min": (segment_min, ops.minimum),
    "mul": (segment_prod, ops.multiply),
}


@public()
def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Tensor:
    """`inputs` with `updates` at the places that the last axis of `indices` gives.

    A place that is named several times gets the last of its updates. With the `reduction` "add",
    "max", "min" or "mul", they are all combined with its old value.
    """
    if reduction is not None and reduction not in _REDUCTIONS:
        raise ValueError(
            f"scatter_update: expected a reduction among {list(_REDUCTIONS)}, got {reduction!r}."
        )
    x, indices = ops.as_tensor(inputs), ops.cast(indices, "int32")
    depth = indices.shape[-1]
    rows = ops.position(x.shape[:depth])[tuple(indices[..., a] for a in range(depth))]
    values = ops.broadcast_to(ops.cast(updates, x.dtype), indices.shape[:-1] + x.shape[depth:])
    if not values.size:
        return x
    rows, values = arrays.ravel(rows), ops.reshape(values, (-1, *x.shape[depth:]))
    count = math.prod(x.shape[:depth])
    if reduction is not None:
        reduce, combine = _REDUCTIONS[reduction]
        return ops.cast(combine(x, ops.reshape(reduce(values, rows, count), x.shape)), x.dtype)
    # Sorted, the updates of one place lie together. All but the last go to a spare row.
    order = argsort(rows)
    rows, values = rows[order], values[order]
    is_last = ops.concatenate([rows[1:] != rows[:-1], [True]])
    numbers = ops.scatter_add(
        ops.position(rows.shape) + 1, ops.where(is_last, rows, count), count + 1
    )
    numbers = ops.reshape(numbers[:count], x.shape[:depth])
    is_named = ops.expand_dims(numbers > 0, range(depth, x.ndim))
    return ops.where(is_named, ops.gather(values, ops.maximum(numbers - 1, 0)), x)
