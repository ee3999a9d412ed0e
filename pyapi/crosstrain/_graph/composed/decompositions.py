"""Factorisations of stacks of matrices, by LAPACK on the host, and the norms that need them."""

import math
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import arithmetic
from crosstrain._graph.composed.arithmetic import divide_no_nan
from crosstrain._graph.composed.arrays import eye, tril, triu
from crosstrain._graph.composed.linear_systems import inv, matrices, solve, transposed
from crosstrain._graph.composed.through_numpy import through_numpy
from crosstrain._graph.extents import larger, smaller
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.tensor import Spec, Tensor


def _specs(x: Tensor, *ends: tuple[int, ...]) -> list[Spec]:
    return [((*x.shape[:-2], *end), "float32") for end in ends]


def _symmetric(x: Tensor) -> Tensor:
    return 0.5 * (x + transposed(x))


def _only_if_reduced(where: str, is_reduced: bool, fix: str) -> None:
    if not is_reduced:
        raise NotImplementedError(f"{where}: the spare columns have no gradient. Pass {fix}.")


@public()
def cholesky(x: Any, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.T = x`, for positive definite (..., n, n); or its `upper`
    transpose."""
    x = _symmetric(matrices("cholesky", x))

    def rule(given: list[Tensor]) -> list[Tensor]:
        gradient, factor, _ = given
        inner = tril(transposed(factor) @ gradient) * (1.0 - 0.5 * eye(x.shape[-1]))
        inverse = inv(factor)
        return [transposed(inverse) @ inner @ inverse]

    specs = _specs(x, x.shape[-2:])
    (factor,) = through_numpy(("cholesky",), lambda x: [np.linalg.cholesky(x)], [x], specs, rule)
    return transposed(factor) if upper else factor


@public()
def cholesky_inverse(x: Any, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is x."""
    x = matrices("cholesky_inverse", x)
    inverse = inv(transposed(triu(x)) if upper else tril(x))
    return transposed(inverse) @ inverse


@public()
def eigh(x: Any) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of symmetric (..., n, n), and the eigenvectors as columns."""
    x = _symmetric(matrices("eigh", x))

    def rule(given: list[Tensor]) -> list[Tensor]:
        at_values, at_vectors, values, vectors, _ = given
        gaps = values[..., None, :] - values[..., None]
        inner = divide_no_nan(transposed(vectors) @ at_vectors, gaps)
        return [vectors @ (inner + eye(x.shape[-1]) * at_values[..., None]) @ transposed(vectors)]

    specs = _specs(x, x.shape[-1:], x.shape[-2:])
    values, vectors = through_numpy(("eigh",), np.linalg.eigh, [x], specs, rule)
    return values, vectors


@public()
def qr(x: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Orthonormal columns Q and upper triangular R with `Q @ R = x`, for (..., m, n).

    Q has min(m, n) columns, or in the mode "complete", m.
    """
    x = matrices("qr", x, square=False)
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: expected the mode 'reduced' or 'complete', got {mode!r}.")
    rows, columns = x.shape[-2:]
    inner = rows if mode == "complete" else smaller(rows, columns)

    def rule(given: list[Tensor]) -> list[Tensor]:
        at_q, at_r, q, r, x = given
        _only_if_reduced("qr", inner <= columns, "mode='reduced'")
        # A wide matrix is a square one, and more columns of R that are Q.T times the rest.
        rest = at_r[..., inner:]
        at_q, at_r, r = at_q + x[..., inner:] @ transposed(rest), at_r[..., :inner], r[..., :inner]
        m = r @ transposed(at_r) - transposed(at_q) @ q
        total = at_q + q @ (tril(m) + transposed(tril(m, -1)))
        return [ops.concatenate([transposed(solve(r, transposed(total))), q @ rest], -1)]

    specs = _specs(x, (rows, inner), (inner, columns))
    q, r = through_numpy(("qr", mode), lambda x: np.linalg.qr(x, mode), [x], specs, rule)  # type: ignore[call-overload]
    return q, r


@public()
def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """U, the descending singular values s, and Vh of (..., m, n); without `compute_uv`, only s.

    U and Vh are square, or without `full_matrices`, have min(m, n) columns and rows.
    """
    x = matrices("svd", x, square=False)
    rows, columns = x.shape[-2:]
    rank, is_full = smaller(rows, columns), full_matrices and compute_uv

    def rule(given: list[Tensor]) -> list[Tensor]:
        at_u, at_s, at_vh, u, s, vh, _ = given
        u, vh, s = u[..., :rank], vh[..., :rank, :], s[..., None, :]
        if ops.fill_value(at_u) == ops.fill_value(at_vh) == 0:
            return [(u * at_s[..., None, :]) @ vh]
        _only_if_reduced("svd", not is_full or rows == columns, "full_matrices=False")
        gaps = s * s - transposed(s * s)
        j, k = transposed(u) @ at_u, vh @ transposed(at_vh)
        turns = (j - transposed(j)) * s + transposed(s) * (k - transposed(k))
        core = divide_no_nan(turns, gaps) + eye(rank) * at_s[..., None]
        beside_u = divide_no_nan(at_u - u @ j, s) @ vh
        return [u @ core @ vh + beside_u + divide_no_nan(u, s) @ (at_vh - transposed(k) @ vh)]

    shapes = (rows, rows if is_full else rank), (rank,), (columns if is_full else rank, columns)
    key, specs = ("svd", is_full), _specs(x, *shapes)
    results = through_numpy(key, lambda x: np.linalg.svd(x, is_full), [x], specs, rule)
    return tuple(results) if compute_uv else results[1]


@public()
def matrix_rank(x: Any, tol: Any = None) -> Tensor:
    """How many singular values of (..., m, n) are above `tol`, by default above rounding error."""
    x = matrices("matrix_rank", x, square=False)
    values = svd(x, compute_uv=False)
    if tol is None:
        tol = values[..., 0] * larger(*x.shape[-2:]) * float(np.finfo(np.float32).eps)
    return ops.sum(values > ops.as_float(tol)[..., None], -1)


@public()
def lu_factor(x: Any) -> tuple[Tensor, Tensor]:
    """L below the diagonal and U on and above it, and the row that each row was swapped with."""
    x = matrices("lu_factor", x, square=False)
    specs = [*_specs(x, x.shape[-2:]), ((*x.shape[:-2], smaller(*x.shape[-2:])), "int32")]
    factors, pivots = through_numpy(("lu_factor",), _eliminated, [x], specs)
    return factors, pivots


def _eliminated(stack: Any) -> tuple[Any, Any]:
    """Gaussian elimination with partial pivoting, which NumPy does not offer."""
    lu = stack.reshape(-1, *stack.shape[-2:])
    each, pivots = np.arange(len(lu)), []
    for k in range(min(lu.shape[1:])):
        pivots.append(k + np.abs(lu[:, k:, k]).argmax(1))
        lu[each, k], lu[each, pivots[-1]] = lu[each, pivots[-1]], lu[each, k]
        lu[:, k + 1 :, k] /= np.where(lu[:, k, k], lu[:, k, k], 1)[:, None]
        lu[:, k + 1 :, k + 1 :] -= lu[:, k + 1 :, k, None] * lu[:, None, k, k + 1 :]
    return lu, np.stack(pivots, -1)


@public()
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The norms of vectors along one axis, or of matrices along two. By default, the Euclidean.

    For vectors `ord` is any number. For matrices it is "fro", "nuc", or plus or minus 1, 2 or inf.
    """
    x = ops.as_float(x)
    axes = as_axes(axis, x.ndim, "norm")
    if len(axes) != 2 or ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        return arithmetic.norm(x, ord, axis, keepdims)
    moved = ops.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svd(moved, compute_uv=False)
    else:
        sizes = ops.sum(ops.absolute(moved), -1 if math.isinf(ord) else -2)
    y = ops.sum(sizes, -1) if ord == "nuc" else (ops.max if ord > 0 else ops.min)(sizes, -1)
    return ops.expand_dims(y, axes) if keepdims else y
