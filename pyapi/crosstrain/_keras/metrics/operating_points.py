"""The best that one rate can be, over the thresholds at which another is high enough."""

from typing import Any

import numpy as np

from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.metrics.metric import ratio
from crosstrain._keras.metrics.thresholds import Counting


class _OperatingPoint(Counting):
    _direction = "up"
    _for_logits = "apply a sigmoid to them"
    _best: str
    _bounded: str

    def __init__(
        self, least: float, num_thresholds: int, class_id: int | None, name: str | None, dtype: Any
    ) -> None:
        super().__init__(dtype, name)
        self.value = checks.number(self, self._bounded, least, 0, 1)
        setattr(self, self._bounded, self.value)
        self.num_thresholds = count = checks.count(self, "num_thresholds", num_thresholds)
        self.class_id = None if class_id is None else checks.count(self, "class_id", class_id, 0)
        self.thresholds = np.linspace(0, 1, count).tolist() if count > 1 else [0.5]
        self._is_grid = count > 1
        self._add_histogram()

    def _wants_probabilities(self, y_pred: Tensor) -> bool:
        return True

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self._count(*self._of_class(self.class_id, self._weighted(y_true, y_pred, sample_weight)))

    def result(self) -> Any:
        found, mistaken, rejected, missed = self._counts()
        recall = ratio(found, found + missed)
        rates = dict(
            recall=recall,
            sensitivity=recall,
            precision=ratio(found, found + mistaken),
            specificity=ratio(rejected, rejected + mistaken),
        )
        return rates[self._best][rates[self._bounded] >= self.value].max(initial=0.0)


class SensitivityAtSpecificity(_OperatingPoint):
    """The highest sensitivity at any threshold that gives at least this `specificity`.

    It takes labels of 0 and 1 and probabilities, of one shape, and tries `num_thresholds` even
    steps from 0 to 1. `class_id` picks one place along the last axis.
    """

    _best, _bounded = "sensitivity", "specificity"

    def __init__(
        self,
        specificity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(specificity, num_thresholds, class_id, name, dtype)


class SpecificityAtSensitivity(_OperatingPoint):
    """The highest specificity at any threshold that gives at least this `sensitivity`.

    It takes labels of 0 and 1 and probabilities, of one shape, and tries `num_thresholds` even
    steps from 0 to 1. `class_id` picks one place along the last axis.
    """

    _best, _bounded = "specificity", "sensitivity"

    def __init__(
        self,
        sensitivity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(sensitivity, num_thresholds, class_id, name, dtype)


class PrecisionAtRecall(_OperatingPoint):
    """The highest precision at any threshold that gives at least this `recall`.

    It takes labels of 0 and 1 and probabilities, of one shape, and tries `num_thresholds` even
    steps from 0 to 1. `class_id` picks one place along the last axis.
    """

    _best, _bounded = "precision", "recall"

    def __init__(
        self,
        recall: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(recall, num_thresholds, class_id, name, dtype)


class RecallAtPrecision(_OperatingPoint):
    """The highest recall at any threshold that gives at least this `precision`.

    It takes labels of 0 and 1 and probabilities, of one shape, and tries `num_thresholds` even
    steps from 0 to 1. `class_id` picks one place along the last axis.
    """

    _best, _bounded = "recall", "precision"

    def __init__(
        self,
        precision: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(precision, num_thresholds, class_id, name, dtype)
