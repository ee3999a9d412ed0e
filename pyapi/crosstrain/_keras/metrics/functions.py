"""Scores as functions of (y_true, y_pred), which give a value for each sample."""

from collections.abc import Callable
from typing import Any, TypeVar

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON, divide_no_nan
from crosstrain._graph.composed.entropies import are_checked, softmax_logits
from crosstrain._graph.composed.selection import in_top_k
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.losses import fillers
from crosstrain._keras.losses import functions as losses
from crosstrain._keras.losses.alignment import labelled, paired
from crosstrain._keras.metrics import predictions
from crosstrain._keras.symbolic import recorded

_Function = TypeVar("_Function", bound=Callable[..., Any])
SCORES: list[Callable[..., Any]] = []  # higher is better


def _score(function: _Function) -> _Function:
    public = recorded(function, "metrics")
    SCORES.append(public)
    return public


def _ranking(where: str, y_pred: Tensor) -> Tensor:
    """Logits rank the classes as their softmax does, and the loss's kernel has read them anyway."""
    logits = softmax_logits(predictions.scores_of_classes(where, y_pred))
    return y_pred if logits is None else logits


def _labelled(where: str, y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    """Class numbers, which a cast must not make out of fractions, and the classes' ranking."""
    y_true = ops.as_tensor(y_true)
    labels, y_pred = labelled(where, y_true, y_pred)
    is_checked = are_checked(labels) or fillers.checked_version(labels) is not None
    if not is_checked and not predictions.is_whole_by_type(y_true):
        message = "expected class numbers as targets, got fractions. Round them, or take an argmax."
        labels = refusing(labels, predictions.has_fraction(y_true), where, message)
    return labels, _ranking(where, y_pred)


@_score
def accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 where an output equals its target, and 0 elsewhere."""
    y_true, y_pred = paired("accuracy", y_true, y_pred)
    if not predictions.is_whole_by_type(y_pred):
        is_score = predictions.has_fraction(y_pred) & ~predictions.has_fraction(y_true)
        message = (
            "expected class numbers as outputs, since Accuracy counts those that equal their "
            "targets, got fractions. For probabilities, give compile() the string 'accuracy', or "
            "use BinaryAccuracy or CategoricalAccuracy."
        )
        y_pred = refusing(y_pred, is_score, "accuracy", message)
    return ops.as_float(y_true == y_pred)


@_score
def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    """1 where an output is on its target's side of `threshold`, and 0 elsewhere, in their shape."""
    y_true, y_pred = paired("binary_accuracy", y_true, y_pred)
    if predictions.splits_probabilities(threshold):
        fix = "use BinaryAccuracy(threshold=0)"
        y_pred = predictions.probabilities("binary_accuracy", y_pred, fix)
    return ops.as_float(y_true == (y_pred > threshold))


@_score
def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 (...) where the best of the scores (..., classes) is the one-hot target's class, or
    else 0.
    """
    y_true, y_pred = paired("categorical_accuracy", y_true, y_pred)
    return ops.hits(_ranking("categorical_accuracy", y_pred), y_true)


@_score
def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 where the best of the scores (..., classes) is the label (...), or else 0."""
    where = "sparse_categorical_accuracy"
    labels, ranking = _labelled(where, y_true, y_pred)
    if are_checked(labels):
        return ops.hits(ranking, labels)
    # A label out of range is a miss, unless a mask or a weight leaves it out.
    if (checked := fillers.checked_version(labels)) is not None:
        checked = ops.reshape(ops.cast(checked, "int32"), labels.shape)
        return ops.where(checked == labels, ops.hits(ranking, checked), 0.0)
    return ops.as_float(ops.argmax(ranking, -1) == labels)


@_score
def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    """1 (...) where the one-hot target's class is among the `k` best scores (..., classes)."""
    where = "top_k_categorical_accuracy"
    y_true, y_pred = paired(where, y_true, y_pred)
    return ops.as_float(in_top_k(ops.argmax(y_true, -1), _ranking(where, y_pred), k))


@_score
def sparse_top_k_categorical_accuracy(
    y_true: Any, y_pred: Any, k: int = 5, from_sorted_ids: bool = False
) -> Tensor:
    """1 where the label (...) is among the `k` best scores (..., classes), or else 0.

    With `from_sorted_ids`, y_pred holds class numbers, the best first.
    """
    if from_sorted_ids:
        labels, ids = labelled("sparse_top_k_categorical_accuracy", y_true, y_pred)
        exact = (
            ops.cast(y_pred, "int32")
            if predictions.is_whole_by_type(ops.as_tensor(y_pred))
            else ids
        )
        return ops.max(ops.as_float(exact[..., :k] == labels[..., None]), -1)
    return ops.as_float(
        in_top_k(*_labelled("sparse_top_k_categorical_accuracy", y_true, y_pred), k)
    )


@_score
def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """The cosine between the vectors along `axis` of two arrays of one shape."""
    return losses.cosine_similarity(y_true, y_pred, axis) * -1.0


def _moments(where: str, y_true: Any, y_pred: Any, axis: int) -> list[Tensor]:
    """The covariance, the two variances, and the difference of the means."""
    y_true, y_pred = paired(where, y_true, y_pred)
    a, b = (y - ops.mean(y, axis, keepdims=True) for y in (y_true, y_pred))
    return [ops.mean(x, axis) for x in (a * b, a * a, b * b, y_true - y_pred)]


@_score
def pearson_correlation(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """Pearson's r of two arrays of one shape along `axis`, and 0 where either is constant."""
    covariance, first, second, _ = _moments("pearson_correlation", y_true, y_pred, axis)
    return divide_no_nan(covariance, ops.sqrt(first) * ops.sqrt(second))


@_score
def concordance_correlation(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """Lin's concordance of two arrays of one shape along `axis`. It is 1 only if they are equal."""
    covariance, first, second, bias = _moments("concordance_correlation", y_true, y_pred, axis)
    return 2.0 * covariance / (first + second + bias * bias + EPSILON)
