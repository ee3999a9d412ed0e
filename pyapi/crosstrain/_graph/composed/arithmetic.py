"""Functions of each element, and statistics along axes."""

import builtins
import math
import numbers
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import DTYPES, is_float
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes, as_integer
from crosstrain._graph.ops.reductions import wide_sum
from crosstrain._graph.tensor import Tensor

EPSILON = 1e-7


@public()
def clip(x: Any, x_min: Any, x_max: Any) -> Tensor:
    """Each element, kept from `x_min` to `x_max`. Either limit may be None."""
    x = ops.as_tensor(x) if x_min is None else ops.maximum(x, x_min)
    return x if x_max is None else ops.minimum(x, x_max)


@public()
def divide_no_nan(x1: Any, x2: Any) -> Tensor:
    """`x1 / x2`, but 0 where x2 is 0."""
    is_zero = ops.equal(x2, 0)
    return ops.where(is_zero, 0.0, ops.divide(x1, ops.where(is_zero, 1.0, x2)))


@public()
def reciprocal(x: Any) -> Tensor:
    """`1 / x` for each element."""
    return ops.divide(1.0, x)


@public()
def rsqrt(x: Any) -> Tensor:
    """`1 / sqrt(x)` for each element."""
    return 1.0 / ops.sqrt(x)


@public()
def ceil(x: Any) -> Tensor:
    """Each element rounded up, as a float."""
    return -ops.floor(-ops.as_float(x))


@public()
def trunc(x: Any) -> Tensor:
    """Each element rounded towards zero."""
    x = ops.as_tensor(x)
    return ops.where(x < 0, ceil(x), ops.floor(x)) if is_float(x.dtype) else x


@public()
def round(x: Any, decimals: int = 0) -> Tensor:
    """Each element to `decimals` places, which may be negative. A tie goes to the even digit."""
    x = ops.as_tensor(x)
    if decimals == 0 or (decimals > 0 and not is_float(x.dtype)):
        return ops.round_even(x)
    digits = as_integer(decimals, "round", "decimals")
    if not is_float(x.dtype):
        return _round_integers(x, 10**-digits)
    factor = 10.0 ** builtins.min(abs(digits), 38)
    scaled = x * factor if digits > 0 else x / factor
    rounded = ops.round_even(scaled) / factor if digits > 0 else ops.round_even(scaled) * factor
    # A large number has no such digits, and scaling it could overflow.
    return ops.where(
        ops.absolute(scaled) < 2.0**24, ops.cast(rounded, x.dtype), ops.stop_gradient(x)
    )


def _round_integers(x: Tensor, unit: int) -> Tensor:
    if unit >= 2**31:
        return x * 0
    quotient, remainder = x // unit, x % unit
    rounds_up = remainder + quotient % 2 > unit // 2  # a tie goes to the even multiple
    return (quotient + rounds_up) * unit


@public()
def exp2(x: Any) -> Tensor:
    """`2 ** x` for each element."""
    return ops.power(2.0, x)


@public()
def logaddexp(x1: Any, x2: Any) -> Tensor:
    """`log(exp(x1) + exp(x2))` for each pair, without overflow."""
    a, b = ops.as_float(x1), ops.as_float(x2)
    high, low = ops.maximum(a, b), ops.where(a < b, a, b)
    return high + ops.log1p(ops.exp(ops.where(isinf(high), -math.inf, low - high)))


