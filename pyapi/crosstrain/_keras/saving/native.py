"""Whole models and weights in the native file."""

import warnings
from pathlib import Path
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.config import serialize, sharing_objects
from crosstrain._keras.saving import container, vocabularies
from crosstrain._keras.saving.state import restore, state_of
from crosstrain._keras.symbolic import KerasTensor

INPUT = "__input__"


def save_weights(model: Any, path: Path) -> None:
    container.write(path, *state_of(model))


def load_weights(model: Any, path: Path, skip_mismatch: bool) -> None:
    restore(model, path, *container.read(path), skip_mismatch)


def save_model(model: Any, path: Path) -> None:
    manifest, arrays = state_of(model)
    container.write(path, manifest | recipe_of(model), arrays)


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
        recipe["inputs"] = serialize(tree.map_leaves(described, model._built_for))
    return recipe | vocabularies.entry_of(model)


def described(leaf: Any) -> Any:
    """An entry of a recipe's inputs."""
    return {INPUT: [leaf.shape, leaf.dtype]} if isinstance(leaf, KerasTensor) else leaf
