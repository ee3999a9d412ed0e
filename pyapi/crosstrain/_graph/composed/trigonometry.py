"""The inverse trigonometric and hyperbolic functions, and their relatives."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import divide_no_nan, isinf, isnan
from crosstrain._graph.composed.bits import copysign, signbit
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import broadcast_shapes
from crosstrain._graph.ops.elementwise import common_dtype
from crosstrain._graph.tensor import Tensor


def in_float32(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Gives it operands of one shape in float32, and rounds only its result to their width."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Tensor:
        values = [ops.as_float(x) for x in (*args, *(kwargs[name] for name in sorted(kwargs)))]
        shape = broadcast_shapes(function.__name__, *(x.shape for x in values))
        wide = [ops.broadcast_to(ops.cast(x, "float32"), shape) for x in values]
        named = dict(zip(sorted(kwargs), wide[len(args) :], strict=True))
        y = function(*wide[: len(args)], **named)
        return ops.cast(y, common_dtype(*values)) if is_float(y.dtype) else y

    return wrapper


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """By Horner's rule. The constant comes first."""
    *rest, last = map(float, coefficients)
    return functools.reduce(lambda y, c: y * x + c, reversed(rest), ops.full((), last))


def with_slope(y: Tensor, x: Tensor, slope: Callable[[], Any]) -> Tensor:
    """y, with the exact derivative in place of that of its approximation."""
    return ops.custom_gradient(y, [x], lambda g: [ops.where(g == 0.0, 0.0, g * slope())])


@public()
@in_float32
def arctan2(x1: Any, x2: Any) -> Tensor:
    """The angle of each point (x2, x1), from -π to π."""
    up, across = ops.absolute(x1), ops.absolute(x2)
    ratio = divide_no_nan(ops.minimum(up, across), ops.maximum(up, across))
    ratio = ops.where(isinf(up) & isinf(across), 1.0, ratio)
    # Below tan(π/8), nine terms of the Taylor series reach float32's precision.
    is_steep = ratio > math.tan(math.pi / 8)
    z = ops.where(is_steep, (ratio - 1.0) / (ratio + 1.0), ratio)
    angle = z * polynomial(z * z, [(-1) ** n / (2 * n + 1) for n in range(9)])
    angle = ops.where(is_steep, angle + math.pi / 4, angle)
    angle = ops.where(up > across, math.pi / 2 - angle, angle)
    angle = copysign(ops.where(signbit(x2), math.pi - angle, angle), x1)

    def rule(gradient: Tensor) -> list[Tensor]:
        length = hypot(x1, x2)
        share = divide_no_nan(gradient, length)
        return [share * divide_no_nan(x2, length), -share * divide_no_nan(x1, length)]

    return ops.custom_gradient(ops.where(isnan(x1) | isnan(x2), math.nan, angle), [x1, x2], rule)


@public()
@in_float32
def arctan(x: Any) -> Tensor:
    """The inverse tangent of each element."""
    return with_slope(arctan2(x, 1.0), x, lambda: 1.0 / (1.0 + x * x))


def _cosine_of(sine: Tensor) -> Tensor:
    return ops.sqrt((1.0 - sine) * (1.0 + sine))


@public()
@in_float32
def arcsin(x: Any) -> Tensor:
    """The inverse sine of each element, or NaN outside -1 to 1."""
    return with_slope(arctan2(x, _cosine_of(x)), x, lambda: 1.0 / _cosine_of(x))


@public()
@in_float32
def arccos(x: Any) -> Tensor:
    """The inverse cosine of each element, or NaN outside -1 to 1."""
    return with_slope(arctan2(_cosine_of(x), x), x, lambda: -1.0 / _cosine_of(x))


@public()
@in_float32
def arcsinh(x: Any) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    size = ops.absolute(x)
    near = ops.log1p(size + size * size / (1.0 + ops.sqrt(1.0 + size * size)))
    y = copysign(ops.where(size > 1e6, ops.log(size) + math.log(2), near), x)
    return with_slope(y, x, lambda: 1.0 / hypot(x, 1.0))


@public()
@in_float32
def arccosh(x: Any) -> Tensor:
    """The inverse hyperbolic cosine of each element, or NaN below 1."""
    root = ops.sqrt(x - 1.0) * ops.sqrt(x + 1.0)
    y = ops.where(x > 1e6, ops.log(x) + math.log(2), ops.log1p((x - 1.0) + root))
    return with_slope(y, x, lambda: 1.0 / root)


@public()
@in_float32
def hypot(x1: Any, x2: Any) -> Tensor:
    """`sqrt(x1² + x2²)`, without overflow in the squares."""
    a, b = ops.absolute(x1), ops.absolute(x2)
    high, low = ops.maximum(a, b), ops.where(a < b, a, b)
    length = high * ops.sqrt(1.0 + ops.square(divide_no_nan(low, high)))
    return ops.where(isinf(a) | isinf(b), math.inf, length)


def sin_of_turns(x: Tensor) -> Tensor:
    """sin(πx), which is exactly zero at whole numbers."""
    whole = ops.round_even(x)
    return ops.sin(math.pi * (x - whole)) * (1.0 - 2.0 * (whole % 2.0))


@public()
@in_float32
def sinc(x: Any) -> Tensor:
    """`sin(πx) / (πx)` for each element, and 1 at zero."""
    near = polynomial(ops.square(math.pi * x), [1, -1 / 6, 1 / 120, -1 / 5040])
    return ops.where(ops.absolute(x) < 0.1, near, sin_of_turns(x) / (math.pi * x))


@public()
def deg2rad(x: Any) -> Tensor:
    """Degrees as radians."""
    return ops.as_float(x) * (math.pi / 180)


@public()
def rad2deg(x: Any) -> Tensor:
    """Radians as degrees."""
    return ops.as_float(x) * (180 / math.pi)


@public()
def angle(x: Any) -> Tensor:
    """The argument of each number in the complex plane. Tensors are real, so it is 0 or π."""
    return arctan2(0.0, x)
