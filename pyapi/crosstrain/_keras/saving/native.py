"""Whole models and weights in the native file."""

from pathlib import Path
from typing import Any

from crosstrain._graph.tensor import Placeholder
from crosstrain._keras import tree
from crosstrain._keras.config import deserialize, serialize, sharing_objects
from crosstrain._keras.engine.model import Model
from crosstrain._keras.saving import container
from crosstrain._keras.saving.state import restore, state_of

_INPUT = "__input__"


def save_weights(model: Any, path: Path) -> None:
    container.write(path, *state_of(model))


def load_weights(model: Any, path: Path, skip_mismatch: bool) -> None:
    restore(model, path, *container.read(path), skip_mismatch)


def save_model(model: Any, path: Path) -> None:
    manifest, arrays = state_of(model)
    with sharing_objects():
        manifest["model"] = serialize(model)
        if model.compiled:
            manifest["compile"] = serialize(
                dict(optimizer=model.optimizer, **model._objectives.arguments)
            )
    if model._network is None:
        manifest["inputs"] = serialize(tree.map_leaves(_described, model._built_for))
    container.write(path, manifest, arrays)


def load_model(path: Path, compile: bool) -> Model:
    manifest, arrays = container.read(path)
    if "model" not in manifest:
        raise ValueError(
            f"{path}: the file holds weights only. Build the model, then load_weights()."
        )
    with sharing_objects():
        try:
            model = deserialize(manifest["model"])
            if not isinstance(model, Model):
                raise TypeError(f"expected a model, got {model!r}.")
            if manifest.get("inputs") is not None:
                model._build_from(_stand_ins(deserialize(manifest["inputs"])))
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(f"{path}: the model cannot be rebuilt. {error}") from error
        for weight, entry in zip(model.weights, manifest["weights"], strict=False):
            weight.trainable = entry["trainable"]
        if compile and "compile" in manifest:
            try:
                Model.compile(model, **deserialize(manifest["compile"]))
            except (ValueError, TypeError) as error:
                raise ValueError(f"{path}: {error} Or pass compile=False.") from error
    restore(model, path, manifest, arrays)
    return model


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
