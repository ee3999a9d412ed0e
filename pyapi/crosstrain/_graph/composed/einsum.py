"""Sums of products, as stacks of matrix products. Transposed operands are read in place."""

import math
import re
import string
from collections import Counter
from typing import Any, NamedTuple

from crosstrain._graph import ops
from crosstrain._graph.composed.arrays import diagonal, ravel
from crosstrain._graph.extents import best_known, differ, shapes_differ, surely
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")


class _Term(NamedTuple):
    tensor: Tensor
    axes: str  # a letter for each

    def extents(self, axes: str) -> list[int]:
        return [self.tensor.shape[self.axes.index(axis)] for axis in axes]

    def arranged(self, axes: str) -> Tensor:
        return ops.transpose(self.tensor, [self.axes.index(axis) for axis in axes])

    def summed_to(self, kept: str) -> "_Term":
        dropped = [index for index, axis in enumerate(self.axes) if axis not in kept]
        if not dropped:
            return self
        return _Term(ops.sum(self.tensor, dropped), _among(self.axes, kept))


def _among(axes: str, others: str) -> str:
    return "".join(axis for axis in axes if axis in others)


def _outside(axes: str, others: str) -> str:
    return "".join(axis for axis in axes if axis not in others)


@public()
def einsum(subscripts: str, *operands: Any) -> Tensor:
    """Sums products of the operands' elements over the letters that the output leaves out.

    Several operands are multiplied from left to right.

    >>> ops.einsum("bij,jk->bik", ops.ones((2, 3, 4)), ops.ones((4, 5))).shape
    (2, 3, 5)
    """
    tensors = [ops.as_tensor(x) for x in operands]
    spelled, output = _parse(subscripts, tensors)
    extents: dict[str, int] = {}
    for axes, x in zip(spelled, tensors, strict=True):
        for axis, extent in zip(axes, x.shape, strict=True):
            if extents.setdefault(axis, extent) == 1:
                extents[axis] = extent
            elif extent != 1 and not differ(extent, extents[axis]):
                extents[axis] = best_known([extents[axis], extent])
            elif extent != 1:
                raise ValueError(
                    f"einsum '{subscripts}': expected one extent for each letter, "
                    f"got the shapes {[x.shape for x in tensors]}."
                )
    first, *rest = (_distinct(x, axes, extents) for x, axes in zip(tensors, spelled, strict=True))
    while rest:
        second, *rest = rest
        first = _product(first, second, output + "".join(term.axes for term in rest))
    return first.summed_to(output).arranged(output)


def _parse(subscripts: str, tensors: list[Tensor]) -> tuple[list[str], str]:
    """The axes of each operand and of the output, with unused letters in place of '...'."""
    match = _EQUATION.fullmatch(subscripts.replace(" ", ""))
    if not match:
        raise ValueError(f"einsum: expected an equation such as 'ab,bc->ac', got {subscripts!r}.")
    terms, spare = match[1].split(","), _outside(string.ascii_letters, subscripts)
    unnamed = [x.ndim - len(t.replace("...", "")) for t, x in zip(terms, tensors, strict=False)]
    if len(terms) != len(tensors) or any(
        count < 0 or (count and "." not in term) for count, term in zip(unnamed, terms, strict=True)
    ):
        raise ValueError(
            f"einsum '{subscripts}': expected a letter for each axis of each operand, "
            f"got the shapes {[x.shape for x in tensors]}."
        )
    shared = spare[: max(unnamed)]
    spelled = [
        term.replace("...", shared[len(shared) - count :])
        for term, count in zip(terms, unnamed, strict=True)
    ]
    once = sorted(x for x, uses in Counter(match[1]).items() if uses == 1 and x.isalpha())
    output = shared + "".join(once) if match[2] is None else match[2].replace("...", shared)
    if len(set(output)) < len(output) or _outside(output, "".join(spelled)):
        raise ValueError(
            f"einsum '{subscripts}': expected distinct letters of the operands in the output."
        )
    return spelled, output


