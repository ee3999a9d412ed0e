"""Special functions. Their polynomials are fitted to float64 values when first used."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import isinf, isnan
from crosstrain._graph.composed.bits import copysign
from crosstrain._graph.composed.trigonometry import in_float32, polynomial, sin_of_turns, with_slope
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_GAMMA_TERMS = 256  # enough for shapes up to about 2,000, beyond which float32 has few digits left


@functools.cache
def _coefficients(function: Callable[[float], float], low: float, high: float) -> list[float]:
    """Of the polynomial over -1 to 1 that meets the function at Chebyshev's points."""
    mapped = np.vectorize(lambda u: function((low + high + u * (high - low)) / 2))
    chebyshev = np.polynomial.chebyshev
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(mapped, 13)))


def _fitted(function: Callable[[float], float], low: float, high: float, x: Tensor) -> Tensor:
    u = (x - (low + high) / 2) * (2 / (high - low))
    return polynomial(u, _coefficients(function, low, high))


def _scaled_erfc(t: float) -> float:
    x = 2 / t - 2
    return math.erfc(x) * math.exp(x * x) / t


@public()
@in_float32
def erfc(x: Any) -> Tensor:
    """`1 - erf(x)`, with its digits kept where that is small."""
    size = ops.minimum(ops.absolute(x), 11.0)  # where it underflows
    t = 2.0 / (2.0 + size)
    # The square of the leading bits is exact, so the exponential does not magnify a rounding.
    lead = ops.floor(size * 128.0) / 128.0
    decay = ops.exp(-lead * lead) * ops.exp((lead - size) * (lead + size))
    tail = decay * t * _fitted(_scaled_erfc, 2 / 13, 1.0, t)
    y = ops.where(x < 0.5, 1.0 - ops.erf(x), tail)
    return with_slope(y, x, lambda: -_ERF_SLOPE * ops.exp(-x * x))


@public()
@in_float32
def erfinv(x: Any) -> Tensor:
    """The inverse of `erf`. It is infinite at -1 and 1, and NaN beyond."""
    size = ops.absolute(x)
    # Winitzki's approximation is within 0.2%, and each of Halley's steps triples the digits.
    log = ops.log1p(-size) + ops.log1p(size)
    middle = 2 / (math.pi * 0.147) + 0.5 * log
    y = ops.sqrt(ops.sqrt(middle * middle - log / 0.147) - middle)
    y = ops.where(size < 0.1, size / _ERF_SLOPE, y)
    for _ in range(2):
        error = ops.where(size < 0.5, ops.erf(y) - size, (1.0 - size) - erfc(y))
        y = y - error / (_ERF_SLOPE * ops.exp(-y * y) + y * error)
    y = copysign(ops.where(size == 1.0, math.inf, y), x)
    result: Tensor = with_slope(y, x, lambda: ops.exp(result * result) / _ERF_SLOPE)
    return result


def _lgamma_without_roots(x: float) -> float:
    return math.lgamma(x) / ((x - 1) * (x - 2))


@public()
@in_float32
def lgamma(x: Any) -> Tensor:
    """The logarithm of the size of the gamma function of each element."""
    size = ops.where(x < 0.0, -x, x)
    z = ops.where(size < 1.0, size + 1.0, size)
    near = (z - 1.0) * (z - 2.0) * _fitted(_lgamma_without_roots, 1.0, 4.0, ops.minimum(z, 4.0))
    series = polynomial(1.0 / (z * z), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680]) / z
    stirling = (z - 0.5) * (ops.log(z) - 1.0) + (0.5 * math.log(2 * math.pi) - 0.5) + series
    y = ops.where(z < 4.0, near, stirling) - ops.where(size < 1.0, ops.log(size), 0.0)
    reflected = math.log(math.pi) - ops.log(size) - ops.log(ops.absolute(sin_of_turns(x))) - y
    return ops.where(isinf(x), math.inf, ops.where(x < 0.0, reflected, y))


@public()
@in_float32
def gammainc(x1: Any, x2: Any) -> Tensor:
    """The regularised lower incomplete gamma function, P(x1, x2)."""
    a, is_low = x1, x2 < x1 + 1.0
    low, high = ops.where(is_low, x2, a), ops.where(is_low, a + 1.0, ops.minimum(x2, 1e30))

    # A series for P below the mean, and a continued fraction for 1 - P above it, both from the end.
    def step(state: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (series, fraction), (n,) = state, slices
        return [
            1.0 + series * low / (a + n),
            n * (a - n) / (high + 2.0 * n + 1.0 - a + fraction),
        ], []

    firsts = [ops.full(a.shape, 1.0), ops.full(a.shape, 0.0)]
    (series, fraction), _ = ops.scan(step, firsts, [np.arange(_GAMMA_TERMS, 0.0, -1)])
    density = ops.exp(a * ops.log(x2) - x2 - lgamma(a + 1.0))
    y = ops.where(is_low, density * series, 1.0 - density * a / (high + 1.0 - a + fraction))
    y = ops.where(x2 == math.inf, 1.0, y)
    return ops.where((a < 0.0) | (x2 < 0.0) | isnan(a), math.nan, y)


def _scaled_i0(inverse: float) -> float:
    return float(np.i0(1 / inverse)) * math.exp(-1 / inverse) / math.sqrt(inverse)


@public()
@in_float32
def i0(x: Any) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    size = ops.absolute(x)
    terms = [16.0**n / math.factorial(n) ** 2 for n in range(16)]
    near = polynomial(ops.square(ops.minimum(size, 8.0) / 8.0), terms)
    far = ops.minimum(ops.maximum(size, 8.0), 100.0)
    half = ops.exp(0.5 * far)
    return ops.where(
        size < 8.0,
        near,
        half * _fitted(_scaled_i0, 1 / 100, 1 / 8, 1.0 / far) / ops.sqrt(far) * half,
    )
