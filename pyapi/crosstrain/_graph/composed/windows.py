"""Sliding windows along an axis, as axes of their own, and back."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.extents import divide_up, larger
from crosstrain._graph.ops import Window
from crosstrain._graph.ops.arguments import as_integers
from crosstrain._graph.tensor import Tensor


def per_axis(value: Any, rank: int, what: str, least: int = 1) -> tuple[int, ...]:
    """One whole number for each axis, from one number or from `rank` of them."""
    try:
        numbers = as_integers(value, what, what)
    except TypeError:
        numbers = ()
    if not isinstance(value, list | tuple) and len(numbers) == 1:
        numbers *= rank
    if len(numbers) != rank or min(numbers) < least:
        raise ValueError(
            f"expected {what} to be a whole number >= {least}, or {rank} of them, got {value!r}."
        )
    return numbers


def along(x: Tensor, axis: int, *limits: Any) -> Tensor:
    """A slice of one axis."""
    return x[(slice(None),) * (axis % x.ndim) + (slice(*limits),)]


def padded_along(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    widths = [(before, after) if a == axis % x.ndim else (0, 0) for a in range(x.ndim)]
    return ops.pad_with_zeros(x, widths)


def unfolded(x: Tensor, axis: int, window: Window) -> Tensor:
    """With the axes (window, tap) in place of `axis`. Padding reads as zeros."""
    axis %= x.ndim
    x = padded_along(x, axis, window.padding, _overhang(window))
    if window.stride != window.size or window.dilation != 1:
        return ops.gather(x, _reads(window), axis)
    tiles = along(x, axis, window.output * window.size)
    return ops.reshape(tiles, (*x.shape[:axis], window.output, window.size, *x.shape[axis + 1 :]))


def folded(x: Tensor, axis: int, window: Window) -> Tensor:
    """The transpose of `unfolded`: the taps that overlap are added up."""
    reach = (window.size - 1) * window.dilation + 1
    # Each place gathers from the windows that can reach it, so nothing is scattered.
    places = ops.position((window.input, 1)) + window.padding
    windows = places // window.stride - ops.position((divide_up(reach, window.stride),))
    offsets = places - windows * window.stride
    lands = (windows >= 0) & (windows < window.output) & (offsets < reach)
    lands &= offsets % window.dilation == 0
    reads = ops.where(lands, windows * window.size + offsets // window.dilation, 0)
    flat = ops.reshape(x, (*x.shape[:axis], window.output * window.size, *x.shape[axis + 2 :]))
    lands = ops.expand_dims(lands, range(2, x.ndim - axis))
    return ops.sum(ops.where(lands, ops.gather(flat, reads, axis), False), axis + 1)


def _reads(window: Window) -> Tensor:
    starts = ops.position((window.output, 1)) * window.stride
    return starts + ops.position((window.size,)) * window.dilation


def _overhang(window: Window) -> int:
    end = (window.output - 1) * window.stride + (window.size - 1) * window.dilation + 1
    return larger(end - window.padding - window.input, 0)
