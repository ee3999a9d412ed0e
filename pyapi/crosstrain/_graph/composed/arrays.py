"""Making, rearranging and cutting arrays, as NumPy does."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.composed.selection import counting, refuse_sparse
from crosstrain._graph.composed.windows import along
from crosstrain._graph.dtypes import is_float, is_integer, standard_array, standard_dtype
from crosstrain._graph.extents import (
    Unknown,
    are_known,
    divide_up,
    larger,
    slice_length,
    smaller,
    surely,
)
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes, as_axis, as_integer, as_integers, as_shape
from crosstrain._graph.ops.indexing import Scatter
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Snapshot, Tensor


@public("array", "convert_to_tensor")
def convert_to_tensor(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Tensor:
    """An array, a number, a nested list or a variable's value, as a tensor of the dtype."""
    refuse_sparse("convert_to_tensor", sparse or ragged)
    if dtype is not None and isinstance(x, int | float | np.ndarray):
        x = standard_array(x, "convert_to_tensor", standard_dtype(dtype))
    tensor = ops.as_tensor(x, may_round=dtype is not None and not is_integer(standard_dtype(dtype)))
    return tensor if dtype is None else ops.cast(tensor, dtype)


@public()
def copy(x: Any) -> Tensor:
    """x as it is now. A variable's later changes do not reach the copy."""
    tensor = ops.as_tensor(x)
    # Inside a graph.function, a tensor made from a variable stands for the variable.
    return tensor.settled() if isinstance(tensor, Snapshot) else tensor


@public()
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """A tensor of `shape`, with `fill_value` throughout. It is float32 by default."""
    return ops.broadcast_to(convert_to_tensor(fill_value, dtype or "float32"), shape)


@public()
def zeros(shape: Any, dtype: Any = None) -> Tensor:
    """A tensor of `shape` full of zeros. It is float32 by default."""
    return full(shape, 0, dtype)


@public()
def ones(shape: Any, dtype: Any = None) -> Tensor:
    """A tensor of `shape` full of ones. It is float32 by default."""
    return full(shape, 1, dtype)


@public()
def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """`fill_value` throughout, in the shape of x and by default in its dtype."""
    x = ops.as_tensor(x)
    return full(x.shape, fill_value, dtype or x.dtype)


@public()
def zeros_like(x: Any, dtype: Any = None) -> Tensor:
    """Zeros in the shape of x, and by default in its dtype."""
    return full_like(x, 0, dtype)


@public()
def ones_like(x: Any, dtype: Any = None) -> Tensor:
    """Ones in the shape of x, and by default in its dtype."""
    return full_like(x, 1, dtype)


@public()
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    """The numbers from `start` up to, but without, `stop`. One argument alone is the stop.

    The limits set the shape, so they must be known while tracing.

    >>> ops.arange(2, 8, 2).numpy()
    array([2, 4, 6], dtype=int32)
    """
    first, last = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    if not are_known([first, last, step]):
        count = divide_up(last - first, step) if isinstance(step, int) and step > 0 else Unknown()
        return convert_to_tensor(ops.position([count]) * step + first, dtype)
    limits = [np.asarray(x).item() for x in (first, last, step)]
    return convert_to_tensor(np.arange(*limits), dtype)


@public()
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """`num` evenly spaced values along a new `axis`; with `retstep`, also their spacing."""
    values, gaps = spaced(start, stop, num, endpoint, dtype, axis), num - bool(endpoint)
    return (values, ops.subtract(stop, start) / (gaps or math.nan)) if retstep else values


