"""Metrics of how scores above thresholds agree with true and false labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON, ceil, clip
from crosstrain._graph.composed.selection import one_hot, top_k
from crosstrain._graph.tensor import Constant, Tensor
from crosstrain._keras import checks
from crosstrain._keras.losses import fillers
from crosstrain._keras.losses.alignment import weighted_pair
from crosstrain._keras.metrics import predictions
from crosstrain._keras.metrics.metric import Metric, ratio, read

_MOST_COMPARED_CELLS = 16  # more are filled by a scatter


def _count_property(index: int) -> property:
    return property(
        lambda self: Constant(self._counts()[index].astype(np.float32)),
        doc="The weighted count so far, at each threshold.",
    )


class Counting(Metric):
    """Keeps a histogram of the scores between the thresholds, for true labels and for false ones.

    It is pooled, or there is one for each label of the last axis. The host makes the counts.
    """

    thresholds: list[float]
    _is_grid = False  # whether the thresholds are spread evenly from 0 to 1
    _for_logits = "pass thresholds=0"

    true_positives = _count_property(0)
    false_positives = _count_property(1)
    true_negatives = _count_property(2)
    false_negatives = _count_property(3)

    def _wants_probabilities(self, y_pred: Tensor) -> bool:
        return predictions.splits_probabilities(*self.thresholds)

    def _usable(self, y_true: Tensor, y_pred: Tensor) -> Tensor | None:
        return fillers.are_shares(y_true)

    def _add_histogram(self, *labels: int) -> None:
        shape = (len(self.thresholds) + 1, *labels, 2)
        self._histogram = self.add_variable(shape, "zeros", name="histogram")

    def _counts(self) -> list[NDArray[np.float64]]:
        """The true and false positives, then the true and false negatives, at each threshold."""
        histogram, ranks = read(self._histogram), np.argsort(np.argsort(self.thresholds))
        below = histogram.cumsum(0)[ranks]
        above = histogram[::-1].cumsum(0)[::-1][ranks + 1]
        return [above[..., 0], above[..., 1], below[..., 1], below[..., 0]]

    def _weighted(self, y_true: Any, y_pred: Any, sample_weight: Any) -> list[Tensor]:
        """The labels, the scores and the weights, in one shape."""
        y_true, y_pred, weights = weighted_pair(self._where, y_true, y_pred, sample_weight)
        if self._wants_probabilities(y_pred):
            y_pred = predictions.probabilities(self._where, y_pred, self._for_logits)
        return [y_true, y_pred, ops.broadcast_to(weights, y_pred.shape)]

    def _of_class(self, class_id: int | None, tensors: list[Tensor]) -> list[Tensor]:
        shape = tensors[0].shape
        if class_id is not None and (len(shape) < 2 or class_id >= shape[-1]):
            raise ValueError(
                f"{self._where}: expected outputs with a class {class_id}, got shape {shape}."
            )
        return tensors if class_id is None else [x[..., class_id] for x in tensors]

    def _count(self, labels: Tensor, scores: Tensor, weights: Tensor) -> None:
        shape, size = self._histogram.shape, self._histogram.size
        bins = self._thresholds_below(scores)
        if len(shape) == 3:
            bins = bins * shape[1] + ops.position(shape[1])
        cells, weights = (ops.reshape(x, -1) for x in (2 * bins + (labels == 0.0), weights))
        if size <= _MOST_COMPARED_CELLS:
            added = ops.sum(ops.where(cells == ops.position((size, 1)), weights, 0.0), 1)
        else:
            added = ops.scatter_add(weights, cells, size)
        self._histogram.assign_add(ops.reshape(added, shape))

    def _thresholds_below(self, scores: Tensor) -> Tensor:
        if not self._is_grid:
            return sum((scores > each for each in self.thresholds), ops.full((), 0, "int32"))
        gaps = len(self.thresholds) - 1
        least = int(self.thresholds[0] < 0)  # a score of 0 lies above that one
        return clip(ops.cast(ceil(clip(scores, 0.0, 1.0) * gaps), "int32"), least, gaps)


class _AtThresholds(Counting):
    """Gives a number for one threshold, and an array for several."""

    _default_threshold = 0.5

    def __init__(self, thresholds: Any = None, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(dtype, name)
        if thresholds is None:
            self.thresholds = [self._default_threshold]
        else:
            listed = np.ravel(thresholds)
            self.thresholds = [checks.number(self, "thresholds", x, 0, 1) for x in listed]
        self._add_histogram()

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self._count(*self._weighted(y_true, y_pred, sample_weight))

    def result(self) -> Any:
        values = self._values(*self._counts())
        return values[0] if len(values) == 1 else values

    def _values(self, *counts: NDArray[np.float64]) -> NDArray[np.float64]:
        raise NotImplementedError


class _Count(_AtThresholds):
    _index: int

    def _values(self, *counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return counts[self._index]


class TruePositives(_Count):
    """The weighted count of true labels whose score is above the threshold.

    It takes labels of 0 and 1 and probabilities, of one shape. A list of `thresholds` gives a
    result for each; the default is 0.5.
    """

    _index, _direction = 0, "up"


class FalsePositives(_Count):
    """The weighted count of false labels whose score is above the threshold.

    It takes labels of 0 and 1 and probabilities, of one shape. A list of `thresholds` gives a
    result for each; the default is 0.5.
    """

    _index, _direction = 1, "down"


class TrueNegatives(_Count):
    """The weighted count of false labels whose score is not above the threshold.

    It takes labels of 0 and 1 and probabilities, of one shape. A list of `thresholds` gives a
    result for each; the default is 0.5.
    """

    _index, _direction = 2, "up"


class FalseNegatives(_Count):
    """The weighted count of true labels whose score is not above the threshold.

    It takes labels of 0 and 1 and probabilities, of one shape. A list of `thresholds` gives a
    result for each; the default is 0.5.
    """

    _index, _direction = 3, "down"


class _Share(_AtThresholds):
    """The true positives, as a share of themselves and one kind of error."""

    _direction = "up"
    _errors: int

    def __init__(
        self,
        thresholds: Any = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        self.top_k = None if top_k is None else checks.count(self, "top_k", top_k)
        self.class_id = None if class_id is None else checks.count(self, "class_id", class_id, 0)
        if top_k is not None:
            self._default_threshold = -math.inf
        super().__init__(thresholds, name, dtype)

    def _weighted(self, y_true: Any, y_pred: Any, sample_weight: Any) -> list[Tensor]:
        labels, scores, weights = super()._weighted(y_true, y_pred, sample_weight)
        if self.top_k is not None:
            chosen = one_hot(top_k(scores, self.top_k)[1], scores.shape[-1])
            scores = ops.where(ops.max(chosen, -2), scores, -math.inf)
        return self._of_class(self.class_id, [labels, scores, weights])

    def _values(self, *counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return ratio(counts[0], counts[0] + counts[self._errors])


class Precision(_Share):
    """The share of the predicted positives that are true.

    It takes labels of 0 and 1 and probabilities, of one shape. A list of `thresholds` gives a
    result for each; the default is 0.5. `top_k` counts only each row's k best scores as positive,
    and `class_id` picks one place along the last axis.

    >>> float(keras.metrics.Precision()([1, 0, 1], [0.9, 0.8, 0.1]))
    0.5
    """

    _errors = 1


class Recall(_Share):
    """The share of the true labels that are predicted positive.

    It takes labels of 0 and 1 and probabilities, of one shape. A list of `thresholds` gives a
    result for each; the default is 0.5. `top_k` counts only each row's k best scores as positive,
    and `class_id` picks one place along the last axis.
    """

    _errors = 3


class AUC(Counting):
    """The area under the ROC curve or the precision-recall curve, from points at thresholds.

    It takes labels of 0 and 1 and probabilities, of one shape.

    Args:
        num_thresholds: how many points, evenly spread, unless `thresholds` lists them.
        curve: "ROC", "PR" or "PRGAIN".
        summation_method: "interpolation", or the bounds "minoring" and "majoring".
        multi_label: whether to average an area for each of (batch, labels), and not to pool them.
        num_labels: their number, if it is known beforehand.
        label_weights: a weight for each label.
        from_logits: whether the outputs are logits.

    >>> float(keras.metrics.AUC()([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]))
    0.75
    """

    _direction = "up"
    _for_logits = "pass from_logits=True"

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: Any = None,
        thresholds: Sequence[float] | None = None,
        multi_label: bool = False,
        num_labels: int | None = None,
        label_weights: Sequence[float] | None = None,
        from_logits: bool = False,
    ) -> None:
        super().__init__(dtype, name)
        self.curve = checks.choice(self, "curve", str(curve).upper(), ("ROC", "PR", "PRGAIN"))
        methods = ("interpolation", "minoring", "majoring")
        self.summation_method = checks.choice(
            self, "summation_method", str(summation_method).lower(), methods
        )
        self._is_grid = thresholds is None
        if thresholds is None:
            count = checks.count(self, "num_thresholds", num_thresholds, least=2)
            thresholds = np.linspace(0, 1, count)[1:-1].tolist()
        inner = sorted(checks.number(self, "thresholds", x, 0, 1) for x in thresholds)
        self.thresholds = [-EPSILON, *inner, 1 + EPSILON]
        self.num_thresholds = len(self.thresholds)
        self.multi_label, self.from_logits = multi_label, from_logits
        self.label_weights = None if label_weights is None else np.asarray(label_weights, float)
        if num_labels and not multi_label:
            raise ValueError("AUC: num_labels needs multi_label=True.")
        if num_labels or not multi_label:
            self._add_histogram(*([num_labels] if num_labels else []))

    def _wants_probabilities(self, y_pred: Tensor) -> bool:
        return not self.from_logits

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        labels, scores, weights = self._weighted(y_true, y_pred, sample_weight)
        if self.multi_label:
            expected = self._histogram.shape[1:-1] if self._variables else scores.shape[-1:]
            if scores.shape[1:] != expected:
                raise ValueError(
                    f"{self._where}: expected outputs (batch, {expected[0]}), got {scores.shape}."
                )
            if not self._variables:
                self._add_histogram(*expected)
        elif self.label_weights is not None:
            weights *= self.label_weights
        are_logits = self.from_logits and not predictions.is_activated(scores)
        self._count(labels, ops.sigmoid(scores) if are_logits else scores, weights)

    def result(self) -> Any:
        if not self._variables:
            return 0.0
        found, mistaken, rejected, missed = self._counts()
        recall = ratio(found, found + missed)
        if self.curve == "ROC":
            areas = self._strips(ratio(mistaken, mistaken + rejected), recall)
        elif self.curve == "PRGAIN":  # Flach and Kull, 2015
            odds = ratio(found + missed, rejected + mistaken)
            gain = np.where(found == 0, 0.0, np.maximum(1 - odds * ratio(missed, found), 0))
            areas = self._strips(gain, 1 - odds * ratio(mistaken, found))
        elif self.summation_method == "interpolation":
            areas = ratio(_interpolated_precision(found, found + mistaken), (found + missed)[1:])
        else:
            areas = self._strips(recall, ratio(found, found + mistaken))
        weights = self.label_weights if self.multi_label else None
        return np.average(areas.sum(0), weights=weights)

    def _strips(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
        height: dict[str, Any] = {"interpolation": np.mean, "minoring": np.min, "majoring": np.max}
        return (x[:-1] - x[1:]) * height[self.summation_method]([y[:-1], y[1:]], axis=0)


def _interpolated_precision(found: NDArray[Any], chosen: NDArray[Any]) -> NDArray[np.float64]:
    """The integral of precision over the true positives, between each two thresholds.

    The true positives are taken as linear in the number chosen (Davis and Goadrich, 2006).
    """
    gained = found[:-1] - found[1:]
    slope = ratio(gained, np.maximum(chosen[:-1] - chosen[1:], 0))
    growth = ratio(chosen[:-1], chosen[1:])
    logarithm = np.log(np.where(growth > 0, growth, 1.0))
    return slope * (gained + (found[1:] - slope * chosen[1:]) * logarithm)
