"""Metrics of the overlap between each true class and its prediction: F-scores and IoU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON
from crosstrain._graph.composed.entropies import are_checked
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.losses import fillers
from crosstrain._keras.losses.alignment import mask_of, masked_weights, weighted_pair, weights_of
from crosstrain._keras.metrics import predictions
from crosstrain._keras.metrics.metric import Metric, ratio, read


class FBetaScore(Metric):
    """The F-score, in which recall weighs `beta` times as much as precision.

    It takes targets of 0 and 1 and scores, both (batch, classes). Without a `threshold`, the best
    score of each row is the prediction, and a row of one score is split at 0.5. `average` is
    "micro", "macro" or "weighted", or None for a score for each class.
    """

    _direction = "up"

    def __init__(
        self,
        average: str | None = None,
        beta: float = 1.0,
        threshold: float | None = None,
        name: str | None = "fbeta_score",
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype, name)
        self.average = checks.choice(self, "average", average, (None, "micro", "macro", "weighted"))
        self.beta = checks.positive(self, "beta", beta)
        self.threshold = threshold and checks.number(self, "threshold", threshold, 0, 1)

    def _wants_probabilities(self, y_pred: Tensor) -> bool:
        return predictions.splits_probabilities(self._threshold_for(y_pred))

    def _threshold_for(self, y_pred: Tensor) -> float | None:
        return 0.5 if self.threshold is None and y_pred.shape[-1:] == (1,) else self.threshold

    def _usable(self, y_true: Tensor, y_pred: Tensor) -> Tensor | None:
        return fillers.are_shares(y_true)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y_true, y_pred, weights = weighted_pair(self._where, y_true, y_pred, sample_weight)
        if y_pred.ndim != 2:
            raise ValueError(f"{self._where}: expected (batch, classes), got {y_pred.shape}.")
        if not self._variables:
            for name in ("true_positives", "predicted", "actual"):
                self.add_variable(y_pred.shape[1:], "zeros", name=name)
        threshold = self._threshold_for(y_pred)
        if self._wants_probabilities(y_pred):
            y_pred = predictions.probabilities(self._where, y_pred, "pass threshold=0")
        if threshold is None:
            chosen = (y_pred >= ops.max(y_pred, -1, keepdims=True)) & (abs(y_pred) > 1e-9)
        else:
            chosen = y_pred > threshold
        for total, hits in zip(self._variables, (chosen * y_true, chosen, y_true), strict=True):
            total.assign_add(ops.sum(hits * weights, 0))

    def result(self) -> Any:
        if not self._variables:
            return 0.0
        counts = np.array([read(variable) for variable in self._variables])
        found, predicted, actual = counts.sum(1) if self.average == "micro" else counts
        precision, recall = found / (predicted + EPSILON), found / (actual + EPSILON)
        weight = self.beta**2
        scores = (1 + weight) * precision * recall / (weight * precision + recall + EPSILON)
        if self.average == "weighted":
            return ratio(scores @ actual, actual.sum())
        return scores.mean() if self.average else scores


class F1Score(FBetaScore):
    """The harmonic mean of precision and recall. `FBetaScore` explains the shapes and arguments."""

    def __init__(
        self,
        average: str | None = None,
        threshold: float | None = None,
        name: str | None = "f1_score",
        dtype: Any = None,
    ) -> None:
        super().__init__(average, 1.0, threshold, name, dtype)


class IoU(Metric):
    """The mean of intersection over union, over those of the target classes that occur.

    Args:
        num_classes: the size of the confusion matrix.
        target_class_ids: the classes to average over.
        ignore_class: a label that is left out.
        sparse_y_true, sparse_y_pred: whether they hold class numbers, and not scores along `axis`.
    """

    _direction = "up"

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        super().__init__(dtype, name)
        self.num_classes = checks.count(self, "num_classes", num_classes)
        self.target_class_ids = [
            int(checks.number(self, "target_class_ids", x, 0, num_classes - 1))
            for x in target_class_ids
        ]
        self.ignore_class, self.axis = ignore_class, axis
        self.sparse_y_true, self.sparse_y_pred = sparse_y_true, sparse_y_pred
        self.total_cm = self.add_variable((num_classes,) * 2, "zeros", name="confusion_matrix")

    def _usable(self, y_true: Tensor, y_pred: Tensor) -> Tensor | None:
        if self.sparse_y_true:
            return fillers.are_labels(y_true, self.num_classes)
        return fillers.are_shares(y_true)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        given = masked_weights(self._where, sample_weight, mask_of(y_pred))
        y_true, y_pred, classes = ops.as_tensor(y_true), ops.as_tensor(y_pred), self.num_classes
        if not y_pred.size:
            return
        actual = ops.cast(y_true, "int32") if self.sparse_y_true else self._best(y_true, "targets")
        predicted = self._predicted(y_pred)
        if actual.size != predicted.size:
            raise ValueError(
                f"{self._where}: expected a predicted class for each of the labels {actual.shape}, "
                f"got shape {predicted.shape}. For scores, pass sparse_y_pred=False; for one-hot "
                "targets, sparse_y_true=False."
            )
        weights = weights_of(self._where, actual, 1.0 if given is None else given)
        counts = weights != 0.0
        if self.ignore_class is not None:
            counts &= actual != self.ignore_class
        # The loss's check covers as many classes as there are scores.
        if self.sparse_y_true and (self.sparse_y_pred or not are_checked(actual)):
            message = (
                f"expected whole labels from 0 to {classes - 1}, got another. Raise num_classes, "
                "name a filler as ignore_class, or divide a mask of 0 and 255 by 255."
            )
            is_bad = counts & ~fillers.are_labels(y_true, classes)
            weights = refusing(weights, is_bad, self._where, message)
        predicted = ops.reshape(predicted, actual.shape)
        if self.sparse_y_pred and not isinstance(self, BinaryIoU):
            message = (
                f"expected class numbers from 0 to {classes - 1} as outputs, got probabilities or "
                "other numbers. For one probability each, use BinaryIoU; for a score for each "
                "class, pass sparse_y_pred=False."
            )
            is_bad = counts & ~ops.reshape(fillers.are_labels(y_pred, classes), actual.shape)
            weights = refusing(weights, is_bad, self._where, message)
        counts &= (ops.minimum(actual, predicted) >= 0) & (ops.maximum(actual, predicted) < classes)
        cells = ops.where(counts, actual * classes + predicted, 0)
        matrix = ops.scatter_add(ops.where(counts, weights, 0.0), cells, classes**2)
        self.total_cm.assign_add(ops.reshape(matrix, self.total_cm.shape))

    def _predicted(self, y_pred: Tensor) -> Tensor:
        return ops.cast(y_pred, "int32") if self.sparse_y_pred else self._best(y_pred, "outputs")

    def _best(self, scores: Tensor, what: str) -> Tensor:
        best = ops.argmax(scores, self.axis)
        if not 1 < scores.shape[self.axis] <= self.num_classes:
            raise ValueError(
                f"{self._where}: expected {what} with a score for each of {self.num_classes} "
                f"classes along axis {self.axis}, got shape {scores.shape}. For one probability "
                "each, use BinaryIoU; otherwise set num_classes and axis to match."
            )
        return best

    def result(self) -> Any:
        matrix, targets = read(self.total_cm), self.target_class_ids
        intersection = matrix.diagonal()[targets]
        union = (matrix.sum(0) + matrix.sum(1))[targets] - intersection
        return ratio(ratio(intersection, union).sum(), np.count_nonzero(union))


class BinaryIoU(IoU):
    """`IoU` of labels of 0 and 1, and probabilities of their shape, which `threshold` splits."""

    def __init__(
        self,
        target_class_ids: Sequence[int] = (0, 1),
        threshold: float = 0.5,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(2, target_class_ids, name, dtype)
        self.threshold = checks.number(self, "threshold", threshold)

    def _wants_probabilities(self, y_pred: Tensor) -> bool:
        return predictions.splits_probabilities(self.threshold)

    def _predicted(self, y_pred: Tensor) -> Tensor:
        if self._wants_probabilities(y_pred):
            y_pred = predictions.probabilities(self._where, y_pred, "pass threshold=0")
        return ops.cast(ops.greater_equal(y_pred, self.threshold), "int32")


class MeanIoU(IoU):
    """`IoU` over all of the classes."""

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        every = range(checks.count(self, "num_classes", num_classes))
        super().__init__(
            num_classes, every, name, dtype, ignore_class, sparse_y_true, sparse_y_pred, axis
        )


class OneHotIoU(IoU):
    """`IoU` of one-hot targets (..., classes), and scores of their shape."""

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(
            num_classes, target_class_ids, name, dtype, ignore_class, False, sparse_y_pred, axis
        )


class OneHotMeanIoU(MeanIoU):
    """`IoU` over all of the classes, of one-hot targets (..., classes) and scores of their
    shape.
    """

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(num_classes, name, dtype, ignore_class, False, sparse_y_pred, axis)
