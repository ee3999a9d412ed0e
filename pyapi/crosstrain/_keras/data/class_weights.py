"""Turns `class_weight` into a weight for each label: of a sample, a step or a pixel."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import tree
from crosstrain._keras.losses.weighting import BINARY
from crosstrain._keras.metrics.predictions import is_activated, is_softmax
from crosstrain._keras.symbolic import Call, traces

Specs = Callable[[int], Any]  # describes the inputs, for a batch of so many rows


def weights_by_class(
    model: Any, where: str, specs: Specs, y: Any, class_weight: Any
) -> NDArray[np.float32]:
    targets = [leaf for leaf in tree.flatten(y) if leaf is not None]
    if len(targets) != 1:
        raise ValueError(f"{where}: class_weight needs one array of targets. Use sample_weight.")
    is_valid = isinstance(class_weight, Mapping) and all(
        isinstance(key, int | float | np.number | np.bool_) for key in class_weight
    )
    if not is_valid:
        raise TypeError(
            f"{where}: expected class_weight to map class numbers to weights, got {class_weight!r}."
        )
    labels = _labels(model, where, specs, np.asarray(targets[0]), set(class_weight) <= {0, 1})
    labels = np.round(labels) if labels.dtype.kind == "f" else labels
    weights = np.ones(labels.shape, np.float32)
    for label, weight in class_weight.items():
        weights[labels == label] = weight
    return weights


def _labels(model: Any, where: str, specs: Specs, y: NDArray[Any], is_of_two: bool) -> NDArray[Any]:
    """The shape of y cannot tell one-hot rows from a label for each step. The loss can."""
    if y.ndim == 1:
        return y
    loss = model._objectives.first_loss
    name, axis = (loss.name, loss.axis) if loss else ("", -1)
    axis = axis if "categorical" in name and -y.ndim <= axis < y.ndim else -1
    if y.shape[axis] == 1:
        return y.squeeze(axis)
    if name.startswith("sparse_"):
        return y
    if not name.startswith("categorical_"):
        rank, kind = _output(model, specs, len(y))
        is_binary = kind == "sigmoid" or (kind != "softmax" and name in BINARY)
        if rank > y.ndim or (is_binary and is_of_two and y.shape[-1] > 2):
            return y
    if np.count_nonzero(y == 1, axis).max() > 1:
        raise ValueError(
            f"{where}: class_weight needs one class in each row of the targets {y.shape}, got a "
            "row with several. Give sample_weight, with a weight for each row or for each target."
        )
    return y.argmax(axis)


def _output(model: Any, specs: Specs, rows: int) -> tuple[int, str]:
    """The rank and the activation of the output that has the loss. It is traced only once."""
    objectives = model._objectives
    with model._eager_plans.workspace.device.lock:
        if objectives.scored_output is None:
            inputs = model._built_for
            if inputs is None:
                inputs = specs((model._network and model.inputs[0].shape[0]) or min(rows, 32))
            outputs = traces(Call(model, (inputs,), {}), model)[0]
            losses = objectives.losses_for(outputs, model.output_names)
            output = tree.flatten(outputs)[next((i for i, f in enumerate(losses) if f), 0)]
            kind = "softmax" if is_softmax(output) else "sigmoid" if is_activated(output) else ""
            objectives.scored_output = output.ndim, kind
    return objectives.scored_output
