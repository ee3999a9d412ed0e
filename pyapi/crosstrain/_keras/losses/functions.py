"""Losses as functions of (y_true, y_pred), which give a value for each sample."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from crosstrain._graph import ops
from crosstrain._graph.composed import entropies
from crosstrain._graph.composed.arithmetic import EPSILON, all, clip, normalize
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._keras import checks
from crosstrain._keras.config import built_in
from crosstrain._keras.losses.alignment import labelled, paired
from crosstrain._keras.symbolic import recorded

_Function = TypeVar("_Function", bound=Callable[..., Any])


def loss_function(function: _Function) -> _Function:
    return recorded(function, "losses")


@loss_function
def mean_squared_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of (y_pred - y_true)² along the last axis.

    y_true and y_pred have the shape (..., n), and the result (...).

    >>> keras.losses.mean_squared_error([[0.0, 0.0]], [[1.0, 3.0]]).numpy().tolist()
    [5.0]
    """
    y_true, y_pred = paired("mean_squared_error", y_true, y_pred)
    return ops.mean(ops.square(y_pred - y_true), -1)


@loss_function
def mean_absolute_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of |y_pred - y_true| along the last axis.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = paired("mean_absolute_error", y_true, y_pred)
    return ops.mean(abs(y_pred - y_true), -1)


@loss_function
def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Tensor:
    """100 times the mean of |y_pred - y_true| / |y_true| along the last axis.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = paired("mean_absolute_percentage_error", y_true, y_pred)
    return ops.mean(abs(y_pred - y_true) / ops.maximum(abs(y_true), EPSILON), -1) * 100.0


@loss_function
def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of (log(1 + y_pred) - log(1 + y_true))² along the last axis.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    pair = paired("mean_squared_logarithmic_error", y_true, y_pred)
    return mean_squared_error(*(ops.log1p(ops.maximum(y, EPSILON)) for y in pair))


@loss_function
def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """Minus the cosine between the vectors along `axis`, so that -1 is a perfect match.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = paired("cosine_similarity", y_true, y_pred)
    return ops.sum(normalize(y_true, axis) * normalize(y_pred, axis), axis) * -1.0


@loss_function
def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Tensor:
    """The mean of a loss that is half the squared error up to `delta`, and linear beyond it.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = paired("huber", y_true, y_pred)
    error = abs(y_pred - y_true)
    return ops.mean(ops.where(error <= delta, 0.5 * error**2, delta * (error - 0.5 * delta)), -1)


@loss_function
def log_cosh(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of log(cosh(y_pred - y_true)) along the last axis.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = paired("log_cosh", y_true, y_pred)
    error = abs(y_pred - y_true)
    # The form for large errors would cancel a small one's digits.
    small = ops.log1p(0.5 * ops.square(ops.expm1(error)) * ops.exp(-error))
    large = error + ops.log1p(ops.exp(-2.0 * error)) - math.log(2)
    return ops.mean(ops.where(error < 1.0, small, large), -1)


def _margin_shortfall(where: str, y_true: Any, y_pred: Any) -> Tensor:
    """A batch whose targets are all 0 or 1 is read as -1 and 1."""
    y_true, y_pred = paired(where, y_true, y_pred)
    is_binary = all((y_true == 0.0) | (y_true == 1.0))
    return ops.maximum(1.0 - ops.where(is_binary, 2.0 * y_true - 1.0, y_true) * y_pred, 0.0)


@loss_function
def hinge(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of max(1 - y_true y_pred, 0). Targets are -1 and 1, or 0 and 1.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    return ops.mean(_margin_shortfall("hinge", y_true, y_pred), -1)


@loss_function
def squared_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of max(1 - y_true y_pred, 0)². Targets are -1 and 1, or 0 and 1.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    return ops.mean(ops.square(_margin_shortfall("squared_hinge", y_true, y_pred)), -1)


@loss_function
def categorical_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """How far the right class's score falls short of the best other's plus 1. Targets are one-hot.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = paired("categorical_hinge", y_true, y_pred)
    best_wrong, right = ops.max((1.0 - y_true) * y_pred, -1), ops.sum(y_true * y_pred, -1)
    return ops.maximum(best_wrong - right + 1.0, 0.0)


@loss_function
def kl_divergence(y_true: Any, y_pred: Any) -> Tensor:
    """The sum of y_true log(y_true / y_pred), for distributions along the last axis.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = (clip(y, EPSILON, 1.0) for y in paired("kl_divergence", y_true, y_pred))
    return ops.sum(y_true * ops.log(y_true / y_pred), -1)


@loss_function
def poisson(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of y_pred - y_true log(y_pred), for counts and their predicted rates.

    y_true and y_pred have the shape (..., n), and the result (...).
    """
    y_true, y_pred = paired("poisson", y_true, y_pred)
    return ops.mean(y_pred - y_true * ops.log(y_pred + EPSILON), -1)


@loss_function
def tversky(
    y_true: Any, y_pred: Any, alpha: float = 0.5, beta: float = 0.5, axis: Any = None
) -> Tensor:
    """1 - TP / (TP + alpha FP + beta FN), for masks and probabilities of one shape.

    The sums run over `axis`, or over everything.
    """
    y_true, y_pred = paired("tversky", y_true, y_pred)
    overlap = y_true * y_pred
    whole = overlap + alpha * (y_pred - overlap) + beta * (y_true - overlap)
    return 1.0 - ops.sum(overlap, axis) / (ops.sum(whole, axis) + EPSILON)


