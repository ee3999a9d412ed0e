"""Targets such as -1, 255 or NaN, which only fill the places that a mask or a weight leaves out."""

from dataclasses import dataclass

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import isfinite
from crosstrain._graph.ops.elementwise import Elementwise, is_result_of
from crosstrain._graph.ops.views import Reshape
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import current_effects


@dataclass(frozen=True)
class _KeepsLabels(Elementwise):
    """A select that changes no label that is in range."""


def _uncast(y: Tensor) -> Tensor:
    return y.inputs[0] if is_result_of(y, "int_to_float") else y


def are_labels(y_true: Tensor, classes: int) -> Tensor:
    y = _uncast(y_true)
    is_inside = (y >= 0) & (y < classes)
    return is_inside & (ops.floor(y) == y) if y.dtype == "float32" else is_inside


def are_shares(y_true: Tensor) -> Tensor:
    return (y_true >= 0) & (y_true <= 1)


def are_numbers(y_true: Tensor) -> Tensor | None:
    """None if they cannot be anything else."""
    return isfinite(y_true) if _uncast(y_true).dtype == "float32" else None


def replaced(y_true: Tensor, counts: Tensor, stand_in: int = 0) -> Tensor:
    return ops.cast(ops.where(counts, _uncast(y_true), stand_in), y_true.dtype)


def with_labels_in_range(y_true: Tensor, counts: Tensor, classes: int) -> Tensor:
    """With 0 for each filler that does not count. One that counts stays, to be refused."""
    y = _uncast(y_true)
    stays, zero = counts | are_labels(y, classes), ops.full((), 0, y.dtype)
    return ops.cast(_KeepsLabels("select", y.shape, y.dtype)(stays, y, zero), y_true.dtype)


def checked_version(labels: Tensor) -> Tensor | None:
    """The labels that this step's loss took, if they differ from these only at fillers."""
    effects = current_effects()
    for checked in effects.checked_labels if effects else ():
        if isinstance(checked.op, _KeepsLabels) and _source(checked) is _source(labels):
            return checked
    return None


def _source(y: Tensor) -> Tensor:
    while isinstance(y.op, Reshape | _KeepsLabels) or is_result_of(y, "float_to_int"):
        y = y.inputs[isinstance(y.op, _KeepsLabels)]
    return y
