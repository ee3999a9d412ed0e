"""Calls a loss or a metric's function so that every weight, and the mask, has its effect."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON, divide_no_nan
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import current_effects, trace
from crosstrain._keras.config import is_ours
from crosstrain._keras.losses import fillers
from crosstrain._keras.losses.alignment import (
    leading,
    mask_of,
    masked_weights,
    paired,
    telling_axes,
)

# The mean, along the last axis, of an error in each element.
REGRESSIONS = frozenset(
    {
        *("mean_squared_error", "mean_absolute_error", "mean_absolute_percentage_error"),
        *("mean_squared_logarithmic_error", "huber", "log_cosh", "poisson"),
    }
)
MARGINS = frozenset({"hinge", "squared_hinge"})
BINARY = frozenset({"binary_crossentropy", "binary_focal_crossentropy"})
_OVERLAPS = frozenset({"dice", "tversky"})
_ELEMENTWISE = REGRESSIONS | MARGINS | BINARY


def built_in_name(function: Any) -> str:
    return function.__name__ if inspect.isfunction(function) and is_ours(function) else ""


class Weighted(NamedTuple):
    values: Tensor
    weights: Any  # times the mask; None for all ones
    mask: Tensor | None


@dataclass
class Formula:
    """A function of (y_true, y_pred), and what is known about it."""

    where: str
    call: Callable[[Any, Any], Any]
    name: str  # that of the built-in function, or empty for a user's own
    settings: Mapping[str, Any]

    def __call__(self, y_true: Any, y_pred: Any) -> Tensor:
        values = self.call(y_true, y_pred)
        if values is None:
            raise TypeError(f"{self.where}: expected it to return a tensor, got None.")
        return values if isinstance(values, Tensor) else ops.as_float(values)

    @property
    def axis(self) -> Any:
        return self.settings.get("axis", None if self.name in _OVERLAPS else -1)

    def weighted(self, y_true: Any, y_pred: Any, sample_weight: Any) -> Weighted:
        mask = mask_of(y_pred)
        sample_weight = None if sample_weight is None else ops.as_float(sample_weight)
        weights = masked_weights(self.where, sample_weight, mask)
        are_tensors = isinstance(y_true, Tensor) and isinstance(y_pred, Tensor)
        if weights is None or not are_tensors or not y_pred.size:
            values = self(y_true, y_pred)
        elif self.name in _OVERLAPS and self._pools(y_true, y_pred, weights):
            return self._overlap(y_true, y_pred, weights, mask)
        else:
            values = self._one_for_each(weights, y_true, y_pred)
        if (
            sample_weight is not None
            and sample_weight.size
            and telling_axes(sample_weight) > values.ndim
        ):
            raise ValueError(
                f"{self.where}: expected a value for each of the sample weights or class weights, "
                f"of shape {sample_weight.shape}, got values of shape {values.shape}, on which "
                "they would have no effect. Give one weight for each value, or make the function "
                "reduce only the last axis, as in mean(..., axis=-1)."
            )
        if mask is not None and mask.size and telling_axes(mask) > values.ndim:
            mask = ops.max(mask, range(values.ndim, mask.ndim))  # a sequence with a real step
        mask = mask_of(values, also=mask)
        return Weighted(ops.as_float(values), masked_weights(self.where, sample_weight, mask), mask)

    def _one_for_each(self, weights: Tensor, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """The values, as fine as the weights if the formula allows, and free of fillers."""
        # A trial, only to see the values' shape.
        with trace() if current_effects() else contextlib.nullcontext():
            rank = self(y_true, y_pred).ndim
        axes = telling_axes(weights)
        if rank < axes and leading(weights, y_pred) is not None:
            has_one_unit = y_pred.shape[-1] == 1 and rank > 0 and self.name in ("", "crossentropy")
            if (self.name in _ELEMENTWISE and self.axis == -1) or has_one_unit:
                y_true, y_pred = (
                    ops.expand_dims(y, -1) for y in paired(self.where, y_true, y_pred)
                )
                rank += 1
        counts = self._where_it_counts(weights, y_true, y_pred)
        # A user's function that pools the steps may be looking for the fillers itself.
        if counts is None or (not self.name and rank < max(axes, 1)):
            return self(y_true, y_pred)
        if self.name == "cosine_similarity" and rank < axes:
            y_true, y_pred = paired(self.where, y_true, y_pred)
            counts = leading(counts, y_pred)
            y_pred = ops.where(counts, y_pred, 0.0)
        return self(self._without_fillers(y_true, y_pred, counts), y_pred)

    def _where_it_counts(self, weights: Tensor, y_true: Tensor, y_pred: Tensor) -> Tensor | None:
        counts = weights != 0.0
        if isinstance(self.axis, int) and y_true.ndim == y_pred.ndim > 0:
            axis = self.axis % y_true.ndim
            if axis < min(telling_axes(weights), y_true.ndim - 1):  # channels first
                counts = ops.expand_dims(counts, axis)
        return leading(counts, y_true)

    def _without_fillers(self, y_true: Tensor, y_pred: Tensor, counts: Tensor) -> Tensor:
        if classes := self._classes(y_true, y_pred):
            return fillers.with_labels_in_range(y_true, counts, classes)
        if self.name in ("circle", "ctc"):
            return y_true
        if self.name:
            # A hinge reads its targets as 0 and 1, or as -1 and 1, and 1 fits both.
            return fillers.replaced(y_true, counts, int(self.name in MARGINS))
        is_number = fillers.are_numbers(y_true)
        return y_true if is_number is None else fillers.replaced(y_true, counts | is_number)

    def _classes(self, y_true: Tensor, y_pred: Tensor) -> int:
        """How many there are, if the targets are class numbers."""
        if self.settings.get("from_sorted_ids"):
            return 0
        if self.name.startswith("sparse_") or self.name == "categorical_generalized_cross_entropy":
            return y_pred.shape[self.axis]
        rows = y_pred.shape[:-1]
        is_sparse = y_true.shape in (rows, (*rows, 1)) and y_pred.ndim and y_pred.shape[-1] > 1
        return y_pred.shape[-1] if is_sparse and self.name in ("", "crossentropy") else 0

    def usable(self, y_true: Tensor, y_pred: Tensor) -> Tensor | None:
        """Which targets the formula can take, or None if no filler can be told from them."""
        if self.name in ("", "circle", "ctc") or self.settings.get("from_sorted_ids"):
            return None
        if classes := self._classes(y_true, y_pred):
            return fillers.are_labels(y_true, classes)
        if self.name in MARGINS:
            return abs(y_true) <= 1
        if self.name == "accuracy":
            return y_true >= 0
        is_of_values = self.name in REGRESSIONS or self.name.endswith(
            ("_similarity", "_correlation")
        )
        return fillers.are_numbers(y_true) if is_of_values else fillers.are_shares(y_true)

    def _pools(self, y_true: Tensor, y_pred: Tensor, weights: Tensor) -> bool:
        """Whether the weights differ along an axis that an overlap sums."""
        y_true, _ = paired(self.where, y_true, y_pred)
        first = min(as_axes(self.axis, y_true.ndim, self.where), default=y_true.ndim)
        return telling_axes(weights) > first and leading(weights, y_true) is not None

    def _overlap(
        self, y_true: Tensor, y_pred: Tensor, weights: Tensor, mask: Tensor | None
    ) -> Weighted:
        """Dice or Tversky with the weights inside the sums, times the mean weight."""
        y_true, y_pred = paired(self.where, y_true, y_pred)
        weights, real = (
            ops.broadcast_to(leading(ops.as_float(x), y_true), y_true.shape)
            for x in (weights, 1.0 if mask is None else mask)
        )
        y_true = fillers.replaced(y_true, weights != 0.0)
        alpha, beta = (self.settings.get(name, 0.5) for name in ("alpha", "beta"))
        both = y_true * y_pred
        overlap, whole, weight = (
            ops.sum(weights * x, self.axis)
            for x in (both, both + alpha * (y_pred - both) + beta * (y_true - both), 1.0)
        )
        count = ops.sum(real, self.axis)
        values = 1.0 - overlap / (whole + EPSILON)
        return Weighted(values, divide_no_nan(weight, count), None if mask is None else count > 0.0)
