"""Turns what a step returns into figures that the host can read after any number of steps."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.tensor import Constant, Placeholder, Shape, Tensor, ancestors
from crosstrain._graph.trace import current_effects
from crosstrain._keras.metrics import Metric
from crosstrain._keras.pending import Readers
from crosstrain._plan.plan import Plan
from crosstrain._training.shard import current_shard

Logs = dict[str, Any]


class _Latest(Metric):
    """A logged tensor's value in the last batch. As a metric, it is backed up and shared out."""

    def __init__(self, shape: Shape, name: str) -> None:
        super().__init__(name=name)
        self.value = self.add_variable(shape, "zeros", name="value")

    def update_state(self, value: Tensor) -> None:
        self.value.assign(value * current_shard().share)  # the ranks' parts are added up

    def result(self) -> Any:
        return self.value.numpy()


def readers_of(model: Any, mode: str, logs: Any, noted: Readers) -> dict[str, Callable[[], Any]]:
    """For each name in the logs, a function that gives its present value."""
    where = f"{model._where}: {mode}_step"
    if not isinstance(logs, Mapping):
        raise TypeError(
            f"{where}: expected it to return a dict of figures, such as {{'loss': loss}}, got "
            f"{'None' if logs is None else type(logs).__name__}."
        )
    readers: dict[str, Callable[[], Any]] = {}
    for name, value in _flattened(logs):
        if not (isinstance(value, int | float) or hasattr(value, "__array__")):
            raise TypeError(
                f"{where}: expected a tensor or a number for the figure '{name}', got {value!r}."
                + (" Call its result()." if isinstance(value, Metric) else "")
            )
        if current_effects() is None:
            readers[name] = np.array(value).copy
        elif reader := _from_metrics(ops.as_tensor(value), noted, model):
            readers[name] = reader
        else:
            x = ops.cast(value, "float32")
            latest = model._latest.get((mode, name))
            if latest is None or latest.value.shape != x.shape:
                if latest is not None:
                    raise ValueError(
                        f"{where}: expected the figure '{name}' to keep its shape "
                        f"{latest.value.shape}, got {x.shape}. Log its mean."
                    )
                latest = model._latest[mode, name] = _Latest(x.shape, name)
            latest.update_state(x)
            readers[name] = latest.result
    return readers


def _from_metrics(x: Tensor, noted: Readers, model: Any) -> Callable[[], Any] | None:
    """None unless the tensor is a metric's result, or is computed from such results alone."""
    if x in noted:
        return noted[x]
    leaves = [each for each in ancestors([x], noted) if each in noted or not each.node]
    results = {each: Placeholder(each.shape, each.dtype) for each in leaves if each in noted}
    if not results or not all(each in noted or isinstance(each, Constant) for each in leaves):
        return None
    plan = Plan([x], workspace=model._eager_plans.workspace, replacements=results)
    sources = {stand_in: noted[each] for each, stand_in in results.items()}
    return lambda: plan({stand_in: np.asarray(read()) for stand_in, read in sources.items()})[0]


def results_of(readers: Mapping[str, Callable[[], Any]]) -> Logs:
    values = {name: read() for name, read in readers.items()}
    return {name: _plain(value) for name, value in _flattened(values)}


def _flattened(logs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in logs.items():
        yield from _flattened(value) if isinstance(value, Mapping) else [(name, value)]


def _plain(value: Any) -> Any:
    value = value.numpy() if isinstance(value, Tensor) else value
    return value if getattr(value, "ndim", 0) else float(value)
