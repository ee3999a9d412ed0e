"""Cross-entropies. Probabilities that a softmax or a sigmoid made are replaced by its logits."""

import warnings
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON, clip, divide_no_nan
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axis
from crosstrain._graph.ops.elementwise import before_widening, is_result_of
from crosstrain._graph.ops.probabilities import Softmax
from crosstrain._graph.ops.views import Reshape, Transpose
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import current_effects


def softmax_logits(output: Tensor, axis: int = -1) -> Tensor | None:
    """What a softmax along the axis turned into `output`, if one did."""
    output = before_widening(output)
    op, is_last = output.op, axis in (-1, output.ndim - 1)
    if isinstance(op, Softmax):
        return output.inputs[0] if is_last else None
    if isinstance(op, Transpose):
        logits = softmax_logits(output.inputs[0], op.axes[axis])
    elif isinstance(op, Reshape) and is_last and output.inputs[0].shape[-1:] == output.shape[-1:]:
        logits = softmax_logits(output.inputs[0])
    else:
        return None
    return None if logits is None else op(logits)


def _sigmoid_logits(output: Tensor) -> Tensor | None:
    output = before_widening(output)
    op = output.op
    if isinstance(op, Reshape | Transpose):
        logits = _sigmoid_logits(output.inputs[0])
        return None if logits is None else op(logits)
    return ops.cast(output.inputs[0], "float32") if is_result_of(output, "sigmoid") else None


def _logits(output: Tensor, behind: Tensor | None, from_logits: bool) -> Tensor | None:
    if behind is None:
        return output if from_logits else None
    if from_logits:
        warnings.warn(
            "A cross-entropy has from_logits=True, but its input comes from a softmax or a "
            "sigmoid, so it is taken as probabilities. Remove from_logits or the activation.",
            stacklevel=2,
        )
    return behind


def _class_logits(output: Any, from_logits: bool, axis: int) -> tuple[Tensor, bool]:
    """Logits with the classes last, and whether they are the logs of clipped probabilities."""
    output = ops.cast(output, "float32")
    axis = as_axis(axis, output.ndim, "crossentropy")
    logits = _logits(output, softmax_logits(output, axis), from_logits)
    if logits is not None:
        return ops.moveaxis(logits, axis, -1), False
    return ops.moveaxis(ops.log(clipped_shares(output, axis)), axis, -1), True


def clipped_shares(scores: Tensor, axis: int) -> Tensor:
    """The scores as probabilities that have a logarithm, even if all of them are zero."""
    return clip(divide_no_nan(scores, ops.sum(scores, axis, keepdims=True)), EPSILON, 1 - EPSILON)


def complement(probabilities: Tensor) -> Tensor:
    """1 - p. Behind a sigmoid, it keeps the digits that p near 1 has lost."""
    logits = _sigmoid_logits(probabilities)
    return 1.0 - probabilities if logits is None else ops.sigmoid(-logits)


def log_probabilities(output: Any, from_logits: bool, axis: int) -> Tensor:
    """With the classes last."""
    logits, is_normalised = _class_logits(output, from_logits, axis)
    return logits if is_normalised else ops.log_softmax(ops.cast(logits, "float32"))


def as_labels(target: Any) -> Tensor:
    """As int32, without a round trip through float32."""
    target = ops.as_tensor(target)
    return target.inputs[0] if is_result_of(target, "int_to_float") else ops.cast(target, "int32")


def _origin(labels: Tensor) -> Tensor:
    while isinstance(labels.op, Reshape) or is_result_of(labels, "float_to_int"):
        labels = labels.inputs[0]
    return labels


def are_checked(labels: Tensor) -> bool:
    """Whether a cross-entropy in this step refuses those of the labels that are out of range."""
    effects = current_effects()
    return effects is not None and _origin(labels) in effects.checked_labels


@public()
def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """`-sum(target * log(output))` along the axis of the classes, which it removes.

    `output` holds probabilities, or with `from_logits`, scores for a softmax.
    """
    target, output = ops.as_float(target), ops.as_float(output)
    _check_same_shape("categorical_crossentropy", target, output)
    logits, is_normalised = _class_logits(output, from_logits, axis)
    target = ops.moveaxis(target, axis, -1)
    return -ops.sum(target * logits, -1) if is_normalised else ops.cross_entropy(logits, target)


@public()
def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """`categorical_crossentropy`, where `target` holds the number of each true class."""
    labels = as_labels(target)
    logits, is_normalised = _class_logits(output, from_logits, axis)
    if labels.ndim == logits.ndim and labels.shape[axis] == 1:
        labels = ops.squeeze(labels, axis)
    if effects := current_effects():
        effects.checked_labels.add(_origin(labels))
    losses = ops.cross_entropy(logits, labels)
    # Clipped probabilities may not add up to 1, and the kernel's softmax would make them.
    return losses - ops.log(ops.sum(ops.exp(logits), -1)) if is_normalised else losses


@public()
def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    """`-target * log(output) - (1 - target) * log(1 - output)`, for each element.

    `output` holds probabilities, or with `from_logits`, scores for a sigmoid.
    """
    target, output = ops.cast(target, "float32"), ops.cast(output, "float32")
    _check_same_shape("binary_crossentropy", target, output)
    logits = _logits(output, _sigmoid_logits(output), from_logits)
    if logits is None:
        output = clip(output, EPSILON, 1 - EPSILON)
        return -(target * ops.log(output) + (1.0 - target) * ops.log(1.0 - output))
    # Mirrored to the negative side, the two terms cannot cancel each other's digits.
    is_positive = logits > 0.0
    logits = ops.where(is_positive, -logits, logits)
    return ops.log1p(ops.exp(logits)) - logits * ops.where(is_positive, 1.0 - target, target)


def _check_same_shape(where: str, target: Tensor, output: Tensor) -> None:
    if shapes_differ(target.shape, output.shape):
        raise ValueError(
            f"{where}: expected a target of the output's shape, {output.shape}, got {target.shape}."
        )
