"""Tells probabilities, logits and class numbers apart, for the metrics that need one kind."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.ops.elementwise import is_result_of
from crosstrain._graph.ops.leaves import ViewOp
from crosstrain._graph.ops.probabilities import Softmax
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.losses.weighting import BINARY, MARGINS, REGRESSIONS, Formula

_ROUNDING = 1e-4  # a mean of probabilities may lie just above 1


def _behind_views(x: Tensor) -> Tensor:
    while isinstance(x.op, ViewOp):
        x = x.inputs[0]
    return x


def is_softmax(y_pred: Tensor) -> bool:
    return isinstance(_behind_views(y_pred).op, Softmax)


def is_activated(y_pred: Tensor) -> bool:
    """Whether a sigmoid or a softmax made it."""
    return is_softmax(y_pred) or is_result_of(_behind_views(y_pred), "sigmoid")


def _is_clipped(y_pred: Tensor) -> bool:
    x = _behind_views(y_pred)
    for instruction, bound in (("minimum", 1), ("maximum", 0)):
        if not is_result_of(x, instruction) or ops.fill_value(x.inputs[1]) != bound:
            return False
        x = x.inputs[0]
    return True


def splits_probabilities(*thresholds: float | None) -> bool:
    """Whether the thresholds are meant for probabilities. That for logits is 0."""
    return any(each is not None and 0 < each < 1 for each in thresholds)


def probabilities(where: str, y_pred: Tensor, fix: str, may_exceed_one: bool = False) -> Tensor:
    """The outputs, refused if they are logits. `fix` says how the metric takes those."""
    if is_activated(y_pred) or _is_clipped(y_pred):
        return y_pred
    is_outside = y_pred < -_ROUNDING if may_exceed_one else abs(y_pred - 0.5) > 0.5 + _ROUNDING
    message = (
        "expected probabilities from 0 to 1, got outputs beyond them. End the model in a sigmoid "
        f"or a softmax, or for logits, {fix}."
    )
    return refusing(y_pred, is_outside, where, message)


def has_fraction(x: Tensor) -> Tensor:
    return ops.floor(x) < x


def is_whole_by_type(x: Tensor) -> bool:
    x = _behind_views(x)
    return x.dtype != "float32" or is_result_of(x, "int_to_float")


def scores_of_classes(where: str, y_pred: Tensor) -> Tensor:
    if y_pred.shape[-1:] == (1,):
        raise ValueError(
            f"{where}: expected outputs with a score for each of several classes, got shape "
            f"{y_pred.shape}, whose best is always the first. For one unit, use binary_accuracy; "
            "for class numbers, Accuracy()."
        )
    return y_pred


def as_the_loss_reads(loss: Formula, y_true: Any, y_pred: Tensor) -> tuple[Any, Tensor]:
    """Targets and probabilities, where the loss tells what the outputs stand for."""
    if is_activated(y_pred) or y_pred.dtype != "float32":
        return y_true, y_pred
    if loss.name in MARGINS:
        return ops.where(y_true == -1, 0, y_true), ops.sigmoid(y_pred)
    if loss.name in REGRESSIONS:  # estimates of 0 and 1, which may overshoot
        return y_true, ops.minimum(ops.maximum(y_pred, 0.0), 1.0)
    if loss.name and loss.settings.get("from_logits"):
        return y_true, ops.sigmoid(y_pred) if loss.name in BINARY else ops.softmax(
            y_pred, loss.axis
        )
    return y_true, y_pred
