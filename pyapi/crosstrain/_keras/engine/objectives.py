"""What `compile` was given: losses and metrics, matched to a model's outputs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor, scope
from crosstrain._graph.trace import untraced
from crosstrain._keras import losses, metrics, tree
from crosstrain._keras.names import unknown_name


class Objectives:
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
        self._output_losses: dict[int, metrics.Mean] = {}
        self._metrics: dict[str, tuple[int, bool, metrics.Metric]] | None = None

    def named_metrics(self, others: Sequence[metrics.Metric] = ()) -> dict[str, metrics.Metric]:
        """By their names in the logs, and in the order of the list that Keras's `evaluate` gives.

        Scripts unpack that list. In it, the metrics that the logs rename come last, sorted.
        """
        given = {name: entry[2] for name, entry in (self._metrics or {}).items()}
        renamed = {name: given[name] for name in sorted(given) if name != given[name].name}
        plain = (metric for name, metric in given.items() if name not in renamed)
        own = (x for x in others if not any(x is metric for metric in given.values()))
        first = (self.total, *plain, *self._output_losses.values(), *own)
        return {metric.name: metric for metric in first} | renamed

    def losses_for(self, y_pred: Any, names: Sequence[str]) -> list[Any]:
        """The loss of each output, or None."""
        return _Outputs(y_pred, names).each_of(self._losses, "loss", shared=True)

    def loss(self, y: Any, y_pred: Any, weights: Any, names: Sequence[str]) -> Tensor | None:
        """The weighted sum of the outputs' losses."""
        outputs = _Outputs(y_pred, names)
        functions = self.losses_for(y_pred, names)
        if all(function is None for function in functions):
            return None
        scales = outputs.each_of(self.arguments["loss_weights"], "loss_weights")
        targets = self._targets(outputs, y)
        sample_weights = outputs.each_of(weights, "sample_weight", shared=True)
        total = ops.full((), 0.0)
        scored = [i for i in outputs.order_in(self._losses) if functions[i] is not None]
        for index in scored:
            function = functions[index]
            prediction, name = outputs.tensors[index], outputs.names[index]
            if targets[index] is None:
                raise ValueError(
                    f"Expected targets y for the output '{name}', which has a loss, got none."
                )
            with scope(function.name):
                value = function(targets[index], prediction, sample_weights[index])
            if len(scored) > 1:
                if index not in self._output_losses:
                    with untraced():
                        stem = name if outputs.are_named else function.name
                        taken = {metric.name for metric in self._output_losses.values()}
                        suffix = f"_{index}" if f"{stem}_loss" in taken else ""
                        self._output_losses[index] = metrics.Mean(name=f"{stem}{suffix}_loss")
                self._output_losses[index].update_state(value, sample_weight=len(prediction))
            total = total + ops.sum(value) * (1.0 if scales[index] is None else scales[index])
        return total

    def update_metrics(self, y: Any, y_pred: Any, weights: Any, names: Sequence[str]) -> None:
        if not any(x is not None for x in tree.flatten(self._metric_arguments)):
            return
        outputs = _Outputs(y_pred, names)
        targets = self._targets(outputs, y)
        sample_weights = outputs.each_of(weights, "sample_weight", shared=True)
        if self._metrics is None:
            with untraced():
                self._metrics = self._resolve_metrics(outputs, targets)
        for name, (index, is_weighted, metric) in self._metrics.items():
            with scope(name):
                extra = {"sample_weight": sample_weights[index]} if is_weighted else {}
                metric.update_state(targets[index], outputs.tensors[index], **extra)

    def _targets(self, outputs: "_Outputs", y: Any) -> list[Any]:
        """The outputs that have no loss may be left out."""
        functions = outputs.each_of(self._losses, "loss", shared=True)
        given = [y] if isinstance(y, Tensor) else list(y) if isinstance(y, list | tuple) else []
        if 0 < len(given) == sum(function is not None for function in functions) < len(functions):
            return [None if function is None else given.pop(0) for function in functions]
        return outputs.each_of(y, "y")

    @property
    def _metric_arguments(self) -> list[Any]:
        return [self.arguments["metrics"], self.arguments["weighted_metrics"]]

    def _resolve_metrics(
        self, outputs: "_Outputs", targets: list[Any]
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


class _Outputs:
    def __init__(self, nest: Any, names: Sequence[str]) -> None:
        self.tensors: list[Tensor] = tree.flatten(nest)
        if isinstance(nest, dict) and len(nest) == len(self.tensors):
            names = sorted(nest, key=str)
        self.are_named = bool(names)
        self.names = list(names) or [f"output_{index}" for index in range(len(self.tensors))]
        self._nest = nest

    def order_in(self, written: Any) -> list[int]:
        """The outputs' numbers: for a dict of outputs, in the order of a dict about them."""
        are_dicts = isinstance(self._nest, dict) and isinstance(written, dict)
        if are_dicts and set(written) <= set(self.names):
            return [self.names.index(name) for name in written]
        return list(range(len(self.tensors)))

    def each_of(self, given: Any, what: str, shared: bool = False) -> list[Any]:
        """One entry for each output, from a list, a dict by name, or if `shared`, a lone value."""
        count = len(self.tensors)
        if isinstance(given, dict | list | tuple) and tree.outline(given) == tree.outline(
            self._nest
        ):
            return tree.flatten(given)
        if isinstance(given, dict):
            for key in given:
                if key not in self.names:
                    raise unknown_name(f"output, in {what}:", key, self.names)
            return [given.get(name) for name in self.names]
        if not isinstance(given, list | tuple):
            given = [given] * (count if shared or given is None else 1)
        if len(given) != count:
            raise ValueError(
                f"Expected {what} to have one entry for each of the outputs {self.names}, "
                f"got {len(given)}. Give a list of that length, or a dict by name."
            )
        return list(given)
