"""Penalties on weights and on outputs, which are added to the loss."""

from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.config import Configurable, built_in
from crosstrain._keras.identifiers import identified_callable


class Regularizer(Configurable):
    """A subclass defines `__call__(x)`, which returns a scalar."""

    _kind = "regularizers"

    def __call__(self, x: Any) -> Tensor:
        """The penalty on a weight or an output, as a scalar."""
        return ops.full((), 0.0)


class L1L2(Regularizer):
    """The penalty l1 Σ|x| + l2 Σx²."""

    def __init__(self, l1: float | None = 0.0, l2: float | None = 0.0) -> None:
        self.l1 = checks.number(self, "l1", l1 or 0.0, least=0)
        self.l2 = checks.number(self, "l2", l2 or 0.0, least=0)

    def __call__(self, x: Any) -> Tensor:
        x, penalty = ops.as_float(x), ops.full((), 0.0)
        if self.l1:
            penalty += self.l1 * ops.sum(ops.absolute(x))
        if self.l2:
            penalty += self.l2 * ops.sum(ops.square(x))
        return penalty


class L1(L1L2):
    """The penalty l1 Σ|x|."""

    def __init__(self, l1: float | None = 0.01) -> None:
        super().__init__(l1=0.01 if l1 is None else l1)


class L2(L1L2):
    """The penalty l2 Σx².

    >>> float(keras.regularizers.L2(0.5)([1.0, 3.0]))
    5.0
    """

    def __init__(self, l2: float | None = 0.01) -> None:
        super().__init__(l2=0.01 if l2 is None else l2)


class OrthogonalRegularizer(Regularizer):
    """Penalises the cosines between a matrix's rows, or between its columns.

    `factor` scales the penalty, and `mode` is "rows" or "columns".
    """

    def __init__(self, factor: float = 0.01, mode: str = "rows") -> None:
        self.factor = checks.number(self, "factor", factor, least=0)
        self.mode = checks.choice(self, "mode", mode, ("rows", "columns"))

    def __call__(self, x: Any) -> Tensor:
        x = ops.as_float(x)
        if x.ndim != 2:
            raise ValueError(f"OrthogonalRegularizer: expected a matrix, got shape {x.shape}.")
        vectors = x if self.mode == "rows" else x.T
        lengths = ops.sqrt(ops.sum(ops.square(vectors), 1, keepdims=True))
        units, count = vectors / ops.maximum(lengths, 1e-7), len(vectors)
        cosines = ops.absolute(units @ units.T) * (1 - np.eye(count))
        return ops.sum(cosines) * (self.factor / max(count * (count - 1), 1))


built_in("regularizers", "l1_l2")(L1L2)


def get(identifier: Any) -> Any:
    """The regularizer that a name, a config, a class or a function stands for, or None."""
    if identifier is None:
        return None
    return identified_callable("regularizers", "regularizer", identifier)
