"""Running sums and means, and the regression metrics that are made of them."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_wide
from crosstrain._graph.foreign import host_array
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.config import built_ins
from crosstrain._keras.losses.alignment import along_leading_axes, weighted_pair
from crosstrain._keras.losses.loss import Loss
from crosstrain._keras.losses.weighting import BINARY, Formula, built_in_name
from crosstrain._keras.metrics import functions, predictions
from crosstrain._keras.metrics.metric import Metric, ratio, read


class Sum(Metric):
    """The sum of all the values that `update_state(values, sample_weight=None)` is given."""

    def __init__(self, name: str | None = "sum", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self._add_total("total")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        values = ops.as_float(values)
        if sample_weight is not None:
            values = ops.multiply(*along_leading_axes(self._where, values, sample_weight))
        self.total.add(values)

    def result(self) -> Any:
        return self.total.numpy()


class Mean(Metric):
    """The weighted mean of what `update_state(values, sample_weight=None)` is given.

    Each sample counts once, however many values it has.

    >>> tracker = keras.metrics.Mean(name="loss")
    >>> tracker.update_state(1.0)
    >>> tracker.update_state(3.0)
    >>> float(tracker.result())
    2.0
    """

    def __init__(self, name: str | None = "mean", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self._add_total("total")
        self.count = self._add_total("count")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        values = ops.as_float(values)
        if sample_weight is None:
            sample_weight = ops.full(values.shape[:1], 1.0)
        weights = ops.as_float(sample_weight)
        samples = values.shape[0] if values.ndim and weights.ndim else 1
        values, weights = along_leading_axes(self._where, values, weights)
        values *= weights
        if values.size:
            self.total.add(values * (samples / values.size))
            self.count.add(weights * (samples / weights.size))

    def result(self) -> Any:
        return ratio(self.total.numpy(), self.count.numpy())


class MeanMetricWrapper(Mean):
    """The mean of `fn(y_true, y_pred, **kwargs)` over the steps that are not masked."""

    def __init__(
        self, fn: Callable[..., Any], name: str | None = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name or getattr(fn, "name", getattr(fn, "__name__", None)), dtype)
        self._fn, self._settings = fn, kwargs
        vars(self).update({key: x for key, x in kwargs.items() if not hasattr(self, key)})
        if isinstance(fn, Loss) or fn in built_ins("losses").values():
            self._direction = "down"
        elif fn in functions.SCORES:
            self._direction = "up"

    @property
    def _formula(self) -> Formula:
        if isinstance(self._fn, Loss):
            return self._fn._formula
        call = functools.partial(self._fn, **self._settings)
        return Formula(self._where, call, built_in_name(self._fn), self._settings)

    def _wants_probabilities(self, y_pred: Tensor) -> bool:
        name, settings = self._formula.name, self._formula.settings
        if name == "binary_accuracy":
            return predictions.splits_probabilities(settings.get("threshold", 0.5))
        is_entropy = name.endswith("crossentropy") or name == "kl_divergence"
        return is_entropy and not settings.get("from_logits")

    def _usable(self, y_true: Tensor, y_pred: Tensor) -> Tensor | None:
        return self._formula.usable(y_true, y_pred)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        formula, y_true, y_pred = self._formula, _tensor(y_true), _tensor(y_pred)
        if not y_pred.size:
            return
        if self._wants_probabilities(y_pred) and formula.name != "binary_accuracy":
            mask, fix = y_pred._keras_mask, "use a cross-entropy class with from_logits=True"
            y_pred = predictions.probabilities(self._where, y_pred, fix, formula.name not in BINARY)
            y_pred._keras_mask = mask
        if isinstance(self._fn, Loss):
            if sample_weight is None:
                super().update_state(self._fn(y_true, y_pred))
                return
            y_true = ops.as_float(y_true)
        values, weights, _ = formula.weighted(y_true, y_pred, sample_weight)
        super().update_state(values, weights)


def _tensor(y: Any) -> Tensor:
    """Integers stay integers if they fit."""
    if isinstance(y, Tensor) or (isinstance(y, list | tuple) and y and isinstance(y[0], Tensor)):
        return ops.as_tensor(y)
    array = host_array(y, "A metric's input")
    return ops.as_tensor(array.astype(np.float32) if is_wide(array) else array)


class RootMeanSquaredError(Mean):
    """The root of the mean of (y_pred - y_true)² over all the data. Both have one shape."""

    _direction = "down"

    def __init__(self, name: str | None = "root_mean_squared_error", dtype: Any = None) -> None:
        super().__init__(name, dtype)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        y_true, y_pred, weights = weighted_pair(self._where, y_true, y_pred, sample_weight)
        if weights.size == 1:  # for each sample, so that batches count by their size
            weights = ops.broadcast_to(weights, y_pred.shape[:1] + weights.shape[1:])
        super().update_state(ops.square(y_pred - y_true), weights)

    def result(self) -> Any:
        return math.sqrt(ratio(self.total.numpy(), self.count.numpy()))


class R2Score(Metric):
    """The share of the targets' variance that the outputs explain. Both are (batch, outputs).

    Args:
        class_aggregation: "uniform_average", "variance_weighted_average", or None for each output.
        num_regressors: above 0, it gives the adjusted score.
    """

    _direction = "up"

    def __init__(
        self,
        class_aggregation: str | None = "uniform_average",
        num_regressors: int = 0,
        name: str | None = "r2_score",
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype, name)
        choices = ("uniform_average", "variance_weighted_average", None)
        self.class_aggregation = checks.choice(
            self, "class_aggregation", class_aggregation, choices
        )
        self.num_regressors = checks.count(self, "num_regressors", num_regressors, least=0)
        self.num_samples = self._add_total("num_samples")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y_true, y_pred, weights = weighted_pair(self._where, y_true, y_pred, sample_weight)
        if y_pred.ndim != 2:
            raise ValueError(f"{self._where}: expected (batch, outputs), got {y_pred.shape}.")
        if len(self._variables) == 1:
            for name in ("count", "mean", "variation", "residual"):
                self.add_variable(y_pred.shape[1:], "zeros", name=name)
        count, mean, variation, residual = self._variables[1:]
        weights = ops.broadcast_to(weights, y_true.shape)
        # Sums of squares about the running mean keep their digits on targets far from zero.
        old_count = ops.as_tensor(count)
        new_count = old_count + ops.sum(weights, 0)
        shift = ops.sum(weights * (y_true - mean), 0) / ops.maximum(new_count, 1e-30)
        spread = ops.sum(weights * ops.square(y_true - (mean + shift)), 0)
        variation.assign_add(spread + old_count * ops.square(shift))
        mean.assign_add(shift)
        count.assign(new_count)
        residual.assign_add(ops.sum(weights * ops.square(y_true - y_pred), 0))
        self.num_samples.add(ops.max(weights != 0.0, 1))

    def result(self) -> Any:
        if len(self._variables) == 1:
            return 0.0
        variation, residual = map(read, self._variables[3:])
        scores = np.where(residual == 0, 1.0, ratio(variation - residual, variation))
        if self.class_aggregation == "uniform_average":
            scores = scores.mean()
        elif self.class_aggregation:
            scores = ratio(scores @ variation, variation.sum())
        freedom = self.num_samples.numpy() - 1
        if self.num_regressors and self.num_regressors >= freedom:
            warnings.warn(
                f"{self._where} is not adjusted: it has too few samples for "
                f"{self.num_regressors} regressors.",
                stacklevel=3,
            )
        elif self.num_regressors:
            scores = 1 - (1 - scores) * freedom / (freedom - self.num_regressors)
        return scores
