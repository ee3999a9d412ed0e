"""The matrix product."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.dtypes import HALVES, is_float, promote
from crosstrain._graph.extents import are_known, best_known, differ
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.operators import public
from crosstrain._graph.ops import reductions
from crosstrain._graph.ops.arguments import broadcast_shapes
from crosstrain._graph.ops.elementwise import cast, common_dtype, gradient_dtype
from crosstrain._graph.ops.leaves import as_tensor, full
from crosstrain._graph.ops.views import broadcast_to, reshape, squeeze, swapaxes
from crosstrain._graph.tensor import Node, Op, Spec, Tensor
from crosstrain._graph.view import View, collapse

_TERMS_AT_A_TIME = 1 << 24
# From here on, 16-bit rows are padded to start on 16 bytes, as a vocabulary's logits need.
_LEAST_PADDED_WIDTH = 1024


@dataclass(frozen=True)
class MatMul(Op):
    """(..., m, k) by (..., k, n), with the same leading axes and dtype. It sums in float32."""

    dtype: str

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        a, b = inputs
        return (*a.shape[:-1], b.shape[-1]), self.dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        a, b = node.inputs
        gradient, op = cast(gradients[None], a.dtype), MatMul(gradient_dtype(node.inputs[index]))
        if index == 0:
            return op(gradient, swapaxes(b, -1, -2))
        return op(swapaxes(a, -1, -2), gradient)

    def lower(self, node: Node, lowering: Lowering) -> None:
        c = node.output()
        views = [*(_operand(x, lowering) for x in node.inputs), _target(c, lowering)]
        if len(_stack(views)[0]) > 2:
            views[2] = View.dense(c.shape, c.dtype)
        if len(_stack(views)[0]) > 2:
            views[:2] = map(lowering.dense, node.inputs)
        is_row_major = lowering.output(c, views[2]).is_dense or (c.ndim, views[2].strides[-1]) == (
            2,
            1,
        )
        if views[2].strides[-1] != 1:  # kernels write along rows, and (ab)ᵀ is bᵀaᵀ
            swapped = (*range(c.ndim - 2), c.ndim - 1, c.ndim - 2)
            views = [views[index].transposed(swapped) for index in (1, 0, 2)]
        extents, stack_strides = _stack(views)
        fields: dict[str, Any] = dict(zip(("inner", "outer"), [*extents[::-1], 1], strict=False))
        for name, view, strides in zip("abc", views, stack_strides, strict=True):
            fields[name] = view
            fields[f"{name}_strides"] = dict(
                outer=strides[0] if len(extents) == 2 else 0,
                inner=strides[-1] if math.prod(extents) > 1 else 0,
                row=view.strides[-2],
                column=view.strides[-1],
            )
        m, n, k = *views[2].shape[-2:], views[0].shape[-1]
        lowering.emit("gemm", c if is_row_major else None, m=m, n=n, k=k, **fields)


def _operand(x: Tensor, lowering: Lowering) -> View:
    """Kernels are fast on matrices that are contiguous along their rows or their columns."""
    view = lowering.view(x)
    pairs = zip(view.shape[-2:], view.strides[-2:], strict=True)
    return view if any(stride == 1 and n > 1 for n, stride in pairs) else lowering.dense(x)


def _target(c: Tensor, lowering: Lowering) -> View:
    """New memory in the order that the product is read in, if its rows or columns stay whole."""
    order = lowering.order_of_use(c)
    is_wide_and_odd = c.shape[-1] >= _LEAST_PADDED_WIDTH and c.shape[-1] % 8
    if order == (0, 1) and c.dtype in HALVES and is_wide_and_odd and c.shape[0] > 1:
        return View.pitched(c.shape, c.dtype, -(-c.shape[1] // 8) * 8)
    if order[-1] < c.ndim - 2 or 1 in c.shape[-2:]:
        return View.dense(c.shape, c.dtype)
    view = View.dense(tuple(c.shape[axis] for axis in order), c.dtype)
    return view.transposed([order.index(axis) for axis in range(c.ndim)])


def _stack(views: list[View]) -> tuple[list[int], list[list[int]]]:
    return collapse(views[2].shape[:-2], [view.strides for view in views])


@public()
def matmul(x1: Any, x2: Any) -> Tensor:
    """The matrix products of (..., m, k) and (..., k, n), whose first axes broadcast.

    A vector counts as a row on the left, and as a column on the right.

    >>> ops.matmul(ops.ones((5, 2, 3)), ops.ones((3, 4))).shape
    (5, 2, 4)
    """
    a, b = as_tensor(x1), as_tensor(x2)
    if not a.ndim or not b.ndim or differ(a.shape[-1], b.shape[-2 if b.ndim > 1 else 0]):
        raise ValueError(
            f"matmul: expected shapes (..., m, k) and (..., k, n), got {a.shape} and {b.shape}."
        )
    if b.ndim == 1:
        return squeeze(matmul(a, reshape(b, (b.size, 1))), -1)
    if a.ndim == 1 and b.ndim > 2:
        return squeeze(matmul(reshape(a, (1, a.size)), b), -2)
    dtype = promote("int32", common_dtype(a, b))
    a, b = cast(a, dtype), cast(b, dtype)
    stack = broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2])
    shape = (*stack, *a.shape[-2:-1], b.shape[-1])
    if not a.size or not b.size:
        return full(shape, 0, dtype)
    if not is_float(dtype):
        return reshape(_of_integers(reshape(a, (1, -1)) if a.ndim == 1 else a, b), shape)
    if b.ndim == 2:  # one large GEMM, whose gradient at b needs no sum
        rows = reshape(a, (math.prod(a.shape[:-1]), best_known([b.shape[0], a.shape[-1]])))
        return reshape(MatMul(dtype)(rows, b), shape)
    a, b = (broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return MatMul(dtype)(a, b)


def _of_integers(a: Tensor, b: Tensor) -> Tensor:
    """Exact, as a sum of terms. K is cut into parts, so that not all the terms are held at once."""
    terms = a.size * b.shape[-1]
    parts = min(1 + terms // _TERMS_AT_A_TIME, 64, b.shape[-2]) if are_known([terms]) else 1
    sums = [
        reductions.sum(a[..., part::parts, None] * b[..., None, part::parts, :], -2)
        for part in range(parts)
    ]
    return sum(sums[1:], sums[0])
