"""Solutions, inverses and determinants of stacks of matrices, by LAPACK on the host."""

from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arrays import eye, tril, triu
from crosstrain._graph.composed.through_numpy import through_numpy
from crosstrain._graph.extents import differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_integer, broadcast_shapes
from crosstrain._graph.tensor import Tensor


def transposed(x: Tensor) -> Tensor:
    return ops.swapaxes(x, -1, -2)


def matrices(where: str, x: Any, square: bool = True) -> Tensor:
    x = ops.cast(x, "float32")
    if x.ndim < 2 or (square and differ(x.shape[-1], x.shape[-2])):
        shape = "(..., n, n)" if square else "(..., m, n)"
        raise ValueError(f"{where}: expected matrices of shape {shape}, got {x.shape}.")
    return x


@public()
def solve(a: Any, b: Any) -> Tensor:
    """The x for which `a @ x = b`. `a` is (..., n, n), and `b` is (..., n) or (..., n, k).

    >>> ops.solve([[2.0, 0.0], [1.0, 1.0]], [4.0, 5.0]).numpy()
    array([2., 3.], dtype=float32)
    """
    a, b = matrices("solve", a), ops.cast(b, "float32")
    if b.ndim == 1 or (b.ndim == a.ndim - 1 and not differ(b.shape[-1], a.shape[-1])):
        columns = ops.broadcast_to(b, (*a.shape[:-2], b.shape[-1]))[..., None]
        return solve(a, columns)[..., 0]
    if b.ndim < 2 or differ(b.shape[-2], a.shape[-1]):
        raise ValueError(f"solve: expected b with a row for each of {a.shape}'s, got {b.shape}.")
    stack = broadcast_shapes("solve", a.shape[:-2], b.shape[:-2])
    a, b = (ops.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))

    def rule(given: list[Tensor]) -> list[Tensor]:
        gradient, x, a, _ = given
        at_b = solve(transposed(a), gradient)
        return [-at_b @ transposed(x), at_b]

    specs = [(b.shape, "float32")]
    return through_numpy(("solve",), lambda a, b: [np.linalg.solve(a, b)], [a, b], specs, rule)[0]


@public()
def solve_triangular(a: Any, b: Any, lower: bool = False) -> Tensor:
    """`solve`, reading only the upper or the `lower` triangle of `a`."""
    return solve((tril if lower else triu)(matrices("solve_triangular", a)), b)


@public()
def inv(x: Any) -> Tensor:
    """The inverse of each matrix of (..., n, n). A singular one is an error."""
    x = matrices("inv", x)
    return solve(x, ops.broadcast_to(eye(x.shape[-1]), x.shape))


@public()
def slogdet(x: Any) -> tuple[Tensor, Tensor]:
    """The sign of each determinant of (..., n, n), and the logarithm of its size."""
    x = matrices("slogdet", x)

    def rule(given: list[Tensor]) -> list[Tensor]:
        return [given[1][..., None, None] * transposed(inv(given[-1]))]

    specs = [(x.shape[:-2], "float32")] * 2
    sign, size = through_numpy(("slogdet",), np.linalg.slogdet, [x], specs, rule)
    return ops.stop_gradient(sign), size


@public()
def logdet(x: Any) -> Tensor:
    """The logarithm of the determinant of each positive definite matrix of (..., n, n)."""
    return slogdet(x)[1]


@public()
def det(x: Any) -> Tensor:
    """The determinant of each matrix of (..., n, n)."""
    x = matrices("det", x)

    def rule(given: list[Tensor]) -> list[Tensor]:
        gradient, y, x = given
        return [(gradient * y)[..., None, None] * transposed(inv(x))]

    specs = [(x.shape[:-2], "float32")]
    return through_numpy(("det",), lambda x: [np.linalg.det(x)], [x], specs, rule)[0]


@public()
def matrix_power(x: Any, n: int) -> Tensor:
    """Each matrix of (..., m, m) to the whole power n, which may be negative."""
    x, n = ops.as_tensor(x), as_integer(n, "matrix_power", "n")
    matrices("matrix_power", x)
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return x if n else ops.broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    half = matrix_power(x @ x, n // 2)
    return half @ x if n % 2 else half


@public()
def pinv(x: Any, rcond: float | None = None) -> Tensor:
    """The pseudo-inverses of (..., m, n). Singular values below `rcond` of the top count as 0."""
    x = matrices("pinv", x, square=False)
    *stack, rows, columns = x.shape

    def compute(x: Any) -> list[Any]:
        least = 10 * max(x.shape[-2:]) * np.finfo(np.float32).eps if rcond is None else rcond
        return [np.linalg.pinv(x, least)]

    def rule(given: list[Tensor]) -> list[Tensor]:
        """Golub and Pereyra's, for a rank that stays the same."""
        g, p, x = given
        gt, pt = transposed(g), transposed(p)
        left, right = eye(rows) - x @ p, eye(columns) - p @ x
        return [left @ gt @ p @ pt + pt @ p @ gt @ right - pt @ g @ pt]

    specs = [((*stack, columns, rows), "float32")]
    return through_numpy(("pinv", rcond), compute, [x], specs, rule)[0]


@public()
def lstsq(a: Any, b: Any, rcond: float | None = None) -> Tensor:
    """The shortest x that brings `a @ x` nearest to b. `a` is (m, n); `b` is (m,) or (m, k)."""
    a = matrices("lstsq", a, square=False)
    if rcond is None and isinstance(a.size, int):
        rcond = max(a.shape[-2:]) * float(np.finfo(np.float32).eps)
    return pinv(a, rcond) @ ops.as_float(b)
