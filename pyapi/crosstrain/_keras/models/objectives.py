"""What `compile` was given: losses and metrics, matched to a model's outputs."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor, scope
from crosstrain._graph.trace import untraced
from crosstrain._keras import losses, metrics, tree
from crosstrain._keras.config import is_ours
from crosstrain._keras.engine.layer import with_mask
from crosstrain._keras.losses.alignment import leading, mask_of, telling_axes
from crosstrain._keras.losses.weighting import Formula
from crosstrain._keras.metrics.predictions import as_the_loss_reads
from crosstrain._keras.models.outputs import Outputs, Term


class Objectives:
    scored_output: tuple[int, str] | None = None  # what `class_weight` has found out about it

    def __init__(self, loss: Any, loss_weights: Any, plain: Any, weighted: Any) -> None:
        self.arguments = dict(
            loss=loss, loss_weights=loss_weights, metrics=plain, weighted_metrics=weighted
        )
        self._losses = tree.map_leaves(lambda x: None if x is None else losses.get(x), loss)
        for identifier in tree.flatten([plain, weighted]):
            if isinstance(identifier, str):
                metrics.resolve(identifier, (1, 1), (1, 1))  # to report a misspelling at once
        for weight in tree.flatten(loss_weights):
            if weight is not None and not hasattr(weight, "__float__"):
                raise TypeError(f"compile: expected numbers in loss_weights, got {weight!r}.")
        self.total = metrics.Mean(name="loss")
        # Made when the outputs are first seen, since "accuracy" depends on their shapes.
        self._output_losses: dict[str, metrics.Mean] = {}
        self._metrics: dict[str, tuple[int, bool, metrics.Metric]] | None = None

    def named_metrics(self, others: Sequence[metrics.Metric] = ()) -> dict[str, metrics.Metric]:
        """By their names in the logs, and in the order of the list that Keras's `evaluate` gives.

        Scripts unpack that list. In it, the metrics that the logs rename come last, sorted.
        """
        given = self.given
        renamed = {name: given[name] for name in sorted(given) if name != given[name].name}
        plain = (metric for name, metric in given.items() if name not in renamed)
        own = (x for x in others if not any(x is metric for metric in given.values()))
        first = (self.total, *plain, *self._output_losses.values(), *own)
        return {metric.name: metric for metric in first} | renamed

    @property
    def has_metrics(self) -> bool:
        return any(x is not None for x in tree.flatten(self._metric_arguments))

    @property
    def given(self) -> dict[str, metrics.Metric]:
        """The metrics that `compile` was given, once they are matched to the outputs."""
        return {name: entry[2] for name, entry in (self._metrics or {}).items()}

    @property
    def first_loss(self) -> Formula | None:
        return next((x._formula for x in tree.flatten(self._losses) if x is not None), None)

    def losses_for(self, y_pred: Any, names: Sequence[str]) -> list[Any]:
        """The first loss that each output has to itself, or None."""
        outputs = Outputs(y_pred, names)
        terms = self._terms(outputs)
        own = ((term.loss for term in terms if term.part == n) for n in range(len(outputs.tensors)))
        return [next(losses, None) for losses in own]

    def _terms(self, outputs: Outputs) -> list[Term]:
        return outputs.terms(self._losses, self.arguments["loss_weights"])

    def loss(self, y: Any, y_pred: Any, weights: Any, names: Sequence[str]) -> Tensor | None:
        """The weighted sum of the outputs' losses."""
        outputs = Outputs(y_pred, names)
        if not (terms := self._terms(outputs)):
            return None
        targets, sample_weights = self._data(outputs, y, weights)
        total = ops.full((), 0.0)
        logged: dict[str, list[Tensor]] = {}
        for function, scale, part, name in terms:
            first, *_ = numbers = tree.flatten(part)
            for index in (index for index in numbers if targets[index] is None):
                raise ValueError(
                    f"Expected targets y for the output '{outputs.names[index]}', which has a "
                    "loss, got none."
                )
            y_true, prediction = (
                tree.map_leaves(x.__getitem__, part) for x in (targets, outputs.tensors)
            )
            with scope(function.name):
                value = function(y_true, prediction, sample_weights[first])
            name = name or function.name + (f"_{first}" if function.name in logged else "")
            logged.setdefault(name, []).append(value)
            total = total + ops.sum(value) * (1.0 if scale is None else scale)
        for name, values in logged.items() if len(terms) > 1 else ():
            if name not in self._output_losses:
                with untraced():
                    self._output_losses[name] = metrics.Mean(name=f"{name}_loss")
            rows = len(next((x for x in outputs.tensors if x.ndim), [0]))
            self._output_losses[name].update_state(
                functools.reduce(ops.add, values), sample_weight=rows
            )
        return total

    def update_metrics(self, y: Any, y_pred: Any, weights: Any, names: Sequence[str]) -> None:
        if not self.has_metrics:
            return
        outputs = Outputs(y_pred, names)
        functions = self.losses_for(y_pred, names)
        targets, sample_weights = self._data(outputs, y, weights)
        if self._metrics is None:
            with untraced():
                self._metrics = self._resolve_metrics(outputs, targets)
        for name, (index, is_weighted, metric) in self._metrics.items():
            with scope(name):
                extra = {"sample_weight": sample_weights[index]} if is_weighted else {}
                data = targets[index], outputs.tensors[index], sample_weights[index]
                metric.update_state(*_inputs_of(metric, functions[index], *data), **extra)

    def _data(self, outputs: Outputs, y: Any, weights: Any) -> tuple[list[Any], list[Any]]:
        """Each output's targets and weights. The outputs that have no loss may be left out."""
        scored = {index for term in self._terms(outputs) for index in tree.flatten(term.part)}
        count = len(outputs.tensors)

        def spread(given: Any, what: str, shared: bool) -> list[Any]:
            items = [given] if isinstance(given, Tensor) and not shared else given
            if isinstance(items, list | tuple) and 0 < len(items) == len(scored) < count:
                flat = tree.flatten(items)
                if len(flat) == len(scored):
                    return [flat.pop(0) if index in scored else None for index in range(count)]
            return outputs.one_for_each(given, what, shared)

        return spread(y, "y", False), spread(weights, "sample_weight", True)

    @property
    def _metric_arguments(self) -> list[Any]:
        return [self.arguments["metrics"], self.arguments["weighted_metrics"]]

    def _resolve_metrics(
        self, outputs: Outputs, targets: list[Any]
    ) -> dict[str, tuple[int, bool, metrics.Metric]]:
        resolved: dict[str, tuple[int, bool, metrics.Metric]] = {}
        repeats: Counter[str] = Counter()
        is_single = len(outputs.tensors) == 1
        for is_weighted, given in enumerate(self._metric_arguments):
            what = "weighted_metrics" if is_weighted else "metrics"
            groups = (
                [given]
                if is_single and not isinstance(given, dict)
                else outputs.each_of(given, what)
            )
            for index, group in enumerate(groups):
                for identifier in (x for x in tree.flatten(group) if x is not None):
                    if targets[index] is None:
                        raise ValueError(
                            f"Expected targets y for the metric {identifier!r}, got none."
                        )
                    metric = metrics.resolve(
                        identifier, targets[index].shape, outputs.tensors[index].shape
                    )
                    prefix = (
                        f"{outputs.names[index]}_" if outputs.are_named and not is_single else ""
                    )
                    name = prefix + metric.name
                    if is_weighted and name in resolved:
                        name = f"{prefix}weighted_{metric.name}"
                    repeats[name] += 1
                    suffix = f"_{repeats[name] - 1}" if repeats[name] > 1 else ""
                    resolved[name + suffix] = index, bool(is_weighted), metric
        return resolved