def spaced(
    start: Any, stop: Any, num: int, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    start, stop = ops.as_float(start), ops.as_float(stop)
    shape = -1, *[1] * max(start.ndim, stop.ndim)
    shares = np.linspace(0, 1, num, endpoint).reshape(shape)
    dtype = standard_dtype(dtype or "float32")
    if not is_integer(dtype):
        return ops.moveaxis(ops.cast(start * (1 - shares) + stop * shares, dtype), 0, axis)
    # Dividing last keeps a whole point whole. A rounded share could leave it just below.
    distances = (stop - start) * np.arange(num).reshape(shape) / max(num - bool(endpoint), 1)
    return ops.moveaxis(ops.cast(ops.floor(start + distances), dtype), 0, axis)


def _diagonal_numbers(rows: int, columns: int | None) -> Tensor:
    """0 on the main diagonal, 1 on the one above it, and so on."""
    return ops.position((1, rows if columns is None else columns)) - ops.position((rows, 1))


@public()
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    """An (N, M) matrix with ones along the diagonal k, which is above the main one if positive."""
    return ops.cast(_diagonal_numbers(N, M) == k, dtype or "float32")


@public()
def identity(n: int, dtype: Any = None) -> Tensor:
    """The (n, n) identity matrix."""
    return eye(n, dtype=dtype)


@public()
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    """An (N, M) matrix with ones on and below the diagonal k."""
    return ops.cast(_diagonal_numbers(N, M) <= k, dtype or "float32")


def _matrices(where: str, x: Any) -> Tensor:
    x = ops.as_tensor(x)
    if x.ndim < 2:
        raise ValueError(f"{where}: expected at least two axes, got shape {x.shape}.")
    return x


@public()
def tril(x: Any, k: int = 0) -> Tensor:
    """The matrices (..., m, n), with zeros above the diagonal k."""
    x = _matrices("tril", x)
    return ops.where(_diagonal_numbers(*x.shape[-2:]) <= k, x, False)


@public()
def triu(x: Any, k: int = 0) -> Tensor:
    """The matrices (..., m, n), with zeros below the diagonal k."""
    x = _matrices("triu", x)
    return ops.where(_diagonal_numbers(*x.shape[-2:]) >= k, x, False)


@public()
def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The elements at (i, i + offset) of two axes, along a new last axis that replaces them."""
    x = ops.moveaxis(_matrices("diagonal", x), (axis1, axis2), (-2, -1))
    *others, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = larger(smaller(rows - row, columns - column), 0)
    if not are_known([length]):
        return Unsized((*others, length))(x)
    flat = ops.reshape(x, (*others, rows * columns))
    return flat[..., row * columns + column :: columns + 1][..., :length]


@public()
def diag(x: Any, k: int = 0) -> Tensor:
    """The diagonal k of a matrix; or for a vector, the square matrix with that diagonal."""
    x = ops.as_tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag: expected a vector or a matrix, got {x.shape}. Use diagonal().")
    if x.ndim == 2:
        return diagonal(x, k)
    columns = ops.pad_with_zeros(x, [(max(k, 0), max(-k, 0))])
    return ops.where(eye(columns.shape[0], k=k, dtype="bool"), columns, False)


@public()
def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of `diagonal` with these arguments."""
    return ops.sum(diagonal(x, offset, axis1, axis2), -1)


@public()
def meshgrid(*x: Any, indexing: str = "xy") -> list[Tensor]:
    """For each vector, its values over the grid of them all.

    With `indexing="ij"`, vector i runs along axis i. "xy" swaps the first two axes.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: expected the indexing 'xy' or 'ij', got {indexing!r}.")
    lines, axes = [ravel(line) for line in x], list(range(len(x)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [len(lines[axis]) for axis in axes]
    return [
        ops.broadcast_to(ops.reshape(line, [-1] + [1] * (len(x) - 1 - axis)), shape)
        for line, axis in zip(lines, axes, strict=True)
    ]


@public()
def ravel(x: Any) -> Tensor:
    """All the elements as one vector, in row-major order."""
    return ops.reshape(x, -1)


def _along(where: str, x: Any, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, the array is flattened."""
    if isinstance(axis, list | tuple) and len(axis) == 1:
        (axis,) = axis
    x = ravel(x) if axis is None else ops.as_tensor(x)
    return x, as_axis(axis or 0, x.ndim, where)


@public()
def flip(x: Any, axis: Any = None) -> Tensor:
    """x with the order reversed along the axes, by default along all."""
    x = ops.as_tensor(x)
    axes = as_axes(axis, x.ndim, "flip")
    return x[tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim))]


@public()
def roll(x: Any, shift: Any, axis: Any = None) -> Tensor:
    """Moves the elements `shift` places on, and around the end. Without an axis, as if flat."""
    x = ops.as_tensor(x)
    if axis is None:
        return ops.reshape(roll(ravel(x), shift, 0), x.shape)
    shifts, axes = as_integers(shift, "roll", "the shift"), as_integers(axis, "roll", "the axis")
    for amount, each in np.broadcast(shifts, axes):
        extent = x.shape[as_axis(each, x.ndim, "roll")]
        tail = int(amount) % max(extent, 1) if are_known([extent]) else 0
        x = ops.concatenate(ops.split_sizes(x, [extent - tail, tail], each)[::-1], each)
    return x


