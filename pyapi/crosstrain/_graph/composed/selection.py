"""Picking, placing and ordering elements by index."""

import math
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_integer
from crosstrain._graph.extents import are_known, shapes_differ, surely
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axis, as_integer, as_shape, broadcast_shapes
from crosstrain._graph.ops.indexing import Sort
from crosstrain._graph.tensor import Constant, Shape, Tensor


def refuse_sparse(where: str, is_asked: Any) -> None:
    if is_asked:
        raise ValueError(f"{where}: sparse and ragged tensors are not supported. Use dense ones.")


def counting(shape: Shape, axis: int) -> Tensor:
    """0, 1, 2, ... along the axis, in a tensor that broadcasts to the shape."""
    axis %= len(shape)
    return ops.position([extent if a == axis else 1 for a, extent in enumerate(shape)])


def _from_either_end(indices: Any, extent: int) -> Tensor:
    whole = ops.cast(ops.as_tensor(indices), "int32")
    if isinstance(whole, Constant) and are_known([extent]):
        return Constant(np.where(whole.array < 0, whole.array + extent, whole.array))
    return ops.where(whole < 0, whole + extent, whole)


@public()
def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    """The slices at `indices`, whose axes take the place of `axis`. Without one, x is flat.

    >>> ops.take(ops.ones((10, 4)), [[1, 2, 3]], axis=0).shape
    (1, 3, 4)
    """
    x = ops.reshape(x, -1) if axis is None else ops.as_tensor(x)
    axis = as_axis(axis or 0, x.ndim, "take")
    return ops.gather(x, _from_either_end(indices, x.shape[axis]), axis)


@public()
def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    """For each place of `indices`, which has the rank of x, that element along the axis."""
    x = ops.reshape(x, -1) if axis is None else ops.as_tensor(x)
    indices, axis = ops.cast(indices, "int32"), as_axis(axis or 0, x.ndim, "take_along_axis")
    if indices.ndim != x.ndim:
        raise ValueError(
            f"take_along_axis: expected indices with the {x.ndim} axes of {x.shape}, "
            f"got shape {indices.shape}."
        )
    others = [(*shape[:axis], 1, *shape[axis + 1 :]) for shape in (x.shape, indices.shape)]
    broadcast_shapes("take_along_axis", *others)
    return x[tuple(indices if a == axis else counting(x.shape, a) for a in range(x.ndim))]


@public()
def one_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    """A new `axis` with a 1 at each class. A class that is out of range gives zeros.

    >>> ops.one_hot([2, 0], 3).numpy()
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)
    """
    refuse_sparse("one_hot", sparse)
    classes = ops.expand_dims(ops.cast(x, "int32"), axis)
    shape = list(classes.shape)
    shape[axis] = as_integer(num_classes, "one_hot", "num_classes")
    return ops.cast(classes == counting(tuple(shape), axis), dtype or "float32")


@public()
def multi_hot(
    inputs: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    """For each sample of (batch, n) or (n,), a 1 at each class that occurs in it."""
    hot = one_hot(inputs, num_classes, axis, dtype, sparse)
    return ops.max(hot, 1 if hot.ndim > 2 else 0)


@public()
def in_top_k(targets: Any, predictions: Any, k: int) -> Tensor:
    """Whether fewer than k classes score higher than the target."""
    scores = ops.as_tensor(predictions)
    is_target = one_hot(targets, scores.shape[-1], dtype="bool")
    lowest = -(2**31) if is_integer(scores.dtype) else -math.inf
    own = ops.max(ops.where(is_target, scores, lowest), -1, keepdims=True)
    return (ops.sum(scores > own, -1) < k) & (own[..., 0] > lowest)


@public()
def argsort(x: Any, axis: int | None = -1) -> Tensor:
    """The indices that sort along the axis. It is stable, with NaN last."""
    x = ops.as_tensor(x)
    x = ops.reshape(x, -1) if axis is None or not x.ndim else x
    axis = as_axis(axis or 0, x.ndim, "argsort")
    order = _sorted(ops.moveaxis(x, axis, -1), x.shape[axis], descending=False)
    return ops.moveaxis(order, -1, axis)


def _sorted(x: Tensor, count: int, descending: bool) -> Tensor:
    return Sort(count, descending)(x) if x.size else ops.full((*x.shape[:-1], count), 0, "int32")


@public()
def sort(x: Any, axis: int | None = -1) -> Tensor:
    """The elements in ascending order along the axis, with NaN last."""
    return take_along_axis(x, argsort(x, axis), axis)


@public()
def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    """The k largest along the last axis, and their indices. Always sorted, and stable."""
    x = ops.as_tensor(x)
    k = as_integer(k, "top_k", "k")
    if not x.ndim or surely(lambda: not 1 <= k <= x.shape[-1]):
        raise ValueError(f"top_k: expected k from 1 to the last extent of {x.shape}, got {k}.")
    indices = _sorted(x, k, descending=True)
    return take_along_axis(x, indices, -1), indices


@public()
def segment_sum(
    data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """For each segment, the sum of the rows with its id. Ids out of range are left out.

    Inside a step, `num_segments` is needed. The ids need not be `sorted`.
    """
    data, ids = ops.as_tensor(data), ops.cast(segment_ids, "int32")
    count = segment_count(data, ids, num_segments)
    rows = ops.where((ids >= 0) & (ids < count), ids, count)
    return ops.cast(ops.scatter_add(data, rows, count + 1)[:count], data.dtype)


def segment_count(data: Tensor, ids: Tensor, given: int | None) -> int:
    if shapes_differ(data.shape[: ids.ndim], ids.shape):
        raise ValueError(f"expected a segment id for each row of {data.shape}, got {ids.shape}.")
    if given is None and ids._history is None:
        raise TypeError("expected num_segments, since the ids are not known while tracing.")
    return int(ops.max(ids)) + 1 if given is None else given


@public()
def scatter(indices: Any, values: Any, shape: Any) -> Tensor:
    """Zeros, with the values added at the places that the last axis of `indices` gives."""
    indices, values = ops.cast(indices, "int32"), ops.as_tensor(values)
    shape, depth = as_shape(shape, "scatter"), indices.shape[-1]
    rows = ops.position(shape[:depth])[tuple(indices[..., axis] for axis in range(depth))]
    table = ops.scatter_add(values, rows, math.prod(shape[:depth]))
    return ops.cast(ops.reshape(table, shape), values.dtype)
