"""Whole models and weights in the native file."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crosstrain._graph.tensor import Placeholder
from crosstrain._keras import tree
from crosstrain._keras.config import deserialize, serialize, sharing_objects
from crosstrain._keras.engine.model import Model, stand_in
from crosstrain._keras.engine.weight import weights_limited_to
from crosstrain._keras.saving import container
from crosstrain._keras.saving.state import restore, state_of

_INPUT = "__input__"
_SPARE_NUMBERS = 1 << 24  # a constructor may make weights that it does not keep


def save_weights(model: Any, path: Path) -> None:
    container.write(path, *state_of(model))


def load_weights(model: Any, path: Path, skip_mismatch: bool) -> None:
    restore(model, path, *container.read(path), skip_mismatch)


def save_model(model: Any, path: Path) -> None:
    manifest, arrays = state_of(model)
    container.write(path, manifest | recipe_of(model), arrays)


def load_model(path: Path, compile: bool) -> Model:
    manifest, arrays = container.read(path)
    if "model" not in manifest:
        raise ValueError(
            f"{path}: the file holds weights only. Build the model, then load_weights()."
        )
    model = rebuilt(path, manifest, arrays, compile)
    for weight, entry in zip(model.weights, manifest["weights"], strict=False):
        weight.trainable = entry["trainable"]
    restore(model, path, manifest, arrays)
    return model


def recipe_of(model: Any) -> dict[str, Any]:
    """How to make, build and compile the model again, as plain data."""
    with sharing_objects():
        recipe = {"model": serialize(model)}
        if model.compiled:
            try:
                recipe["compile"] = serialize(
                    dict(optimizer=model.optimizer, **model._objectives.arguments)
                )
            except TypeError as error:  # no reason to lose the weights
                warnings.warn(
                    f"{model._where}: it is saved without compile()'s arguments, so compile it "
                    f"after loading. {error}",
                    stacklevel=5,
                )
    if model._network is None:
        recipe["inputs"] = serialize(tree.map_leaves(_described, model._built_for))
    return recipe


def rebuilt(
    path: Path | str, recipe: Mapping[str, Any], arrays: container.Arrays | None, compile: bool
) -> Model:
    """`arrays` are the saved weights, if there are any, which bound the model's size."""
    held = math.inf if arrays is None else sum(array.size for array in arrays.values())
    most = _SPARE_NUMBERS + 4 * held
    with sharing_objects(), weights_limited_to(most):
        try:
            model = deserialize(recipe["model"])
            if not isinstance(model, Model):
                raise TypeError(f"expected a model, got {model!r}.")
            if recipe.get("inputs") is not None:
                model._build_from(_stand_ins(deserialize(recipe["inputs"])))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(f"{path}: the model cannot be rebuilt. {error}") from error
        if compile and "compile" in recipe:
            try:
                Model.compile(model, **deserialize(recipe["compile"]))
            except (ValueError, TypeError) as error:
                fix = "" if arrays is None else " Or pass compile=False."
                raise ValueError(f"{path}: {error}{fix}") from error
    return model


def described_input(shape: tuple[int | None, ...]) -> Any:
    """An entry of a recipe's inputs, for floats of this shape."""
    return _described(stand_in(shape))


def _described(leaf: Any) -> Any:
    return {_INPUT: [leaf.shape, leaf.dtype]} if isinstance(leaf, Placeholder) else leaf


def _stand_ins(nest: Any) -> Any:
    if isinstance(nest, dict):
        return (
            Placeholder(*nest[_INPUT])
            if _INPUT in nest
            else {k: _stand_ins(v) for k, v in nest.items()}
        )
    return type(nest)(map(_stand_ins, nest)) if isinstance(nest, list | tuple) else nest
