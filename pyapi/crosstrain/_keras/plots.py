"""Pictures of a model, and of its training."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crosstrain._keras.callbacks.base import History
from crosstrain._keras.connections import Step, steps_of
from crosstrain._keras.models.model import Model
from crosstrain._keras.names import look_up
from crosstrain._pictures.caffe_log import read_curves
from crosstrain._pictures.curves import Curves, draw_curves
from crosstrain._pictures.diagram import Box, draw_diagram
from crosstrain._pictures.picture import FilePath, Picture

_INPUT_COLOUR, _WEIGHTED_COLOUR, _PLAIN_COLOUR = "#fdf0d0", "#d9e9f7", "#f3f3f3"
_LONGEST_LINE = 48


def plot_history(
    history: History | Mapping[str, Sequence[Any]] | FilePath,
    to_file: FilePath | None = None,
    metrics: Sequence[str] | str | None = None,
) -> Picture:
    """Curves from what `fit` returned, its `history` dict, or the path of a Caffe log."""
    if isinstance(history, str | os.PathLike):
        curves, unit = read_curves(os.fspath(history)), "iteration"
    else:
        curves, unit = _curves_of(history), "epoch"
    if metrics is not None:
        names = [metrics] if isinstance(metrics, str) else metrics
        curves = {name: look_up("figure", name, curves) for name in names}
    if not curves:
        raise ValueError("plot_history: expected figures from at least one epoch, got none.")
    picture = draw_curves(curves, unit)
    if to_file is not None:
        picture.save(to_file)
    return picture


def _curves_of(history: Any) -> Curves:
    logs, epochs = history, {}
    if isinstance(history, History):
        logs, epochs = history.history, history._epochs_of
    if not isinstance(logs, Mapping):
        raise TypeError(
            f"plot_history: expected what fit() returned, or a Caffe log's path, got {history!r}."
        )
    longest = max(map(len, logs.values()), default=0)
    curves: dict[str, dict[str, dict[int, Any]]] = {}
    for key in sorted(logs, key=lambda key: (key.startswith("val_"), key != "loss")):
        values, noted = logs[key], epochs.get(key, ())
        when = noted if len(noted) == len(values) else range(longest)
        if len(when) != len(values):
            raise ValueError(
                f"plot_history: expected {longest} values of '{key}', got {len(values)}. Pass the "
                "History itself, which knows their epochs."
            )
        if np.asarray(values).dtype.kind not in "biuf":
            raise ValueError(f"plot_history: expected numbers for '{key}', got {values[0]!r}.")
        if len(values):
            label = "validation" if key.startswith("val_") else "training"
            points = {epoch + 1: value for epoch, value in zip(when, values, strict=True)}
            curves.setdefault(key.removeprefix("val_"), {})[label] = points
    return curves


def plot_model(
    model: Model,
    to_file: FilePath | None = "model.png",
    show_shapes: bool = False,
    show_dtype: bool = False,
    show_layer_names: bool = False,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 200,
    show_layer_activations: bool = False,
    show_trainable: bool = False,
) -> Picture:
    """A box for each call of a layer, from top to bottom ("TB") or from left to right ("LR")."""
    if not isinstance(model, Model):
        raise TypeError(f"plot_model: expected a model, got {model!r}.")
    if not model.built:
        raise ValueError(f"{model._where}: it is not built yet. Call it, or build(), first.")
    if rankdir not in ("TB", "LR"):
        raise ValueError(f"plot_model: expected rankdir to be 'TB' or 'LR', got {rankdir!r}.")
    if not dpi > 0:
        raise ValueError(f"plot_model: expected a positive dpi, got {dpi!r}.")

    def box(step: Step) -> Box:
        has_weights = bool(step.layer and step.layer.weights)
        activation = getattr(getattr(step.layer, "activation", None), "__name__", "linear")
        lines = [step.kind]
        lines += [step.name] * bool(show_layer_names and step.name != step.kind)
        lines += [f"activation: {activation}"] * bool(
            show_layer_activations and activation != "linear"
        )
        for x in step.outputs if show_shapes or show_dtype else ():
            lines.append(
                " ".join([str(x.shape)] * bool(show_shapes) + [x.dtype] * bool(show_dtype))
            )
        if show_trainable and step.layer and has_weights:
            lines.append("trainable" if step.layer.trainable else "frozen")
        colour = (
            _WEIGHTED_COLOUR if has_weights else _PLAIN_COLOUR if step.sources else _INPUT_COLOUR
        )
        wrapped = [part for line in lines for part in textwrap.wrap(line, _LONGEST_LINE)]
        return Box(wrapped, colour, step.sources)

    picture = draw_diagram([box(x) for x in steps_of(model, expand_nested)], rankdir == "LR", dpi)
    if to_file is not None:
        picture.save(to_file)
    return picture
