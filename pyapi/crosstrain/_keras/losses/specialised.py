"""Losses for unaligned sequences, for embeddings and for noisy labels."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import entropies
from crosstrain._graph.composed.ctc import ctc_loss
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.losses.alignment import labelled
from crosstrain._keras.losses.functions import loss_function
from crosstrain._keras.losses.loss import MEAN, LossFunctionWrapper

_NEVER = -1e30  # a logit that counts for nothing, and keeps gradients finite


@loss_function
def ctc(y_true: Any, y_pred: Any) -> Tensor:
    """Connectionist temporal classification, for labels (batch, n).

    The outputs are logits (batch, steps, classes). Class 0 is the blank, and also pads
    the labels at their end.
    """
    labels, logits = ops.cast(y_true, "int32"), ops.as_float(y_pred)
    if (labels.ndim, logits.ndim) != (2, 3):
        raise ValueError(
            "ctc: expected labels (batch, n) and logits (batch, steps, classes), got "
            f"{labels.shape} and {logits.shape}."
        )
    steps = ops.full(logits.shape[:1], logits.shape[1], "int32")
    return ctc_loss(labels, logits, ops.sum(ops.cast(labels != 0, "int32"), -1), steps)


@loss_function
def circle(
    y_true: Any,
    y_pred: Any,
    ref_labels: Any = None,
    ref_embeddings: Any = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Tensor:
    """Circle loss (Sun et al., 2020), of labels (batch,) and unit embeddings (batch, size).

    Each sample is compared with the references, which are the batch itself by default. One that
    has no positive or no negative among them is masked. The arguments are those of `Circle`.
    """
    if (ref_labels is None) != (ref_embeddings is None):
        raise ValueError("circle: expected both ref_labels and ref_embeddings, or neither.")
    labels, points = labelled("circle", y_true, y_pred)
    if points.ndim != 2:
        raise ValueError(f"circle: expected embeddings (batch, size), got {points.shape}.")
    others, references = (
        (labels, points) if ref_labels is None else labelled("circle", ref_labels, ref_embeddings)
    )
    distance = ops.maximum(1.0 - points @ references.T, 0.0)
    is_positive, is_negative = labels[:, None] == others, labels[:, None] != others
    if remove_diagonal:
        is_positive &= ops.position((len(labels), 1)) != ops.position(len(others))
    pull = (distance + margin) * (distance - margin)
    push = ops.relu(1.0 + margin - distance) * (1.0 - margin - distance)
    logit = _pooled(gamma * pull, is_positive) + _pooled(gamma * push, is_negative)
    losses = ops.relu(logit) + ops.log1p(ops.exp(-abs(logit)))
    losses._keras_mask = losses > 0.0
    return losses


def _pooled(logits: Tensor, counts: Tensor) -> Tensor:
    """The log-sum-exp of the logits that count in each row."""
    logits = ops.where(counts, logits, _NEVER)
    top = ops.stop_gradient(ops.max(logits, -1, keepdims=True))
    return top[:, 0] + ops.log(ops.sum(ops.exp(logits - top), -1))


@loss_function
def categorical_generalized_cross_entropy(y_true: Any, y_pred: Any, q: float) -> Tensor:
    """(1 - p^q) / q, where p is what probabilities (..., classes) give to the labels (...)."""
    where = "categorical_generalized_cross_entropy"
    labels, y_pred = labelled(where, y_true, y_pred)
    is_label = labels[..., None] == ops.position(y_pred.shape[-1])
    # Below a q of 1, the power's slope at zero is infinite.
    p = ops.maximum(ops.sum(ops.where(is_label, y_pred, 0.0), -1), 1e-30)
    return (1.0 - p ** checks.positive(where, "q", q)) / q


@loss_function
def sparse_categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
) -> Tensor:
    """-alpha (1 - p)^gamma log p, where p is what scores (..., classes) give to the labels (...).

    The arguments are those of `SparseCategoricalFocalCrossentropy`.
    """
    where = "sparse_categorical_focal_crossentropy"
    labels, y_pred = labelled(where, y_true, y_pred, axis)
    counts = None if ignore_class is None else labels != ignore_class
    labels = labels if counts is None else ops.where(counts, labels, 0)
    entropy = entropies.sparse_categorical_crossentropy(labels, y_pred, from_logits, axis)
    alpha = ops.as_float(alpha)
    if alpha.shape not in ((), (y_pred.shape[axis],)):
        raise ValueError(f"{where}: expected one alpha, or one for each class, got {alpha.shape}.")
    doubt = ops.maximum(-ops.expm1(-entropy), 1e-30)
    losses = (ops.gather(alpha, labels, 0) if alpha.ndim else alpha) * doubt**gamma * entropy
    if counts is not None:
        losses = ops.where(counts, losses, 0.0)
        losses._keras_mask = counts
    return losses


class CTC(LossFunctionWrapper):
    """For sequences of labels whose places among the steps are unknown, as in speech. See `ctc`."""

    def __init__(self, reduction: str | None = MEAN, name: str = "ctc", dtype: Any = None) -> None:
        super().__init__(ctc, reduction, name, dtype)

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        return ctc(y_true, y_pred)  # the labels have an axis less, whatever the last extent


class Circle(LossFunctionWrapper):
    """Draws embeddings of one label together, and pushes the others apart.

    It takes labels (batch,) and embeddings (batch, size) of length 1.

    Args:
        gamma: the scale of the logits.
        margin: how much slack the cosine distances have.
        remove_diagonal: whether a sample does not count as its own positive.
    """

    def __init__(
        self,
        gamma: float = 80.0,
        margin: float = 0.4,
        remove_diagonal: bool = True,
        reduction: str | None = MEAN,
        name: str | None = "circle",
        dtype: Any = None,
    ) -> None:
        settings = dict(gamma=gamma, margin=margin, remove_diagonal=remove_diagonal)
        super().__init__(circle, reduction, name, dtype, **settings)


class CategoricalGeneralizedCrossEntropy(LossFunctionWrapper):
    """A loss for noisy labels (...), given probabilities (..., classes).

    A `q` near 0 gives the cross-entropy, and one near 1 the absolute error.
    """

    def __init__(
        self,
        q: float = 0.5,
        reduction: str | None = MEAN,
        name: str | None = "categorical_generalized_cross_entropy",
        dtype: Any = None,
    ) -> None:
        q = checks.positive(self, "q", checks.below_one(self, "q", q))
        super().__init__(categorical_generalized_cross_entropy, reduction, name, dtype, q=q)


class SparseCategoricalFocalCrossentropy(LossFunctionWrapper):
    """A cross-entropy of labels (...) and scores (..., classes) in which easy samples count less.

    Args:
        alpha: a factor for all classes, or a list of one for each.
        gamma: the power of 1 - p by which a sample's loss shrinks.
        from_logits: whether the scores are logits, and not probabilities.
        ignore_class: a label whose samples are left out.
        axis: that of the classes.
    """

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = "sparse_categorical_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        settings = dict(
            alpha=alpha, gamma=gamma, from_logits=from_logits, ignore_class=ignore_class, axis=axis
        )
        super().__init__(sparse_categorical_focal_crossentropy, reduction, name, dtype, **settings)
