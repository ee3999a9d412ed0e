"""Metrics, by name."""

from typing import Any

from crosstrain._graph.tensor import Shape
from crosstrain._keras.config import built_in, built_ins
from crosstrain._keras.identifiers import identified_callable
from crosstrain._keras.losses.functions import encoding

# Configs find the classes once they are imported.
from crosstrain._keras.metrics import means as means
from crosstrain._keras.metrics import overlaps as overlaps
from crosstrain._keras.metrics import thresholds as thresholds
from crosstrain._keras.metrics.metric import Metric as Metric
from crosstrain._keras.metrics.reductions import Mean as Mean
from crosstrain._keras.metrics.reductions import MeanMetricWrapper

for _name, _loss in built_ins("losses").items():
    if not isinstance(_loss, type) and _name not in built_ins("metrics"):
        built_in("metrics", _name)(_loss)


def get(identifier: Any) -> Any:
    """A Metric, or None for None. A function is wrapped, and a name names the metric."""
    if identifier is None:
        return None
    found = identified_callable("metrics", "metric", identifier)
    metric = found if isinstance(found, Metric) else MeanMetricWrapper(found)
    if isinstance(identifier, str):
        metric.name = identifier
    return metric


def resolve(identifier: Any, y_true_shape: Shape, y_pred_shape: Shape) -> Metric:
    """Like `get`, but "accuracy" becomes the kind that suits the shapes."""
    if identifier is None:
        raise ValueError("Expected a metric's name, a Metric or a function, got None.")
    if not isinstance(identifier, str) or identifier.lower() not in ("accuracy", "acc"):
        return get(identifier)
    metric = get(f"{encoding(y_true_shape, y_pred_shape)}_accuracy")
    metric.name = identifier
    return metric
