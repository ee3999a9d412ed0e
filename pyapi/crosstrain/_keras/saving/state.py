"""A model's variables as named arrays, and back."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import name_of
from crosstrain._graph.variable import Variable
from crosstrain._keras.config import is_ours
from crosstrain._keras.saving import adapters, vocabularies
from crosstrain._keras.saving.container import Arrays

Assignments = list[tuple[Variable, NDArray[Any]]]
# From an optimizer and its arrays as a file lists them, the arrays for its `variables`.
Arranger = Callable[[Any, list[NDArray[Any]]], list[NDArray[Any]]]


def named(group: str, variables: Sequence[Any]) -> Arrays:
    return {f"{group}/{index}": variable.numpy() for index, variable in enumerate(variables)}


def group_of(arrays: Arrays, group: str) -> list[NDArray[Any]]:
    count = sum(name.rpartition("/")[0] == group for name in arrays)
    return [arrays[f"{group}/{index}"] for index in range(count)]


def state_of(model: Any) -> tuple[dict[str, Any], Arrays]:
    if not model.built:
        raise ValueError(
            f"{model._where}: it has no weights to save yet. Call it, or build(), first."
        )
    weights = model.weights
    manifest: dict[str, Any] = {
        "weights": [dict(path=weight.path, trainable=weight.trainable) for weight in weights]
    }
    arrays = named("weights", weights) | named("random", _random_state(model))
    places = {weight: index for index, weight in enumerate(weights)}
    for key, optimizer in model._optimizers().items():
        if optimizer.built:
            trained = [places.get(variable) for variable in optimizer._trained]
            manifest[key] = dict(class_name=type(optimizer).__name__, weights=trained)
            arrays |= named(key, optimizer.variables)
    for index, layer in enumerate(model._family()):
        if keeps_own_store(layer):
            arrays |= {f"own/{index}/{key}": x for key, x in own_store(layer).items()}
    return manifest | adapters.entry_of(model) | vocabularies.entry_of(model), arrays


def keeps_own_store(layer: Any) -> bool:
    return not (is_ours(layer.save_own_variables) and is_ours(layer.load_own_variables))


def own_store(layer: Any) -> Arrays:
    store: dict[str, Any] = {}
    layer.save_own_variables(store)
    arrays = {str(key): np.array(value) for key, value in store.items()}
    for key in (key for key, array in arrays.items() if not name_of(array.dtype)):
        raise TypeError(
            f"{layer._where}: expected numbers from save_own_variables(), got {store[key]!r} "
            f"under '{key}'. Keep other things in its config."
        )
    return arrays


def check_built(model: Any) -> None:
    if not model.built:
        raise ValueError(
            f"{model._where}: it has no weights to load yet. Call it, or build(), first."
        )


def restore(
    model: Any,
    path: Path,
    manifest: Mapping[str, Any],
    arrays: Arrays,
    skip_mismatch: bool = False,
    also: Assignments | None = None,
    arranged: Arranger = lambda optimizer, arrays: arrays,
) -> None:
    """Nothing changes unless everything fits. With `also`, nothing may be left out either."""
    check_built(model)
    weights, saved = model.weights, group_of(arrays, "weights")
    if len(weights) != len(saved):
        raise ValueError(
            f"{path}: the file does not match {model._where}: expected {len(weights)} weights, "
            f"got {len(saved)}. Build the model that was saved, or use load_model()."
        )
    assignments, skipped = list(also or ()), []
    for weight, array, entry in zip(weights, saved, manifest["weights"], strict=True):
        if fits([weight], [array]):
            assignments.append((weight, array))
        elif skip_mismatch:
            skipped.append(weight.path)
        else:
            raise ValueError(
                f"{path}: the file does not match {model._where}: expected {weight.dtype} "
                f"{weight.shape} for '{weight.path}', got {array.dtype} {array.shape} from "
                f"'{entry['path']}'. Pass skip_mismatch=True to load the rest."
            )

    generators, seeds = _random_state(model), group_of(arrays, "random")
    optimizer = None if skipped else _optimizer_state(model, manifest, arrays, arranged)
    if also is not None and (optimizer is None or not fits(generators, seeds)):
        raise ValueError(
            f"{path}: the file does not match {model._where}: it has another optimizer, or other "
            "random layers. Delete it to start afresh."
        )
    if skipped:
        warnings.warn(f"{path}: left out the weights of another shape: {skipped}.", stacklevel=4)
    elif optimizer is None:
        warnings.warn(f"{path}: left out the optimizer's state, which is another's.", stacklevel=4)
    # A model with more or fewer random layers can still take the weights.
    if fits(generators, seeds):
        assignments += zip(generators, seeds, strict=True)
    vocabularies.restore(model, manifest)
    for variable, array in assignments + (optimizer or []):
        variable.assign(array)
    for index, layer in enumerate(model._family()):
        if keeps_own_store(layer):
            keys = [key for key in arrays if key.startswith(f"own/{index}/")]
            if keys:
                layer.load_own_variables({key.split("/", 2)[2]: arrays[key] for key in keys})


def _optimizer_state(
    model: Any, manifest: Mapping[str, Any], arrays: Arrays, arranged: Arranger
) -> Assignments | None:
    """None if both have an optimizer in one place, and they differ."""
    assignments: Assignments = []
    for key, optimizer in model._optimizers().items():
        if key in manifest:
            if (
                own := _slots(model, optimizer, manifest[key], group_of(arrays, key), arranged)
            ) is None:
                return None
            assignments += own
    return assignments


def _slots(
    model: Any,
    optimizer: Any,
    entry: Mapping[str, Any],
    saved: list[NDArray[Any]],
    arranged: Arranger,
) -> Assignments | None:
    if entry["class_name"] != type(optimizer).__name__ or None in entry["weights"]:
        return None
    weights = model.weights
    trained = [weights[index] for index in entry["weights"]]
    may_train_a_part = model._has_own_step("train")
    if not optimizer.built and (may_train_a_part or set(trained) >= set(model.trainable_weights)):
        optimizer.build(trained)
    is_same = list(map(id, optimizer._trained)) == list(map(id, trained))
    if not (is_same and fits(optimizer.variables, saved := arranged(optimizer, saved))):
        return None
    return list(zip(optimizer.variables, saved, strict=True))


def _random_state(model: Any) -> list[Variable]:
    return model.variables[len(model.weights) :]


def fits(variables: Sequence[Variable], arrays: Sequence[NDArray[Any]]) -> bool:
    return [(v.shape, v.dtype) for v in variables] == [(a.shape, a.dtype.name) for a in arrays]
