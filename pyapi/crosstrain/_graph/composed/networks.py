"""Softmax, normalisation and attention, as functions of tensors."""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON, rsqrt
from crosstrain._graph.composed.arrays import repeat, tri
from crosstrain._graph.composed.einsum import einsum
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.tensor import Tensor


@public()
def softmax(x: Any, axis: Any = -1) -> Tensor:
    """`axis` may be several axes, or None for all."""
    if axis is None or isinstance(axis, list | tuple):
        return ops.exp(ops.log_softmax(x, axis))
    return ops.softmax(x, axis)


def _spread(values: Any, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Values for the places along the axes, in a shape that broadcasts against x."""
    values = ops.as_float(values)
    if values.ndim != len(axes):
        return values
    extents = iter(values.shape)
    return ops.reshape(values, [next(extents) if a in axes else 1 for a in range(x.ndim)])


def _scaled(x: Tensor, axes: tuple[int, ...], scale: Any, offset: Any) -> Tensor:
    x = x if scale is None else x * _spread(scale, x, axes)
    return x if offset is None else x + _spread(offset, x, axes)


@public()
def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Tensor:
    x = ops.as_float(x)
    axes = as_axes(axis, x.ndim, "batch_normalization")
    factor = rsqrt(ops.as_float(variance) + epsilon) * (1.0 if scale is None else scale)
    return _scaled(x - _spread(mean, x, axes), axes, factor, offset)


@public()
def layer_normalization(
    x: Any, gamma: Any = None, beta: Any = None, axis: Any = -1, epsilon: float | None = None
) -> Tensor:
    x = ops.as_float(x)
    axes = as_axes(axis, x.ndim, "layer_normalization")
    last = range(x.ndim - len(axes), x.ndim)
    moved = ops.moveaxis(x, axes, last)
    rows = ops.reshape(moved, (*moved.shape[: last.start], -1))
    rows = ops.layer_norm(rows, EPSILON if epsilon is None else epsilon)
    return _scaled(ops.moveaxis(ops.reshape(rows, moved.shape), last, axes), axes, gamma, beta)


@public()
def rms_normalization(
    x: Any, scale: Any = None, axis: Any = -1, epsilon: float | None = None
) -> Tensor:
    x = ops.as_float(x)
    power = ops.mean(ops.square(x), axis, keepdims=True)
    y = x * rsqrt(power + (EPSILON if epsilon is None else epsilon))
    return y if scale is None else y * scale


@public()
def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: float | None = None,
    is_causal: bool = False,
) -> Tensor:
    """Of (batch, steps, heads, features). Groups of the query's heads may share a key's head."""
    query, key, value = map(ops.as_float, (query, key, value))
    if not query.ndim == key.ndim == value.ndim == 4 or query.shape[2] % key.shape[2]:
        raise ValueError(
            "dot_product_attention: expected shapes (batch, steps, heads, features), "
            f"got {query.shape}, {key.shape} and {value.shape}."
        )
    if (group := query.shape[2] // key.shape[2]) > 1:
        key, value = repeat(key, group, 2), repeat(value, group, 2)
    scale = 1 / math.sqrt(query.shape[3]) if scale is None else scale
    scores = einsum("bthf,bshf->bhts", query * scale, key)
    scores = scores if bias is None else scores + bias
    for allowed in (mask, tri(query.shape[1], key.shape[1]) if is_causal else None):
        scores = scores if allowed is None else ops.where(allowed, scores, -1e30)
    return einsum("bhts,bshf->bthf", ops.softmax(scores), value)
