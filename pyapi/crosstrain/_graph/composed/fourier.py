"""Fourier transforms, as matrix products. A complex tensor is a pair (real, imaginary)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.composed.windows import padded_along
from crosstrain._graph.extents import are_known, larger, shapes_differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor

Pair = tuple[Tensor, Tensor]
_LONGEST_DIRECT = 64  # of the transforms that are one matrix product


def as_pair(where: str, x: Any, least_axes: int = 1) -> Pair:
    if not isinstance(x, list | tuple) or len(x) != 2:
        raise ValueError(f"{where}: expected a tuple of two tensors, (real, imaginary).")
    real, imaginary = (ops.cast(part, "float32") for part in x)
    if shapes_differ(real.shape, imaginary.shape) or real.ndim < least_axes:
        raise ValueError(
            f"{where}: expected two parts of one shape, with at least {least_axes} axes, got "
            f"{real.shape} and {imaginary.shape}."
        )
    return real, imaginary


def _roots(numerators: Any, denominator: int) -> NDArray[Any]:
    roots = np.exp(-2j * np.pi * (numerators % denominator) / denominator)
    return np.round(roots, 14)  # so that those on the axes are exact


def _times(x: Pair, factors: NDArray[Any], product: Any = ops.multiply) -> Pair:
    (a, b), c, d = x, ops.as_tensor(factors.real), ops.as_tensor(factors.imag)
    return product(a, c) - product(b, d), product(a, d) + product(b, c)


def _each(function: Any, x: Pair, *arguments: Any) -> Pair:
    return function(x[0], *arguments), function(x[1], *arguments)


def _transform(x: Pair) -> Pair:
    *stack, length = x[0].shape
    if not are_known([length]):
        return x  # only its shape counts
    places = np.arange(length)
    if length <= _LONGEST_DIRECT:
        return _times(x, _roots(np.outer(places, places), length), ops.matmul)
    rows = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if rows == 1:
        return _of_prime_length(x, length)
    # Cooley and Tukey's: transform the columns of a matrix, twiddle, and transform its rows.
    columns = _each(ops.swapaxes, _each(ops.reshape, x, (*stack, rows, length // rows)), -1, -2)
    twiddles = _roots(np.outer(places[: length // rows], places[:rows]), length)
    y = _transform(_each(ops.swapaxes, _times(_transform(columns), twiddles), -1, -2))
    return _each(ops.reshape, _each(ops.swapaxes, y, -1, -2), (*stack, length))


def _of_prime_length(x: Pair, length: int) -> Pair:
    """Bluestein's: a convolution with a chirp, by transforms whose length is a power of two."""
    size, chirp = 1 << (2 * length).bit_length(), _roots(np.arange(length) ** 2, 2 * length)
    kernel = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = _transform(_each(padded_along, _times(x, chirp), -1, 0, size - length))
    return _times(_each(fitted, _inverse(_times(spectrum, np.fft.fft(kernel))), length), chirp)


def _inverse(x: Pair) -> Pair:
    imaginary, real = _transform((x[1], x[0]))
    return _each(ops.divide, (real, imaginary), real.shape[-1])


def fitted(x: Tensor, length: int) -> Tensor:
    """With the last axis cut, or padded with zeros."""
    if not are_known([x.shape[-1], length]):
        return Unsized((*x.shape[:-1], length))(x)
    return padded_along(x[..., :length], -1, 0, larger(length - x.shape[-1], 0))


@public()
def fft(x: Any) -> Pair:
    """The discrete Fourier transform along the last axis. Both ways go as (real, imaginary)."""
    return _transform(as_pair("fft", x))


def _over_planes(transform: Any, x: Pair) -> Pair:
    y = transform(_each(ops.swapaxes, transform(x), -1, -2))
    return _each(ops.swapaxes, y, -1, -2)


@public()
def fft2(x: Any) -> Pair:
    """`fft` along the last two axes."""
    return _over_planes(_transform, as_pair("fft2", x, 2))


@public()
def ifft2(x: Any) -> Pair:
    """The inverse of `fft2`."""
    return _over_planes(_inverse, as_pair("ifft2", x, 2))


@public()
def rfft(x: Any, fft_length: int | None = None) -> Pair:
    """The first `fft_length // 2 + 1` terms of the transform of real x, as (real, imaginary).

    The last axis is first cut, or padded with zeros, to `fft_length`.
    """
    x = ops.cast(x, "float32")
    if not x.ndim:
        raise ValueError("rfft: expected at least one axis, got a scalar.")
    x = x if fft_length is None else fitted(x, fft_length)
    return _each(fitted, _transform((x, ops.full(x.shape, 0.0))), x.shape[-1] // 2 + 1)


@public()
def irfft(x: Any, fft_length: int | None = None) -> Tensor:
    """The inverse of `rfft`: `fft_length` real values, by default 2 · (terms - 1)."""
    pair = as_pair("irfft", x)
    length = 2 * (pair[0].shape[-1] - 1) if fft_length is None else fft_length
    if not are_known([length]):
        return fitted(pair[0], length)
    # Each term but the first, and the middle one, also stands for its conjugate.
    places = np.arange(length)
    counts = np.where(2 * places % length == 0, 1.0, 2.0) * (2 * places <= length)
    return _inverse(_each(ops.multiply, _each(fitted, pair, length), counts))[0]
