"""NumPy's shorthands for making, joining, splitting and turning arrays."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import arrays
from crosstrain._graph.composed.windows import along
from crosstrain._graph.extents import differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes, as_axis, as_integer
from crosstrain._graph.tensor import Tensor

public("empty")(arrays.zeros)
public("empty_like")(arrays.zeros_like)


def with_axes(where: str, x: Any, least: int) -> Tensor:
    x = ops.as_tensor(x)
    if x.ndim < least:
        raise ValueError(f"{where}: expected at least {least} axes, got shape {x.shape}.")
    return x


@public()
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the powers `linspace(start, stop, num)`."""
    powers = ops.power(ops.as_float(base), arrays.spaced(start, stop, num, endpoint, None, axis))
    return ops.cast(powers, dtype or "float32")


@public()
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    """`num` numbers from `start` to `stop`, each the same multiple of the one before."""
    first, last = ops.as_float(start), ops.as_float(stop)
    shares = np.linspace(0, 1, num, endpoint).reshape(-1, *[1] * max(first.ndim, last.ndim))
    values = ops.where(shares == 1, last, first * (last / first) ** ops.as_float(shares))
    return ops.moveaxis(ops.cast(values, dtype or "float32"), 0, axis)


@public()
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are the first N powers of the vector x, the highest first."""
    x = ops.as_tensor(x)
    if x.ndim != 1:
        raise ValueError(f"vander: expected a vector, got shape {x.shape}.")
    powers = ops.position((x.shape[0] if N is None else N,))
    return ops.power(x[:, None], powers if increasing else powers[::-1])


@public()
def diagflat(x: Any, k: int = 0) -> Tensor:
    """A square matrix with all the elements of x along its diagonal k."""
    return arrays.diag(arrays.ravel(x), k)


@public()
def fliplr(x: Any) -> Tensor:
    """Reverses axis 1."""
    return arrays.flip(with_axes("fliplr", x, 2), 1)


@public()
def flipud(x: Any) -> Tensor:
    """Reverses axis 0."""
    return arrays.flip(with_axes("flipud", x, 1), 0)


@public()
def rot90(array: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    """Turns by k quarters, from the first of the two `axes` towards the second."""
    x = with_axes("rot90", array, 2)
    plane, turns = as_axes(axes, x.ndim, "rot90"), as_integer(k, "rot90", "k") % 4
    if len(plane) != 2:
        raise ValueError(f"rot90: expected two axes, got {axes}.")
    flipped = arrays.flip(x, [(), plane[1:], plane, plane[:1]][turns])
    return ops.swapaxes(flipped, *plane) if turns % 2 else flipped


@public()
def array_split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """`split`, where the number of parts need not divide the extent. Longer parts come first."""
    if np.ndim(indices_or_sections):
        return arrays.split(x, indices_or_sections, axis)
    x, count = ops.as_tensor(x), as_integer(indices_or_sections, "array_split", "the sections")
    if count < 1:
        raise ValueError(f"array_split: expected at least one section, got {count}.")
    extent = x.shape[as_axis(axis, x.ndim, "array_split")]
    sizes = [(extent + count - 1 - index) // count for index in range(count - 1)]
    return ops.split_sizes(x, [*sizes, extent - sum(sizes)], axis)


@public()
def vsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 0."""
    return arrays.split(with_axes("vsplit", x, 2), indices_or_sections, 0)


@public()
def hsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 1, or along a vector."""
    x = with_axes("hsplit", x, 1)
    return arrays.split(x, indices_or_sections, int(x.ndim > 1))


@public()
def dsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 2."""
    return arrays.split(with_axes("dsplit", x, 3), indices_or_sections, 2)


@public()
def column_stack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 1. A vector counts as a column."""
    parts = map(ops.as_tensor, xs)
    return ops.concatenate([x if x.ndim > 1 else ops.reshape(x, (-1, 1)) for x in parts], 1)


@public()
def dstack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 2. A matrix counts as (rows, columns, 1), and a vector as (1, n, 1)."""
    parts = [x if x.ndim > 1 else ops.reshape(x, (1, -1)) for x in map(ops.as_tensor, xs)]
    return ops.concatenate([x if x.ndim > 2 else x[..., None] for x in parts], 2)