@loss_function
def dice(y_true: Any, y_pred: Any, axis: Any = None) -> Tensor:
    """1 - 2 Σ y_true y_pred / Σ (y_true + y_pred), for masks and probabilities of one shape.

    The sums run over `axis`, or over everything.
    """
    y_true, y_pred = paired("dice", y_true, y_pred)
    return 1.0 - 2.0 * ops.sum(y_true * y_pred, axis) / (ops.sum(y_true + y_pred, axis) + EPSILON)


def _smoothed(where: str, y_true: Tensor, smoothing: float, classes: int) -> Tensor:
    smoothing = checks.number(where, "label_smoothing", smoothing, 0, 1)
    return y_true * (1.0 - smoothing) + smoothing / classes


def _classes(where: str, y_pred: Tensor, axis: int) -> int:
    if y_pred.shape[axis] == 1:
        raise ValueError(
            f"{where}: expected outputs with a score for each of several classes, got shape "
            f"{y_pred.shape}, whose loss is always 0. For one unit, use binary_crossentropy."
        )
    return y_pred.shape[axis]


@loss_function
def binary_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """The mean along `axis` of the cross-entropy of targets from 0 to 1, and outputs of their
    shape.

    The arguments are those of `BinaryCrossentropy`.
    """
    y_true, y_pred = paired("binary_crossentropy", y_true, y_pred)
    y_true = _smoothed("binary_crossentropy", y_true, label_smoothing, 2)
    return ops.mean(entropies.binary_crossentropy(y_true, y_pred, from_logits), axis)


@loss_function
def categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """The cross-entropy (...) of one-hot targets and scores, both (..., classes).

    The arguments are those of `CategoricalCrossentropy`.
    """
    where = "categorical_crossentropy"
    y_true, y_pred = paired(where, y_true, y_pred)
    y_true = _smoothed(where, y_true, label_smoothing, _classes(where, y_pred, axis))
    return entropies.categorical_crossentropy(y_true, y_pred, from_logits, axis)


@loss_function
def sparse_categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy (...) of class numbers (...) and scores (..., classes).

    The arguments are those of `SparseCategoricalCrossentropy`.
    """
    where = "sparse_categorical_crossentropy"
    _classes(where, ops.as_tensor(y_pred), axis)
    labels, y_pred = labelled(where, y_true, y_pred, axis)
    counts = None if ignore_class is None else labels != ignore_class
    if counts is not None:
        labels = ops.where(counts, labels, 0)
    losses = entropies.sparse_categorical_crossentropy(labels, y_pred, from_logits, axis)
    if checks.number(where, "label_smoothing", label_smoothing, 0, 1):
        against_all = -ops.mean(entropies.log_probabilities(y_pred, from_logits, axis), -1)
        losses = (1.0 - label_smoothing) * losses + label_smoothing * against_all
    if counts is not None:
        losses = ops.where(counts, losses, 0.0)
        losses._keras_mask = counts
    return losses


@loss_function
def binary_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """`binary_crossentropy` with each element scaled by (1 - p)^gamma, where p is its target's
    probability.

    The arguments are those of `BinaryFocalCrossentropy`.
    """
    y_true, y_pred = paired("binary_focal_crossentropy", y_true, y_pred)
    y_true = _smoothed("binary_focal_crossentropy", y_true, label_smoothing, 2)
    y_pred = ops.sigmoid(y_pred) if from_logits else y_pred
    doubt = y_true * entropies.complement(y_pred) + (1.0 - y_true) * y_pred
    # Below a gamma of 1, the power's slope at zero is infinite.
    focus = ops.where(doubt == 0.0, ops.equal(gamma, 0), doubt**gamma)
    losses = focus * entropies.binary_crossentropy(y_true, y_pred)
    if apply_class_balancing:
        losses *= y_true * alpha + (1.0 - y_true) * (1.0 - alpha)
    return ops.mean(losses, axis)


@loss_function
def categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """`categorical_crossentropy` with each class's term scaled by alpha (1 - p)^gamma.

    The arguments are those of `CategoricalFocalCrossentropy`.
    """
    where = "categorical_focal_crossentropy"
    y_true, y_pred = paired(where, y_true, y_pred)
    y_true = _smoothed(where, y_true, label_smoothing, _classes(where, y_pred, axis))
    y_pred = ops.softmax(y_pred, axis) if from_logits else y_pred
    shares = entropies.clipped_shares(y_pred, axis)
    return ops.sum((1.0 - shares) ** gamma * alpha * -y_true * ops.log(shares), axis)


def encoding(y_true_shape: Shape, y_pred_shape: Shape) -> str:
    """How targets of this shape name their classes: binary, sparse_categorical or categorical."""
    if len(y_pred_shape) < 2 or y_pred_shape[-1] == 1:
        return "binary"
    is_sparse = len(y_true_shape) < len(y_pred_shape) or y_true_shape[-1] == 1
    return "sparse_categorical" if is_sparse else "categorical"


@loss_function
def crossentropy(y_true: Any, y_pred: Any) -> Tensor:
    """The cross-entropy that suits the shapes."""
    y_true, y_pred = ops.as_tensor(y_true), ops.as_tensor(y_pred)
    choices: dict[str, Callable[..., Tensor]] = {
        "binary": binary_crossentropy,
        "sparse_categorical": sparse_categorical_crossentropy,
        "categorical": categorical_crossentropy,
    }
    return choices[encoding(y_true.shape, y_pred.shape)](y_true, y_pred)


_SHORT_NAMES: dict[str, Callable[..., Tensor]] = dict(
    bce=binary_crossentropy,
    ce=crossentropy,
    kld=kl_divergence,
    mae=mean_absolute_error,
    mape=mean_absolute_percentage_error,
    mse=mean_squared_error,
    msle=mean_squared_logarithmic_error,
)
for _name, _function in _SHORT_NAMES.items():
    built_in("losses", _name)(built_in("losses", _name.upper())(_function))
