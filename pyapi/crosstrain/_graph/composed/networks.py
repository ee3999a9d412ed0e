"""Softmax, normalisation and attention, as functions of tensors."""

import math
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON, rsqrt, var
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.ops.flash_attention import attention_with_weights, by_head
from crosstrain._graph.tensor import Tensor

_flash_by_default = True


def enable_flash_attention() -> None:
    """Let attention that is traced from now on use the fused kernel, as it does at first."""
    global _flash_by_default
    _flash_by_default = True


def disable_flash_attention() -> None:
    """Let attention that is traced from now on store its scores, unless it says otherwise."""
    global _flash_by_default
    _flash_by_default = False


def is_flash_attention_enabled() -> bool:
    """What `flash_attention=None` stands for."""
    return _flash_by_default


def uses_flash(flash_attention: bool | None) -> bool:
    return _flash_by_default if flash_attention is None else flash_attention


@public()
def softmax(x: Any, axis: Any = -1) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along `axis`. That may be several axes, or None for all.

    >>> ops.softmax([[0.0, 0.0]]).numpy()
    array([[0.5, 0.5]], dtype=float32)
    """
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
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`, each a vector along `axis`."""
    x = ops.as_float(x)
    axes = as_axes(axis, x.ndim, "batch_normalization")
    factor = rsqrt(ops.as_float(variance) + epsilon) * (1.0 if scale is None else scale)
    return _scaled(x - _spread(mean, x, axes), axes, factor, offset)


@public()
def layer_normalization(
    x: Any,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: float | None = None,
    *,
    rms_scaling: bool = False,
) -> Tensor:
    """x with mean 0 and variance 1 along the axes, times `gamma`, plus `beta`.

    `rms_scaling` leaves out both the centring and `beta`, but still divides by the deviation.
    """
    x, epsilon = ops.as_float(x), EPSILON if epsilon is None else epsilon
    axes = as_axes(axis, x.ndim, "layer_normalization")
    if rms_scaling:
        y = x * rsqrt(var(ops.cast(x, "float32"), axes, keepdims=True) + epsilon)
        return ops.cast(_scaled(y, axes, gamma, None), x.dtype)
    return normalised(x, axes, epsilon, gamma, beta)


def normalised(
    x: Tensor, axes: Sequence[int], epsilon: float, scale: Any, shift: Any, centres: bool = True
) -> Tensor:
    """Layer normalisation or RMSNorm. A scale and a shift that run along the axes are fused in."""
    if not x.size:
        return _scaled(x, tuple(axes), scale, shift)
    last = range(x.ndim - len(axes), x.ndim)
    moved = ops.moveaxis(x, axes, last)
    extents = moved.shape[last.start :]
    given = [None if each is None else ops.cast(each, "float32") for each in (scale, shift)]
    fuses = list(axes) == sorted(axes) and all(a is None or a.shape == extents for a in given)
    fused = [ops.reshape(a, -1) if fuses and a is not None else None for a in given]
    rows = ops.reshape(moved, (*moved.shape[: last.start], math.prod(extents)))
    rows = ops.layer_norm(rows, epsilon, fused[0], fused[1], centres)
    y = ops.moveaxis(ops.reshape(rows, moved.shape), last, axes)
    return y if fuses else _scaled(y, tuple(axes), scale, shift)


@public()
def rms_normalization(
    x: Any, scale: Any = None, axis: Any = -1, epsilon: float | None = None
) -> Tensor:
    """x divided by its root mean square along the axes, times `scale`."""
    x = ops.as_float(x)
    axes, epsilon = (
        sorted(as_axes(axis, x.ndim, "rms_normalization")),
        EPSILON if epsilon is None else epsilon,
    )
    if axes[0] == x.ndim - len(axes):
        return normalised(x, axes, epsilon, scale, None, centres=False)
    y = normalised(x, axes, epsilon, None, None, centres=False)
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
    flash_attention: bool | None = None,
) -> Tensor:
    """`softmax(scale · query keyᵀ + bias) value`, without storing the scores.

    Args:
        query: (batch, queries, heads, size).
        key: (batch, keys, key heads, size). Groups of the query's heads may share a key head.
        value: (batch, keys, key heads, any size).
        bias: added to the scores. It broadcasts to (batch, heads, queries, keys).
        mask: broadcasts alike, and is true where a query may see a key. A query that sees none
            gets the mean of the values.
        scale: by default, 1 / sqrt(size).
        is_causal: whether query i sees only the keys up to i.
        flash_attention: False takes the plain path, which stores the scores. None follows
            `config.enable_flash_attention`.
    """
    options: dict[str, Any] = dict(bias=bias, mask=mask, causal=is_causal, scale=scale)
    if not uses_flash(flash_attention):
        output, _ = attention_with_weights(query, key, value, **options)
    else:
        output = ops.attention(query, key, value, **options)
    if mask is None:
        return output
    sees = sees_a_key(ops.cast(mask, "bool"), output.shape[1], is_causal)
    return ops.where(sees, output, mean_value(ops.cast(value, output.dtype), output.shape[2]))


def sees_a_key(mask: Tensor, queries: int, is_causal: bool) -> Tensor:
    """From a mask over (batch, heads, queries, keys), one over (batch, queries, heads, 1)."""
    mask = ops.reshape(mask, (1,) * (4 - mask.ndim) + mask.shape)
    sees = ops.max(mask, -1, keepdims=True)
    if is_causal:
        sees &= ops.argmax(mask, -1, keepdims=True) <= ops.position((queries, 1))
    return ops.swapaxes(sees, 1, 2)


def mean_value(value: Tensor, heads: int) -> Tensor:
    return ops.swapaxes(by_head(ops.mean(value, 1, keepdims=True), heads), 1, 2)