class CompiledMetrics(metrics.Metric):
    """All of `compile`'s metrics as one, for a step that loops over `model.metrics`."""

    def __init__(self, objectives: Objectives, output_names: Sequence[str]) -> None:
        super().__init__(name="compile_metrics")
        self._objectives, self._output_names = objectives, output_names

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self._objectives.update_metrics(y_true, y_pred, sample_weight, self._output_names)

    def result(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, metric in self._objectives.given.items():
            result = metric.result()
            found |= result if isinstance(result, dict) else {name: result}
        return found

    def reset_state(self) -> None:
        for metric in self._objectives.given.values():
            metric.reset_state()

    def _family(self) -> list[metrics.Metric]:
        return [member for metric in self._objectives.given.values() for member in metric._family()]


def _inputs_of(
    metric: metrics.Metric, loss: Any, y_true: Any, y_pred: Tensor, weights: Any
) -> tuple[Any, Tensor]:
    """The targets and outputs for a built-in metric, given what the loss says about them."""
    if not is_ours(type(metric).update_state) or not isinstance(y_true, Tensor):
        return y_true, y_pred
    mask = y_pred._keras_mask
    if loss is not None and metric._wants_probabilities(y_pred):
        y_true, y_pred = as_the_loss_reads(loss._formula, y_true, y_pred)
    # Even a metric that takes no weights leaves out the fillers that the loss does.
    spared = [] if weights is None else [ops.as_float(weights) == 0.0]
    if getattr(loss, "ignore_class", None) is not None:
        spared.append(y_true == loss.ignore_class)
    y_pred = with_mask(y_pred, mask)
    for is_spared in spared:
        usable = metric._usable(y_true, y_pred)
        if usable is not None and (aligned := leading(is_spared, y_true)) is not None:
            axes = range(max(telling_axes(is_spared), 1), y_true.ndim)
            y_pred = with_mask(y_pred, mask_of(y_pred, also=ops.min(usable | ~aligned, axes)))
    return y_true, y_pred
