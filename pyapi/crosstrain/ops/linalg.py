"""The functions of `crosstrain.ops` for linear algebra."""

from typing import Any as _Any

from crosstrain._keras import catalog as _catalog

_NAMES = """
    cholesky cholesky_inverse det eigh inv jvp lstsq lu_factor matrix_power matrix_rank norm
    pinv qr solve solve_triangular svd
"""
__all__ = _NAMES.split()
globals().update(_catalog.some_ops(__all__))


def __getattr__(name: str) -> _Any:
    raise AttributeError(f"crosstrain.ops.linalg has no '{name}'. docs/ops.md lists what it has.")
