"""Metrics, by name."""

from typing import Any

from crosstrain._graph.tensor import Shape
from crosstrain._keras.config import built_in, built_ins
from crosstrain._keras.identifiers import identified_callable
from crosstrain._keras.losses.functions import encoding
from crosstrain._keras.losses.weighting import built_in_name

# Configs find the classes once they are imported.
from crosstrain._keras.metrics import means as means
from crosstrain._keras.metrics import operating_points as operating_points
from crosstrain._keras.metrics import overlaps as overlaps
from crosstrain._keras.metrics import thresholds as thresholds
from crosstrain._keras.metrics.metric import Metric as Metric
from crosstrain._keras.metrics.reductions import Mean as Mean
from crosstrain._keras.metrics.reductions import MeanMetricWrapper
from crosstrain._keras.names import snake_case

for _name, _loss in built_ins("losses").items():
    if not isinstance(_loss, type) and _name not in built_ins("metrics"):
        built_in("metrics", _name)(_loss)


def get(identifier: Any) -> Any:
    """A Metric, or None for None. A function is wrapped, and a name names the metric."""
    if identifier is None:
        return None
    found = identified_callable("metrics", "metric", identifier)
    metric = found if isinstance(found, Metric) else _wrapped(found)
    if isinstance(identifier, str):
        metric.name = identifier
    return metric


def _wrapped(function: Any) -> Metric:
    """One of our functions gets its own class, if it has one."""
    name = built_in_name(function)
    kinds = {
        snake_case(key): kind for key, kind in built_ins("metrics").items() if key[0].isupper()
    }
    is_own = (
        isinstance(kinds.get(name), type) and name != "cosine_similarity"
    )  # the loss is negated
    return kinds[name]() if is_own else MeanMetricWrapper(function)


def resolve(identifier: Any, y_true_shape: Shape, y_pred_shape: Shape) -> Metric:
    """Like `get`, but "accuracy" becomes the kind that suits the shapes."""
    if identifier is None:
        raise ValueError("Expected a metric's name, a Metric or a function, got None.")
    if not isinstance(identifier, str) or identifier.lower() not in ("accuracy", "acc"):
        return get(identifier)
    metric = get(f"{encoding(y_true_shape, y_pred_shape)}_accuracy")
    metric.name = identifier
    return metric