def _distinct(x: Tensor, axes: str, extents: dict[str, int]) -> _Term:
    """Without the axes that only broadcast, and with the diagonal of each repeated letter."""
    kept = [index for index, axis in enumerate(axes) if x.shape[index] != 1 or extents[axis] == 1]
    x, axes = ops.reshape(x, [x.shape[i] for i in kept]), "".join(axes[i] for i in kept)
    if (known := tuple(extents[axis] for axis in axes)) != x.shape:
        x = Unsized(known)(x)  # another operand knows an extent that this one leaves open
    while repeated := next((axis for axis in axes if axes.count(axis) > 1), None):
        first = axes.index(repeated)
        x = diagonal(x, 0, first, axes.index(repeated, first + 1))
        axes = axes.replace(repeated, "", 2) + repeated
    return _Term(x, axes)


def _product(a: _Term, b: _Term, wanted: str) -> _Term:
    """Summed over the axes that are not wanted, and in their order where that costs nothing."""
    a, b = a.summed_to(wanted + b.axes), b.summed_to(wanted + a.axes)
    larger = b if surely(lambda: b.tensor.size > a.tensor.size) else a
    shared = _among(larger.axes, _among(a.axes, b.axes))
    inner = _outside(shared, wanted)
    order = "".join(dict.fromkeys(_among(wanted, a.axes + b.axes)))
    if not inner:
        x, y = (
            ops.expand_dims(
                term.arranged(_among(order, term.axes)),
                [index for index, axis in enumerate(order) if axis not in term.axes],
            )
            for term in (a, b)
        )
        return _Term(x * y, order)
    if _outside(order, shared)[-1:] not in b.axes:
        a, b = b, a
    stack, rows, columns = _among(order, shared), _outside(a.axes, shared), _outside(b.axes, shared)
    product = _matrices(a, stack, rows, inner) @ _matrices(b, stack, inner, columns)
    shape = a.extents(stack + rows) + b.extents(columns)
    return _Term(ops.reshape(product, shape), stack + rows + columns)


def _matrices(term: _Term, stack: str, rows: str, columns: str) -> Tensor:
    shape = [*term.extents(stack), *(math.prod(term.extents(axes)) for axes in (rows, columns))]
    return ops.reshape(term.arranged(stack + rows + columns), shape)


@public()
def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    """Sums products over `axes`: that many last of x1 and first of x2, or a list for each."""
    a, b = ops.as_tensor(x1), ops.as_tensor(x2)
    if isinstance(axes, int):
        axes = range(-axes, 0), range(axes)
    left, right = as_axes(axes[0], a.ndim, "tensordot"), as_axes(axes[1], b.ndim, "tensordot")
    if shapes_differ([a.shape[axis] for axis in left], [b.shape[axis] for axis in right]):
        raise ValueError(
            f"tensordot: expected the axes {left} of {a.shape} to match {right} of {b.shape}."
        )
    first, second = string.ascii_lowercase[: a.ndim], list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(left, right, strict=True):
        second[j] = first[i]
    summed = "".join(first[axis] for axis in left)
    return einsum(f"{first},{''.join(second)}->{_outside(first + ''.join(second), summed)}", a, b)


@public()
def dot(x1: Any, x2: Any) -> Tensor:
    """Sums products over the last axis of x1 and the second last, or only, axis of x2."""
    a, b = ops.as_tensor(x1), ops.as_tensor(x2)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@public()
def inner(x1: Any, x2: Any) -> Tensor:
    """Sums products over the last axes of both."""
    a, b = ops.as_tensor(x1), ops.as_tensor(x2)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@public()
def outer(x1: Any, x2: Any) -> Tensor:
    """The matrix of each element of x1 times each of x2. Both are flattened first."""
    return ravel(x1)[:, None] * ravel(x2)


@public()
def vdot(x1: Any, x2: Any) -> Tensor:
    """The sum of the products of all the elements, in pairs."""
    return inner(ravel(x1), ravel(x2))