@public()
def tile(x: Any, repeats: Any) -> Tensor:
    """Whole copies of x, side by side: `repeats` says how many along each axis."""
    x, counts = ops.as_tensor(x), as_shape(repeats, "tile")
    pairs = list(itertools.zip_longest(counts[::-1], x.shape[::-1], fillvalue=1))[::-1]
    if len(repeated := [a for a, (count, _) in enumerate(pairs) if count != 1]) > 2:
        # A copy takes at most six axes, and each that is repeated counts as two.
        first = [pairs[a][0] if a in repeated[:2] else 1 for a in range(len(pairs))]
        rest = [pairs[a][0] if a in repeated[2:] else 1 for a in range(len(pairs))]
        return tile(tile(x, first), rest)
    spaced = ops.reshape(x, [n for _, extent in pairs for n in (1, extent)])
    copies = ops.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return ops.reshape(copies, [count * extent for count, extent in pairs])


@public()
def repeat(x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Each slice along the axis, `repeats` times in a row. It may have a count for each slice."""
    (x, axis), counts = _along("repeat", x, axis), as_shape(repeats, "repeat")
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if len(counts) != 1 and not are_known([extent]):
        return Unsized((*before, sum(counts), *after))(x)
    if len(counts) != 1:
        return ops.gather(x, np.repeat(np.arange(extent), counts), axis)
    copies = ops.broadcast_to(ops.expand_dims(x, axis + 1), (*before, extent, *counts, *after))
    return ops.reshape(copies, (*before, extent * counts[0], *after))


@public()
def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    """Adds `pad_width` places, which is (before, after) for each axis.

    `mode` is "constant", "reflect", "symmetric", "edge" or "wrap".

    >>> ops.pad(ops.ones((2, 3)), [(0, 0), (1, 2)]).shape
    (2, 6)
    """
    x = ops.as_tensor(x)
    try:
        pairs = np.broadcast_to(pad_width, (x.ndim, 2))
        widths: list[Any] = [
            [n if isinstance(n, Unknown) else int(n) for n in pair] for pair in pairs
        ]
    except ValueError:
        raise ValueError(
            f"pad: expected (before, after) for each axis of {x.shape}, got {pad_width}."
        ) from None
    if mode == "constant":
        padded = ops.pad_with_zeros(x, widths)
        if constant_values is None:
            return padded
        is_inside = ops.pad_with_zeros(ones(x.shape, "bool"), widths)
        return ops.where(is_inside, padded, convert_to_tensor(constant_values, x.dtype))
    if mode not in ("reflect", "symmetric", "edge", "wrap") or constant_values is not None:
        raise ValueError(
            "pad: expected the mode 'constant', or without constant_values 'reflect', "
            f"'symmetric', 'edge' or 'wrap', got {mode!r}."
        )
    for axis, pair in enumerate(widths):
        if not are_known([x.shape[axis]]):
            x = ops.gather(x, ops.position([x.shape[axis] + sum(pair)]), axis)
        elif any(pair):
            x = ops.gather(x, np.pad(np.arange(x.shape[axis]), pair, mode), axis)  # type: ignore[call-overload]
    return x


@public()
def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """A list of parts along the axis: so many equal ones, or those between the given indices.

    >>> [part.shape for part in ops.split(ops.ones((2, 6)), [1, 4], axis=1)]
    [(2, 1), (2, 3), (2, 2)]
    """
    x, axis = _along("split", x, axis)
    extent, cuts = x.shape[axis], as_integers(indices_or_sections, "split", "each index")
    if np.ndim(indices_or_sections) == 0:
        if cuts[0] < 1 or (are_known([extent]) and extent % cuts[0]):
            raise ValueError(f"split: expected a number that divides {extent}, got {cuts[0]}.")
        return ops.split_sizes(x, [extent // cuts[0]] * cuts[0], axis)
    limits = [0, *(slice_length(extent, slice(cut)) for cut in cuts), extent]
    return ops.split_sizes(x, [b - a for a, b in itertools.pairwise(limits)], axis)


@public()
def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Tensor]:
    """A list of the `num` slices along the axis, each without that axis."""
    x, axis = _along("unstack", x, axis)
    if num is None and not are_known([x.shape[axis]]):
        raise ValueError(f"unstack: expected num, as axis {axis} of {x.shape} is unknown.")
    parts = ops.split_sizes(x, [1] * (x.shape[axis] if num is None else num), axis)
    return [ops.squeeze(part, axis) for part in parts]


@public()
def append(x1: Any, x2: Any, axis: int | None = None) -> Tensor:
    """x2 joined to x1 along the axis. Without one, both are flattened first."""
    return ops.concatenate([_along("append", x, axis)[0] for x in (x1, x2)], axis or 0)


def _at_least(rank: int, xs: Sequence[Any]) -> list[Tensor]:
    return [ops.reshape(x, (1,) * (rank - x.ndim) + x.shape) for x in map(ops.as_tensor, xs)]


@public()
def hstack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 1, or vectors end to end."""
    parts = _at_least(1, xs)
    return ops.concatenate(parts, int(any(part.ndim > 1 for part in parts)))


@public()
def vstack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 0. A vector counts as a row."""
    return ops.concatenate(_at_least(2, xs))


@public()
def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    """Each element less the one before it along the axis, n times over."""
    x, axis = _along("diff", a, axis)
    difference = ops.logical_xor if x.dtype == "bool" else ops.subtract
    for _ in range(n):
        x = difference(along(x, axis, 1, None), along(x, axis, -1))
    return x


def _running(
    where: str, combine: Callable[[Any, Any], Tensor], x: Any, axis: int | None, dtype: Any
) -> Tensor:
    """Each round doubles the number of elements that a result has taken in."""
    x, axis = _along(where, x, axis)
    x, reach = ops.cast(x, dtype or (x.dtype if is_float(x.dtype) else "int32")), 1
    if not are_known([x.shape[axis]]):
        return combine(x, x)  # only its shape and dtype count
    narrow, x = x.dtype, ops.cast(x, "float32") if is_float(x.dtype) else x
    while reach < x.shape[axis]:
        done, rest = ops.split_sizes(x, [reach, x.shape[axis] - reach], axis)
        x = ops.concatenate([done, combine(along(x, axis, -reach), rest)], axis)
        reach *= 2
    return ops.cast(x, narrow)


@public()
def cumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running sums along the axis. Without one, x is flattened first."""
    return _running("cumsum", ops.add, x, axis, dtype)


@public()
def cumprod(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running products along the axis. Without one, x is flattened first."""
    return _running("cumprod", ops.multiply, x, axis, dtype)


def _starts(where: str, x: Tensor, starts: Any, shape: Sequence[int]) -> list[Any]:
    """A start that is a tensor is moved, if need be, so that the block fits."""
    found = []
    if not len(starts) == len(shape) == x.ndim:
        raise ValueError(f"{where}: expected a start and an extent for each axis of {x.shape}.")
    for start, size, extent in zip(starts, shape, x.shape, strict=True):
        first = 0 if isinstance(start, Tensor) else as_integer(start, where, "each start")
        if are_known([first, size, extent]) and not 0 <= first <= first + size <= extent:
            raise ValueError(
                f"{where}: expected a block inside {x.shape}, got {tuple(shape)} at {starts}."
            )
        found.append(clip(start, 0, extent - size) if isinstance(start, Tensor) else first)
    return found


@public("slice")
def slice_block(inputs: Any, start_indices: Any, shape: Sequence[int]) -> Tensor:
    """The block of `shape` at `start_indices`. An extent of -1 takes the rest of its axis."""
    x = ops.as_tensor(inputs)
    sizes = [
        extent - as_integer(start, "slice", "each start") if size == -1 else size
        for size, extent, start in zip(shape, x.shape, start_indices, strict=False)
    ]
    for axis, start in enumerate(_starts("slice", x, start_indices, sizes)):
        if isinstance(start, Tensor):
            x = ops.gather(x, start + ops.position(sizes[axis]), axis)
        else:
            x = along(x, axis, start, start + sizes[axis])
    return x


@public()
def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Tensor:
    """`inputs` with the block `updates` at `start_indices`, which may be computed.

    It writes in place, unless something else needs the old array.
    """
    x = ops.as_tensor(inputs)
    block = ops.cast(updates, x.dtype)
    starts = _starts("slice_update", x, start_indices, block.shape)
    cut = [axis for axis in range(x.ndim) if block.shape[axis] != x.shape[axis]]
    if not cut or not block.size:
        return x if cut else block
    # The axes from the first that is cut to the last become one.
    first, end, places = cut[0], cut[-1] + 1, ops.as_tensor(0)
    for axis in range(first, end):
        places = (
            places * x.shape[axis] + counting(block.shape[first:end], axis - first) + starts[axis]
        )
    table, rows = (ops.reshape(y, (*y.shape[:first], -1, *y.shape[end:])) for y in (x, block))
    if surely(lambda: table.shape[first] >= 2**31):
        raise ValueError(f"slice_update: expected to cut under 2^31 places, got {x.shape}.")
    return ops.reshape(Scatter(first)(table, rows, ravel(places)), x.shape)


@public()
def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    """x1 where the condition holds, and x2 elsewhere. All three broadcast.

    With only a condition, which must be known while tracing, the indices where it holds.

    >>> ops.where(ops.arange(3) > 0, 1.0, -1.0).numpy()
    array([-1.,  1.,  1.], dtype=float32)
    """
    if x1 is None and x2 is None:
        return tuple(map(ops.as_tensor, np.nonzero(np.asarray(condition))))
    return ops.where(condition, x1, x2)
