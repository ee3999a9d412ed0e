"""Scores as functions of (y_true, y_pred), which give a value for each sample."""

from collections.abc import Callable
from typing import Any, TypeVar

from crosstrain._graph import ops
from crosstrain._graph.composed.entropies import are_checked, softmax_logits
from crosstrain._graph.composed.selection import in_top_k
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.engine.symbolic import recorded
from crosstrain._keras.losses import functions as losses
from crosstrain._keras.losses.alignment import labelled, paired

_Function = TypeVar("_Function", bound=Callable[..., Any])
SCORES: list[Callable[..., Any]] = []  # higher is better


def _score(function: _Function) -> _Function:
    public = recorded(function, "metrics")
    SCORES.append(public)
    return public


def _ranking(y_pred: Tensor) -> Tensor:
    """Logits rank the classes as their softmax does, and the loss's kernel has read them anyway."""
    logits = softmax_logits(y_pred)
    return y_pred if logits is None else logits


@_score
def accuracy(y_true: Any, y_pred: Any) -> Tensor:
    return ops.as_float(ops.equal(*paired("accuracy", y_true, y_pred)))


@_score
def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    y_true, y_pred = paired("binary_accuracy", y_true, y_pred)
    return ops.as_float(y_true == (y_pred > threshold))


@_score
def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = paired("categorical_accuracy", y_true, y_pred)
    return ops.hits(_ranking(y_pred), y_true)


@_score
def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    labels, y_pred = labelled("sparse_categorical_accuracy", y_true, y_pred)
    if are_checked(labels):
        return ops.hits(_ranking(y_pred), labels)
    # A label that the loss ignores, such as 255, is a miss rather than an error.
    return ops.as_float(ops.argmax(_ranking(y_pred), -1) == labels)


@_score
def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    y_true, y_pred = paired("top_k_categorical_accuracy", y_true, y_pred)
    return ops.as_float(in_top_k(ops.argmax(y_true, -1), _ranking(y_pred), k))


@_score
def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    labels, y_pred = labelled("sparse_top_k_categorical_accuracy", y_true, y_pred)
    return ops.as_float(in_top_k(labels, _ranking(y_pred), k))


@_score
def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    return losses.cosine_similarity(y_true, y_pred, axis) * -1.0