@public()
def kron(x1: Any, x2: Any) -> Tensor:
    """The Kronecker product: a block of x2 for each element of x1, scaled by that element."""
    a, b = ops.as_tensor(x1), ops.as_tensor(x2)
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (rank - x.ndim) + x.shape for x in (a, b)), strict=True))
    a = ops.reshape(a, [n for first, _ in pairs for n in (first, 1)])
    b = ops.reshape(b, [n for _, second in pairs for n in (1, second)])
    return ops.reshape(a * b, [first * second for first, second in pairs])


@public()
def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """The cross products of vectors of 3 elements, or of 2, whose third counts as zero.

    The vectors lie along `axisa` and `axisb`, and the results along `axisc`. `axis` sets all three.
    """
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    vectors = ops.moveaxis(x1, axisa, -1), ops.moveaxis(x2, axisb, -1)
    if any(x.shape[-1] not in (2, 3) for x in vectors):
        raise ValueError(
            f"cross: expected vectors of 2 or 3, got {[x.shape[-1] for x in vectors]}."
        )
    a, b = ([x[..., i] if i < x.shape[-1] else 0 for i in range(3)] for x in vectors)
    parts = [ops.subtract(a[i - 2] * b[i - 1], a[i - 1] * b[i - 2]) for i in range(3)]
    return parts[2] if all(x.shape[-1] == 2 for x in vectors) else ops.stack(parts, axisc)


@public()
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """The integral of y along the axis by the trapezium rule, at the points x or `dx` apart."""
    y = ops.as_float(y)
    axis = as_axis(axis, y.ndim, "trapezoid")
    if x is not None and (x := ops.as_float(x)).ndim == 1:
        dx = ops.reshape(arrays.diff(x), [-1] + [1] * (y.ndim - 1 - axis))
    elif x is not None:
        dx = arrays.diff(x, axis=axis - y.ndim)
    return ops.sum((along(y, axis, 1, None) + along(y, axis, -1)) * dx, axis) * 0.5


@public()
def rearrange(tensor: Any, pattern: str, **axes_lengths: int) -> Tensor:
    """Reorders, splits and merges axes by name, as einops does. Keywords give extents.

    >>> ops.rearrange(ops.ones((2, 6, 4)), "b (h p) c -> b h (p c)", p=3).shape
    (2, 2, 12)
    """
    x, sides = ops.as_tensor(tensor), pattern.split("->")
    term = r"\([^()]*\)|[^\s()]+"
    if len(sides) != 2 or any(re.sub(term, "", side).strip() for side in sides):
        raise ValueError(f"rearrange: expected a pattern like 'b h w -> b (h w)', got {pattern!r}.")
    elided = " ".join(f".{n}" for n in range(x.ndim - len(re.findall(term, sides[0])) + 1))
    old, new = (
        [[name for name in group.strip("()").split() if name != "1"] for group in groups]
        for groups in (re.findall(term, side.replace("...", elided)) for side in sides)
    )
    names, order = ([name for group in side for name in group] for side in (old, new))
    if len(old) != x.ndim or sorted(set(names)) != sorted(order) or len(names) != len(order):
        raise ValueError(
            f"rearrange: expected each axis of {x.shape} once on each side, got {pattern!r}."
        )
    if unused := sorted(set(axes_lengths) - set(names)):
        raise ValueError(f"rearrange: expected extents for names in {pattern!r}, got {unused}.")
    extents = dict(axes_lengths)
    for group, extent in zip(old, x.shape, strict=True):
        missing = [name for name in group if name not in extents]
        known = math.prod(extents.get(name, 1) for name in group)
        if len(missing) > 1 or differ(known * (extent // known if missing else 1), extent):
            raise ValueError(f"rearrange: expected extents for {group} whose product is {extent}.")
        extents |= dict.fromkeys(missing, extent // known)
    y = ops.transpose(ops.reshape(x, [extents[n] for n in names]), [names.index(n) for n in order])
    return ops.reshape(y, [math.prod(extents[name] for name in group) for group in new])
