"""Projections that are applied to a weight after each update."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.config import Configurable
from crosstrain._keras.identifiers import identified_callable

_EPSILON = 1e-7


class Constraint(Configurable):
    """A subclass defines `__call__(w)`, which returns the weight's new value."""

    _kind = "constraints"

    def __call__(self, w: Any) -> Tensor:
        """The weight, projected onto the values that it may have."""
        return ops.as_tensor(w)


class NonNeg(Constraint):
    """Sets negative values to zero."""

    def __call__(self, w: Any) -> Tensor:
        return ops.relu(w)


class _OnNorms(Constraint):
    axis: Any

    def __call__(self, w: Any) -> Tensor:
        w = ops.as_float(w)
        norms = ops.sqrt(ops.sum(ops.square(w), self.axis, keepdims=True))
        return w * (self._wanted(norms) / (norms + _EPSILON))

    def _wanted(self, norms: Tensor) -> Tensor:
        raise NotImplementedError


class UnitNorm(_OnNorms):
    """Scales the vectors along `axis` to the length 1."""

    def __init__(self, axis: Any = 0) -> None:
        self.axis = axis

    def _wanted(self, norms: Tensor) -> Tensor:
        return ops.full((), 1.0)


class MaxNorm(_OnNorms):
    """Shortens the vectors along `axis` that are longer than `max_value`."""

    def __init__(self, max_value: float = 2, axis: Any = 0) -> None:
        self.max_value = checks.number(self, "max_value", max_value, least=0)
        self.axis = axis

    def _wanted(self, norms: Tensor) -> Tensor:
        return ops.minimum(norms, self.max_value)


class MinMaxNorm(_OnNorms):
    """Moves the length of the vectors along `axis` towards the range, by the share `rate`."""

    def __init__(
        self, min_value: float = 0.0, max_value: float = 1.0, rate: float = 1.0, axis: Any = 0
    ) -> None:
        self.min_value = checks.number(self, "min_value", min_value)
        self.max_value = checks.number(self, "max_value", max_value, least=self.min_value)
        self.rate = checks.number(self, "rate", rate)
        self.axis = axis

    def _wanted(self, norms: Tensor) -> Tensor:
        within = ops.minimum(ops.maximum(norms, self.min_value), self.max_value)
        return self.rate * within + (1 - self.rate) * norms


def get(identifier: Any) -> Any:
    """The constraint that a name, a config, a class or a function stands for, or None."""
    if identifier is None:
        return None
    return identified_callable("constraints", "constraint", identifier)
