"""The stock training step's update, and its checks on what the loss depends on."""

import warnings
from collections.abc import Sequence
from typing import Any

from crosstrain._graph.ops.leaves import Read
from crosstrain._graph.tensor import Tensor, ancestors, scope
from crosstrain._graph.trace import untraced
from crosstrain._keras import tree
from crosstrain._keras.engine.weight import Weight


def descend(model: Any, gradients: Sequence[Tensor | None], y_pred: Any) -> None:
    """`gradients` are those of the model's trainable weights."""
    _warn_of_stray_weights(model, y_pred)
    variables = model.trainable_weights
    if not variables:
        warnings.warn(f"{model._where}: it has no trainable weights.", stacklevel=2)
        return
    pairs = list(zip(gradients, variables, strict=True))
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


def _warn_of_stray_weights(model: Any, y_pred: Any) -> None:
    tensors = ancestors(x for x in tree.flatten(y_pred) if isinstance(x, Tensor))
    used = {x.op.variable for x in tensors if isinstance(x.op, Read)} - set(model.weights)
    if strays := sorted(x.path for x in used if isinstance(x, Weight) and x.trainable):
        warnings.warn(
            f"{model._where}: it uses the weights {strays} without holding them, so they are "
            "neither trained nor saved. Keep their layer as an attribute of one of its layers, "
            "or set trainable=False.",
            stacklevel=2,
        )