@public()
def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))` along the axes, without overflow."""
    x = ops.as_float(x)
    shift = _finite_shift(ops.max(x, axis, keepdims=True))
    total = ops.sum(ops.exp(x - shift), axis, keepdims)
    return ops.log(total) + ops.reshape(shift, total.shape)


def _finite_shift(largest: Tensor) -> Tensor:
    return ops.stop_gradient(ops.where(isfinite(largest), largest, 0.0))


@public()
def tan(x: Any) -> Tensor:
    """The tangent of each element, in radians."""
    return ops.sin(x) / ops.cos(x)


@public()
def sinh(x: Any) -> Tensor:
    """The hyperbolic sine of each element."""
    # By way of the half angle, since exp(x) overflows before the result does.
    half = 0.5 * ops.as_float(x)
    return (0.5 * (ops.expm1(half) - ops.expm1(-half))) * (ops.exp(half) + ops.exp(-half))


@public()
def cosh(x: Any) -> Tensor:
    """The hyperbolic cosine of each element."""
    rising, falling = (ops.exp(half * ops.as_float(x)) for half in (0.5, -0.5))
    return (0.5 * rising) * rising + (0.5 * falling) * falling


@public()
def arctanh(x: Any) -> Tensor:
    """The inverse hyperbolic tangent of each element, or NaN outside -1 to 1."""
    return 0.5 * (ops.log1p(x) - ops.log1p(-ops.as_float(x)))


@public()
def isnan(x: Any) -> Tensor:
    """Whether each element is NaN."""
    return ops.not_equal(x, x)


@public()
def isinf(x: Any) -> Tensor:
    """Whether each element is infinite, of either sign."""
    return ops.absolute(ops.as_float(x)) == math.inf


@public()
def isfinite(x: Any) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return ops.absolute(ops.as_float(x)) < math.inf


@public()
def isclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `|x1 - x2| <= atol + rtol * |x2|`, for each pair."""
    a, b = ops.as_float(x1), ops.as_float(x2)
    close = (a == b) | (isfinite(b) & (ops.absolute(a - b) <= atol + rtol * ops.absolute(b)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@public()
def nan_to_num(
    x: Any, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """x with numbers in place of NaN and the infinities, by default 0 and the extreme floats."""
    x = ops.as_tensor(x)
    if not is_float(x.dtype):
        return x
    largest = float(np.nextafter(*np.array([math.inf, 0], DTYPES[x.dtype].numpy)))
    y = ops.where(x == math.inf, largest if posinf is None else posinf, x)
    y = ops.where(x == -math.inf, -largest if neginf is None else neginf, y)
    return ops.where(isnan(x), nan, y)


@public()
def any(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Whether some element along the axes is true. `axis=None` stands for all the axes."""
    return wide_sum(ops.cast(x, "bool"), axis, keepdims) > 0.0


@public()
def all(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Whether every element along the axes is true. `axis=None` stands for all the axes."""
    return wide_sum(ops.logical_not(x), axis, keepdims) == 0.0


@public()
def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    """How many elements along the axes are not zero."""
    return ops.sum(ops.cast(x, "bool"), axis)


@public("amax", "max")
def max(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
    """The greatest element along the axes, or `initial` if greater. Ties share the gradient."""
    return _extreme(ops.max, ops.maximum, x, axis, keepdims, initial)


@public("amin", "min")
def min(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
    """The least element along the axes, or `initial` if less. Ties share the gradient."""
    return _extreme(ops.min, ops.minimum, x, axis, keepdims, initial)


def _extreme(reduce: Any, better: Any, x: Any, axis: Any, keepdims: bool, initial: Any) -> Tensor:
    x = ops.as_tensor(x)
    if initial is not None and not x.size:
        return ops.full(ops.sum(x, axis, keepdims).shape, initial, x.dtype)
    y: Tensor = reduce(x, axis, keepdims)
    return y if initial is None else better(y, initial)


@public()
def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    """The product of the elements along the axes. `axis=None` stands for all the axes."""
    return ops.prod(x if dtype is None else ops.cast(x, dtype), axis, keepdims)


def deviations(x: Tensor, axis: Any) -> Tensor:
    """x less its mean. Equal values give exact zeros, however their mean would round."""
    axes = as_axes(axis, x.ndim, "var")
    first = x[tuple(slice(1 if a in axes else None) for a in range(x.ndim))]
    distances = x - ops.stop_gradient(first)
    return distances - ops.mean(distances, axes, keepdims=True)


@public()
def var(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The mean squared distance from the mean along the axes, without Bessel's correction."""
    x = ops.as_float(x)
    return ops.cast(_wide_variance(x, axis, keepdims), x.dtype)


def _wide_variance(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    """In float32, since a square can overflow float16 where the mean of the squares does not."""
    return ops.mean(ops.square(deviations(ops.cast(x, "float32"), axis)), axis, keepdims)


@public()
def std(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The square root of `var`."""
    x = ops.as_float(x)
    return ops.cast(root(_wide_variance(x, axis, keepdims)), x.dtype)


def root(total: Tensor, degree: float = 2) -> Tensor:
    """The root that ends a norm. At zero, where the norm has a cone's tip, its slope is 0."""
    if degree < 0:
        return total ** (1 / degree)
    return ops.where(total == 0.0, 0.0, ops.sqrt(total) if degree == 2 else total ** (1 / degree))


@public()
def moments(
    x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along the axes. In float16, the variance stops at 65504."""
    if synchronized:
        raise ValueError("moments: synchronized=True is not supported. Use BatchNormalization's.")
    variance = var(x, axes, keepdims)
    is_narrow = variance.dtype == "float16"
    return ops.mean(x, axes, keepdims), ops.minimum(variance, 65504.0) if is_narrow else variance


@public()
def average(x: Any, axis: Any = None, weights: Any = None) -> Tensor:
    """The mean along the axes. `weights` has the shape of x, or lies along the one axis."""
    if weights is None:
        return ops.mean(x, axis)
    x, weights = ops.as_float(x), ops.as_float(weights)
    if shapes_differ(weights.shape, x.shape):
        axes = as_axes(axis, x.ndim, "average")
        if len(axes) != 1 or weights.shape != (x.shape[axes[0]],):
            raise ValueError(
                f"average: expected weights of shape {x.shape}, or one for each place along the "
                f"axis, got shape {weights.shape}."
            )
        weights = ops.reshape(weights, [-1 if a in axes else 1 for a in range(x.ndim)])
    return ops.sum(x * weights, axis) / ops.sum(weights, axis)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Any norm of vectors, and the Frobenius norm of matrices."""
    x = ops.as_float(x)
    is_vector = len(as_axes(axis, x.ndim, "norm")) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        return root(ops.sum(ops.square(x), axis, keepdims))
    if not is_vector or isinstance(ord, str):
        raise ValueError(
            f"norm: expected a number for the ord of vectors, or 'fro' for matrices, got {ord!r}."
        )
    if math.isinf(ord):
        return (ops.max if ord > 0 else ops.min)(ops.absolute(x), axis, keepdims)
    if ord == 0:
        return ops.sum(ops.as_float(x != 0.0), axis, keepdims)
    return root(ops.sum(ops.absolute(x) ** ord, axis, keepdims), ord)


@public()
def normalize(x: Any, axis: Any = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    """x divided by its norm of that `order` along the axis, or by `epsilon` if that is more."""
    x, least = ops.as_float(x), EPSILON if epsilon is None else epsilon
    if isinstance(order, bool) or not isinstance(order, numbers.Integral) or order < 1:
        raise ValueError(f"normalize: expected a whole order of at least 1, got {order!r}.")
    total = ops.sum(ops.square(x) if order == 2 else ops.absolute(x) ** order, axis, keepdims=True)
    return x / ops.maximum(root(total, order), least)
