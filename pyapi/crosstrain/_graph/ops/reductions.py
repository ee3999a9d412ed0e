"""Ops that reduce axes away."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.dtypes import is_float, is_integer
from crosstrain._graph.extents import surely
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes, as_axis
from crosstrain._graph.ops.elementwise import as_float, cast, is_result_of, unrounded, where
from crosstrain._graph.ops.leaves import as_tensor, fill_value, full
from crosstrain._graph.ops.views import broadcast_to, reshape
from crosstrain._graph.tensor import Node, Op, Spec, Tensor


@dataclass(frozen=True)
class Reduce(Op):
    """Reduces the axes from `start` up to `stop` to extent 1, in int32 or float32."""

    kind: str  # a ReduceOp of the kernels
    start: int
    stop: int
    scale: float = 1.0

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        shape = [
            1 if self.start <= axis < self.stop else n for axis, n in enumerate(inputs[0].shape)
        ]
        is_whole = self.kind.startswith("arg") or is_integer(inputs[0].dtype)
        return tuple(shape), "int32" if is_whole else "float32"

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        (x,), y, gradient = node.inputs, node.output(), gradients[None]
        axes = range(self.start, self.stop)
        if self.kind == "sum":
            # Scaled after the broadcast, it fuses with whatever reads it.
            return broadcast_to(gradient, x.shape) * self.scale
        if self.kind == "product":
            # The product of the others, without dividing by a zero.
            is_zero = x == 0.0
            safe = where(is_zero, 1.0, x)
            other_zeros = sum(as_float(is_zero), axes, keepdims=True) - is_zero
            return where(other_zeros > 0.0, 0.0, gradient * prod(safe, axes, keepdims=True) / safe)
        chosen = as_float(x == y)  # ties share the gradient
        return gradient * chosen / sum(chosen, axes, keepdims=True)

    def lower(self, node: Node, lowering: Lowering) -> None:
        (x,) = node.inputs
        lowering.emit(
            "reduce",
            x=lowering.dense(x),
            y=lowering.output(node.output()),
            outer=math.prod(x.shape[: self.start]),
            extent=math.prod(x.shape[self.start : self.stop]),
            inner=math.prod(x.shape[self.stop :]),
            op=self.kind,
            scale=self.scale,
        )


def _reduce(kind: str, x: Tensor, axis: Any, keepdims: bool, scale: float = 1.0) -> Tensor:
    x, dtype = unrounded(x), "int32" if is_integer(x.dtype) else "float32"
    if is_result_of(x, "copy") and is_integer(x.inputs[0].dtype) == is_integer(x.dtype):
        x = x.inputs[0]  # the kernel widens it
    axes = as_axes(axis, x.ndim, kind)
    kept = [1 if index in axes else n for index, n in enumerate(x.shape)]
    shape = kept if keepdims else [n for index, n in enumerate(x.shape) if index not in axes]
    count = math.prod(x.shape[index] for index in axes)
    if count == 0 and kind not in ("sum", "product"):
        raise ValueError(f"{kind}: expected at least one element along {axes}, got {x.shape}.")
    if x.size == 0:
        return full(shape, float(kind == "product") * scale, dtype)
    if kind == "sum" and dtype == "float32" and (value := fill_value(x)) is not None:
        return full(shape, value * count * scale)
    # The kernel takes one run of neighbouring axes. An axis of extent 1 joins any run.
    groups = itertools.groupby(range(x.ndim), lambda index: kept[index] == 1)
    runs = [list(run) for is_reduced, run in groups if is_reduced]
    for run in reversed(runs):
        if any(x.shape[index] != 1 for index in run):
            x, scale = Reduce(kind, run[0], run[-1] + 1, scale)(x), 1.0
    return reshape(cast(x if scale == 1 else x * scale, dtype), shape)


def _keeping_dtype(kind: str, x: Any, axis: Any, keepdims: bool) -> Tensor:
    """But sums and products of bytes and truth values are int32."""
    x = as_tensor(x)
    if kind in ("sum", "product") and not is_float(x.dtype):
        x = cast(x, "int32")
    return cast(_reduce(kind, x, axis, keepdims), x.dtype)


@public("_wide_sum")
def wide_sum(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    """A sum of floats of any width, which stays in float32."""
    return _reduce("sum", x, axis, keepdims)


@public()
def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The sum along `axis`, which is one axis, several, or None for all.

    With `keepdims`, those axes stay, with the extent 1.

    >>> ops.sum(ops.ones((2, 3)), axis=1).numpy()
    array([3., 3.], dtype=float32)
    """
    return _keeping_dtype("sum", x, axis, keepdims)


def prod(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return _keeping_dtype("product", x, axis, keepdims)


def max(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return _keeping_dtype("max", x, axis, keepdims)


def min(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return _keeping_dtype("min", x, axis, keepdims)


@public()
def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The mean along `axis`, which is one axis, several, or None for all. It is a float.

    >>> ops.mean(ops.ones((2, 3)), axis=0, keepdims=True).shape
    (1, 3)
    """
    x = as_float(x)
    count = math.prod(x.shape[index] for index in as_axes(axis, x.ndim, "mean"))
    return cast(_reduce("sum", x, axis, keepdims, 1 / count if count else math.nan), x.dtype)


def _argument(kind: str, x: Any, axis: Any, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    axes = range(x.ndim) if axis is None else [as_axis(axis, x.ndim, kind)]
    if any(x.shape[index] == 0 for index in axes):
        raise ValueError(f"{kind}: expected at least one element, got shape {x.shape}.")
    if surely(lambda: math.prod(x.shape[index] for index in axes) >= 2**31):
        raise ValueError(f"{kind}: expected fewer than 2^31 values to choose from, got {x.shape}.")
    if x.ndim and x.size:
        y = Reduce(kind, axes[0], axes[-1] + 1)(x)
    else:
        y = full([1 if i in axes else n for i, n in enumerate(x.shape)], 0, "int32")
    return y if keepdims else reshape(y, [n for i, n in enumerate(x.shape) if i not in axes])


@public()
def argmax(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The index of the first greatest element along the axis. Without one, x counts as flat."""
    return _argument("argmax", x, axis, keepdims)


@public()
def argmin(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The index of the first least element along the axis. Without one, x counts as flat."""
    return _argument("argmin", x, axis, keepdims)
