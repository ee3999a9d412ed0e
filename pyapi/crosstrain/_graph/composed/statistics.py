"""Quantiles, covariances and distances, and the reductions that skip NaN."""

import math
from collections.abc import Callable
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import arithmetic, arrays
from crosstrain._graph.composed.arithmetic import isnan
from crosstrain._graph.composed.arranging import with_axes
from crosstrain._graph.composed.selection import sort, take_along_axis
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.extents import differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.tensor import Tensor

# The weight of the element above a fractional place.
_METHODS: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "linear": lambda place, below: place - below,
    "lower": lambda place, below: place * 0.0,
    "higher": lambda place, below: ops.as_float(place > below),
    "midpoint": lambda place, below: 0.5 * (place > below),
    "nearest": lambda place, below: ops.round_even(place) - below,
}


def _quantiles(x: Any, q: Any, axis: Any, method: str, keepdims: bool, skips_nan: bool) -> Tensor:
    x, q = ops.as_float(x), ops.cast(q, "float32")
    if method not in _METHODS:
        raise ValueError(f"quantile: expected a method among {list(_METHODS)}, got {method!r}.")
    axes = as_axes(axis, x.ndim, "quantile")
    kept = [n for a, n in enumerate(x.shape) if a not in axes]
    moved = ops.moveaxis(x, axes, range(len(kept), x.ndim))
    rows = sort(ops.reshape(moved, (*kept, math.prod(x.shape[a] for a in axes))))
    count = ops.sum(~isnan(rows), -1, keepdims=True)
    shares = refusing(q, ~((q >= 0.0) & (q <= 1.0)), "quantile", "expected q from 0 to 1.")
    place = arrays.ravel(shares) * ops.maximum(count - 1, 0)
    # A rounded q must not move a whole place off its element.
    whole = ops.round_even(place)
    place = ops.where(ops.absolute(place - whole) <= 2e-7 * whole, whole, place)
    place = ops.minimum(ops.where(place >= 0.0, place, 0.0), ops.maximum(count - 1, 0))
    below = ops.floor(place)
    low, high = (take_along_axis(rows, i, -1) for i in (below, arithmetic.ceil(place)))
    weight = _METHODS[method](place, below)
    mixed = ops.where(weight == 1.0, high, low * (1.0 - weight) + high * weight)
    y = ops.cast(ops.where(weight == 0.0, low, mixed), x.dtype)
    if not skips_nan:
        y = ops.where(isnan(rows[..., -1:]), math.nan, y)
    shape = [1 if a in axes else n for a, n in enumerate(x.shape)] if keepdims else kept
    return ops.reshape(ops.moveaxis(y, -1, 0), (*q.shape, *shape))


@public()
def quantile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """The values below which the shares `q` of the elements lie. The axes of `q` come first.

    Between two elements, `method` is "linear", "lower", "higher", "midpoint" or "nearest".
    """
    return _quantiles(x, q, axis, method, keepdims, skips_nan=False)


@public()
def nanquantile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantiles(x, q, axis, method, keepdims, skips_nan=True)


@public()
def percentile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return quantile(x, ops.divide(q, 100), axis, method, keepdims)


@public()
def nanpercentile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`percentile` of the elements that are not NaN."""
    return nanquantile(x, ops.divide(q, 100), axis, method, keepdims)


@public()
def median(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The middle element along the axes, or the mean of the middle two."""
    return quantile(x, 0.5, axis, keepdims=keepdims)


@public()
def nanmedian(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`median` of the elements that are not NaN."""
    return nanquantile(x, 0.5, axis, keepdims=keepdims)


@public()
def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The greatest element along the axes, less the least."""
    return ops.max(x, axis, keepdims) - ops.min(x, axis, keepdims)


def _filled(x: Any, value: float) -> Tensor:
    x = ops.as_tensor(x)
    return ops.where(isnan(x), value, x) if is_float(x.dtype) else x


@public()
def nansum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`sum`, with NaN as 0."""
    return ops.sum(_filled(x, 0.0), axis, keepdims)


@public()
def nanprod(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`prod`, with NaN as 1."""
    return ops.prod(_filled(x, 1.0), axis, keepdims)


@public()
def nancumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumsum`, with NaN as 0."""
    return arrays.cumsum(_filled(x, 0.0), axis, dtype)


@public()
def nancumprod(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumprod`, with NaN as 1."""
    return arrays.cumprod(_filled(x, 1.0), axis, dtype)


@public()
def nanmean(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`mean` of the elements that are not NaN."""
    return nansum(ops.as_float(x), axis, keepdims) / ops.sum(~isnan(x), axis, keepdims)


@public()
def nanvar(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`var` of the elements that are not NaN."""
    squares = ops.where(isnan(x), 0.0, ops.square(x - nanmean(x, axis, keepdims=True)))
    return ops.sum(squares, axis, keepdims) / ops.sum(~isnan(x), axis, keepdims)


@public()
def nanstd(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`std` of the elements that are not NaN."""
    return arithmetic.root(nanvar(x, axis, keepdims))


def _extreme(reduce: Any, x: Any, worst: float, axis: Any, keepdims: bool) -> Tensor:
    y: Tensor = reduce(_filled(x, worst), axis, keepdims)
    is_empty = arithmetic.all(isnan(x), axis, keepdims)
    return ops.where(is_empty, math.nan, y) if is_float(y.dtype) else y


@public()
def nanmax(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`max` of the elements that are not NaN, or NaN if there are none."""
    return _extreme(ops.max, x, -math.inf, axis, keepdims)


@public()
def nanmin(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`min` of the elements that are not NaN, or NaN if there are none."""
    return _extreme(ops.min, x, math.inf, axis, keepdims)


def _first_place(x: Any, best: Tensor, axis: Any, keepdims: bool) -> Tensor:
    is_best = ops.equal(x, best)
    return ops.where(
        arithmetic.any(is_best, axis, keepdims), ops.argmax(is_best, axis, keepdims), -1
    )


@public()
def nanargmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """`argmax` of the elements that are not NaN, or -1 if there are none."""
    return _first_place(x, nanmax(x, axis, keepdims=True), axis, keepdims)


@public()
def nanargmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """`argmin` of the elements that are not NaN, or -1 if there are none."""
    return _first_place(x, nanmin(x, axis, keepdims=True), axis, keepdims)


@public()
def cov(x: Any) -> Tensor:
    """The unbiased covariance matrix of the rows of (variables, observations)."""
    x = ops.as_float(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"cov: expected (variables, observations) or a vector, got {x.shape}.")
    centred = arithmetic.deviations(x, -1)
    return ops.squeeze(centred @ centred.T / (x.shape[-1] - 1))


@public()
def corrcoef(x: Any) -> Tensor:
    """Pearson's correlations between the rows of (variables, observations)."""
    matrix = cov(x)
    if not matrix.ndim:
        return matrix / matrix
    spreads = ops.sqrt(arrays.diagonal(matrix))
    return arithmetic.clip(matrix / spreads[:, None] / spreads, -1.0, 1.0)


@public()
def cdist(x: Any, y: Any) -> Tensor:
    """The Euclidean distances (..., m, n) between the rows of (..., m, d) and of (..., n, d)."""
    a, b = (ops.as_float(with_axes("cdist", each, 2)) for each in (x, y))
    if differ(a.shape[-1], b.shape[-1]):
        raise ValueError(f"cdist: expected rows of one length, got {a.shape} and {b.shape}.")
    return arithmetic.root(ops.sum(ops.square(a[..., None, :] - b[..., None, :, :]), -1))
