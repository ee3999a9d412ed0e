"""Ops that take a function: parallel scans, vectorising, and forward derivatives."""

import functools
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arrays import flip
from crosstrain._graph.composed.windows import along
from crosstrain._graph.extents import are_known, differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axis, broadcast_shapes
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import control, tree
from crosstrain._keras.gradients import grad
from crosstrain._keras.symbolic import Call, connect, holds_symbolic


@public()
def associative_scan(
    f: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0
) -> Any:
    """The running results of an associative `f` along the axis, in a logarithmic number of rounds.

    `elems` may be a nest of tensors. `f` is given many pairs at once, along the same axis.
    """
    leaves = [ops.as_tensor(x) for x in tree.flatten(elems)]
    axis = as_axis(axis, leaves[0].ndim, "associative_scan")
    if any(differ(x.shape[axis], leaves[0].shape[axis]) for x in leaves):
        raise ValueError(
            f"associative_scan: expected one extent along axis {axis}, got "
            f"{[x.shape for x in leaves]}."
        )

    def part(xs: Sequence[Tensor], *limits: Any) -> list[Tensor]:
        return [along(x, axis, *limits) for x in xs]

    def combined(a: list[Tensor], b: list[Tensor]) -> list[Tensor]:
        return tree.flatten(f(tree.pack(elems, a), tree.pack(elems, b))) if a[0].size else b

    def scanned(xs: list[Tensor]) -> list[Tensor]:
        """Scanning the pairs gives the results at the odd places, and those give the rest."""
        length = xs[0].shape[axis]
        if not are_known([length]) or length < 2:
            return xs
        odd = scanned(combined(part(xs, 0, -1, 2), part(xs, 1, None, 2)))
        even = combined(part(odd, (length - 1) // 2), part(xs, 2, None, 2))
        places = ops.position((length,))
        order = places // 2 + places % 2 * ((length + 1) // 2)
        parts = zip(part(xs, 1), even, odd, strict=True)
        return [ops.gather(ops.concatenate(each, axis), order, axis) for each in parts]

    axes = [axis] if reverse else []
    return tree.pack(elems, [flip(y, axes) for y in scanned([flip(x, axes) for x in leaves])])


@public()
def vectorize(
    pyfunc: Callable[..., Any],
    *,
    excluded: Collection[Any] | None = None,
    signature: str | None = None,
) -> Callable[..., Any]:
    """A function that applies `pyfunc` to each element of its arguments, which broadcast.

    With a `signature` such as "(m,n),(n)->(m)", it applies it to those last axes instead. The
    positions in `excluded`, and all keywords, are passed on as they are.
    """

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        if holds_symbolic(args, kwargs):
            return connect(Call(vectorized, args, kwargs), vectorized)
        mapped = {i: ops.as_tensor(x) for i, x in enumerate(args) if i not in (excluded or ())}
        cores = re.findall(r"\(([^()]*)\)", signature.partition("->")[0]) if signature else None
        ranks = [0] * len(mapped) if cores is None else [len(re.findall(r"\w+", c)) for c in cores]
        if len(ranks) != len(mapped) or any(
            map(int.__gt__, ranks, (x.ndim for x in mapped.values()))
        ):
            raise ValueError(
                f"vectorize: expected arguments that fit {signature!r}, got the shapes "
                f"{[x.shape for x in mapped.values()]}."
            )
        cuts = [(x, x.ndim - rank) for x, rank in zip(mapped.values(), ranks, strict=True)]
        stack = broadcast_shapes("vectorize", *(x.shape[:cut] for x, cut in cuts))
        rows = [
            ops.reshape(
                ops.broadcast_to(x, stack + x.shape[cut:]), (math.prod(stack), *x.shape[cut:])
            )
            for x, cut in cuts
        ]

        def apply(values: list[Tensor]) -> Any:
            given = dict(zip(mapped, values, strict=True))
            return pyfunc(*(given.get(i, x) for i, x in enumerate(args)), **kwargs)

        return tree.map_leaves(
            lambda y: ops.reshape(y, stack + y.shape[1:]), control.map(apply, rows)
        )

    return vectorized


@public()
def jvp(fun: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)`, and its derivative in the direction of `tangents`.

    With `has_aux`, `fun` returns (result, anything), and that comes third.
    """
    primals, tangents = (tree.map_leaves(ops.as_float, list(x)) for x in (primals, tangents))
    returned = fun(*primals)
    result = returned[0] if has_aux else returned

    def paired(a: Any, b: Any) -> Any:
        return sum(ops.sum(x * y) for x, y in zip(tree.flatten(a), tree.flatten(b), strict=True))

    # The gradient is linear in the weights of the results, and its transpose is the derivative.
    def along_tangents(weights: Any) -> Any:
        weighted = grad(lambda x: paired(fun(*x)[0] if has_aux else fun(*x), weights))
        return paired(weighted(primals), tangents)

    derivative = grad(along_tangents)(tree.map_leaves(lambda y: ops.as_float(y) * 0.0, result))
    return (result, derivative, returned[1]) if has_aux else (result, derivative)
