"""The steps that a model traces for training, evaluation and prediction."""

import warnings
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor, ancestors, scope
from crosstrain._graph.trace import current_effects, untraced
from crosstrain._graph.variable import Total
from crosstrain._keras import tree
from crosstrain._keras.engine.signatures import parameters_of
from crosstrain._keras.engine.weight import Weight
from crosstrain._training.runner import StepFunction
from crosstrain._training.shard import current_shard, whole_batch_gradients


def traced_step(model: Any, mode: str, nest: Any) -> StepFunction:
    """`mode` is train, test or predict. `nest` is laid out like the data's (x, y, weights)."""
    _refuse_overrides(model, mode)
    present = tree.map_leaves(lambda leaf: leaf is not None, nest)

    def step(batch: list[Tensor]) -> Sequence[Tensor]:
        tensors = iter(batch)
        x, y, weights = tree.map_leaves(
            lambda is_there: next(tensors) if is_there else None, present
        )
        y_pred = model(x, training=mode == "train")
        if mode == "predict":
            model._output_nest = tree.map_leaves(lambda _: 0, y_pred)
            return tree.flatten(y_pred)
        takes_training = "training" in parameters_of(type(model).compute_loss)
        extra = {"training": mode == "train"} if takes_training else {}
        loss = model.compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=weights, **extra)
        loss = ops.as_float(loss)
        model._objectives.total.update_state(loss, sample_weight=len(batch[0]))
        model._objectives.update_metrics(y, y_pred, weights, model.output_names)
        sums = (variable for metric in model._all_metrics() for variable in metric.variables)
        # One that the step only reads must keep its value on every rank.
        effects = current_effects()
        assigned = effects.assignments if effects else {}
        current_shard().sums[:] = dict.fromkeys(
            x for x in sums if isinstance(x, Total) or x in assigned
        )
        if mode == "train":
            _warn_of_stray_weights(model, y_pred)
            _descend(model, loss)
        return []

    return step


def _refuse_overrides(model: Any, mode: str) -> None:
    for method in (f"{mode}_step", f"make_{mode}_function"):
        if hasattr(model, method):
            raise NotImplementedError(
                f"{model._where}: overriding {method}() is not supported, because the whole step "
                "is planned ahead. Use add_loss() in call(), override compute_loss(), or write "
                "the step with crosstrain.graph."
            )
    if mode != "predict" and hasattr(model, "compute_metrics"):
        raise NotImplementedError(
            f"{model._where}: overriding compute_metrics() is not supported. Keep the metric as "
            "an attribute, and call its update_state() in call() or compute_loss()."
        )


def _warn_of_stray_weights(model: Any, y_pred: Any) -> None:
    used = ancestors(x for x in tree.flatten(y_pred) if isinstance(x, Tensor))
    own = set(model.weights)
    strays = sorted(x.path for x in used if isinstance(x, Weight) and x.trainable and x not in own)
    if strays:
        warnings.warn(
            f"{model._where}: it uses the weights {strays} without holding them, so they are "
            "neither trained nor saved. Keep their layer as an attribute of one of its layers, "
            "or set trainable=False.",
            stacklevel=2,
        )


def _descend(model: Any, loss: Tensor) -> None:
    variables = model.trainable_weights
    if not variables:
        warnings.warn(f"{model._where}: it has no trainable weights.", stacklevel=2)
        return
    found = whole_batch_gradients(loss, variables, model.non_trainable_weights)
    pairs = list(zip(found, variables, strict=True))
    unused = [variable.path for gradient, variable in pairs if gradient is None]
    if len(unused) == len(variables):
        raise ValueError(
            f"{model._where}: the loss has no gradient at any weight. Look for an argmax, a "
            "comparison, a rounding or a cast to integers between the weights and the loss."
        )
    if unused:
        warnings.warn(f"{model._where}: the loss has no gradient at {unused}.", stacklevel=2)
    if not model.optimizer.built:
        with untraced():
            model.optimizer.build(variables)
    with scope("optimizer"):
        model.optimizer.apply(*map(list, zip(*(p for p in pairs if p[0] is not None), strict=True)))
