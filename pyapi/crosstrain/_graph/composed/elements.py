"""NumPy's less common functions of each element."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import arithmetic
from crosstrain._graph.composed.arithmetic import isnan
from crosstrain._graph.composed.bits import copysign
from crosstrain._graph.composed.trigonometry import in_float32, with_slope
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor


@public()
def allclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds for all the elements."""
    return arithmetic.all(arithmetic.isclose(x1, x2, rtol, atol, equal_nan))


@public()
@in_float32
def cbrt(x: Any) -> Tensor:
    """The real cube root of each element."""
    size = ops.absolute(x)
    rough = size ** (1 / 3)
    # One of Newton's steps mends the rounding of the exponent.
    root = rough + (size / (rough * rough) - rough) / 3.0
    y = copysign(ops.where(isnan(root), rough, root), x)
    return with_slope(y, x, lambda: ops.absolute(x) ** (-2 / 3) / 3.0)


@public()
def fabs(x: Any) -> Tensor:
    """The size of each element, as a float."""
    return ops.absolute(ops.as_float(x))


@public()
def float_power(x1: Any, x2: Any) -> Tensor:
    """`x1 ** x2`, computed in floats even for integers."""
    return ops.power(ops.as_float(x1), ops.as_float(x2))


@public()
def fmax(x1: Any, x2: Any) -> Tensor:
    """The greater of each pair. A NaN loses to a number."""
    return ops.where(isnan(x1) | ops.less(x1, x2), x2, x1)


@public()
def fmin(x1: Any, x2: Any) -> Tensor:
    """The lesser of each pair. A NaN loses to a number."""
    return ops.where(isnan(x1) | ops.less(x2, x1), x2, x1)


@public()
def fmod(x1: Any, x2: Any) -> Tensor:
    """The remainder of `x1 / x2` with the sign of x1, as in C."""
    size = ops.mod(ops.absolute(x1), ops.absolute(x2))
    return copysign(size, x1) if is_float(size.dtype) else size * ops.sign(x1)


@public()
def heaviside(x1: Any, x2: Any) -> Tensor:
    """0 where x1 is negative, 1 where it is positive, and x2 where it is zero."""
    x = ops.as_float(x1)
    return ops.where(x == 0.0, ops.as_float(x2), ops.maximum(ops.sign(x), 0.0))


@public()
def isneginf(x: Any) -> Tensor:
    """Whether each element is minus infinity."""
    return ops.as_float(x) == -math.inf


@public()
def isposinf(x: Any) -> Tensor:
    """Whether each element is plus infinity."""
    return ops.as_float(x) == math.inf


@public()
def logaddexp2(x1: Any, x2: Any) -> Tensor:
    """`log2(2 ** x1 + 2 ** x2)`, without overflow."""
    a, b = ops.as_float(x1), ops.as_float(x2)
    high, low = ops.maximum(a, b), ops.where(a < b, a, b)
    gap = ops.where(arithmetic.isinf(high), -math.inf, low - high)
    return high + ops.log1p(arithmetic.exp2(gap)) / math.log(2)


@public()
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """For each element, the choice of the first condition that holds, or else `default`."""
    if not len(condlist) or len(condlist) != len(choicelist):
        raise ValueError(
            f"select: expected a choice for each of one or more conditions, got {len(choicelist)} "
            f"for {len(condlist)}."
        )
    pairs = list(zip(condlist, choicelist, strict=True))[::-1]
    return functools.reduce(
        lambda rest, pair: ops.where(pair[0], pair[1], rest), pairs, ops.as_tensor(default)
    )


@public("real", "conj", "conjugate")
def real(x: Any) -> Tensor:
    """Tensors hold real numbers, each of which is its own real part and its own conjugate."""
    return ops.as_tensor(x)


@public()
def imag(x: Any) -> Tensor:
    """The imaginary parts. Tensors hold real numbers, so these are zeros."""
    x = ops.as_tensor(x)
    return ops.full(x.shape, 0, x.dtype)


@public()
def isreal(x: Any) -> Tensor:
    """Whether each imaginary part is zero, which it is in any tensor."""
    return imag(x) == 0
