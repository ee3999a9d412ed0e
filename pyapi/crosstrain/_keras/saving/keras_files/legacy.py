"""The legacy `.h5` layout of Keras 2: a group for each layer, which lists its weights in order."""

import warnings
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from crosstrain._keras.saving import state
from crosstrain._keras.saving.keras_files import variables
from crosstrain._keras.saving.keras_files.hdf5 import Store

_Saved = list[tuple[str, NDArray[Any]]]  # each weight's name and value
_MODELS_OWN = "top_level_model_weights"


def is_legacy(store: Store) -> bool:
    return "model_config" in store.texts or "layer_names" in store.lists


def load(
    model: Any,
    path: Path,
    store: Store,
    skip_mismatch: bool = False,
    by_name: bool = False,
    with_optimizer: bool = False,
) -> None:
    """Pairs the layers that have weights, in order or by name. A misfit changes nothing."""
    state.check_built(model)
    root = "model_weights/" if "model_config" in store.texts else ""
    try:
        names = store.lists[f"{root}layer_names"]
        saved = {name: found for name in names if (found := _group(store, root + name))}
        own = _group(store, root + _MODELS_OWN)
        optimizer = _group(store, "optimizer_weights") if _is_of_keras_3(store) else []
    except KeyError as gap:
        raise ValueError(
            f"{path}: the file is damaged: it lacks {gap}. Use another copy."
        ) from None
    misfit = f"{path}: the file does not match {model._where}"
    layers = [layer for layer in model.layers if layer.weights]
    if by_name:
        pairs = [(layer, saved[layer.name]) for layer in layers if layer.name in saved]
        if not pairs:
            raise ValueError(
                f"{misfit}: no layer has one of its names, {variables.some([*saved])}."
            )
    elif len(layers) == len(saved):
        pairs = list(zip(layers, saved.values(), strict=True))
    else:
        raise ValueError(
            f"{misfit}: expected {len(layers)} layers with weights, got {len(saved)}. "
            "Pass by_name=True to load the layers whose names it has."
        )
    groups = [(layer.name, layer.weights, found) for layer, found in pairs]
    if own or not by_name:
        groups.append((model.name, model._own_weights(), own))

    values, problems = {}, []
    for name, weights, found in groups:
        if len(weights) != len(found):
            problems.append(f"expected {len(weights)} weights for '{name}', got {len(found)}")
            continue
        for weight, (source, array) in zip(_in_saved_order(weights, found), found, strict=True):
            if weight.shape == array.shape:
                values[weight] = array.astype(weight.dtype, copy=False)
            else:
                problems.append(
                    f"expected {weight.shape} for '{weight.path}', "
                    f"got {array.shape} from '{source}'"
                )
    if problems and not skip_mismatch:
        raise ValueError(f"{misfit}: {problems[0]}. Pass skip_mismatch=True to load the rest.")
    if problems:
        warnings.warn(f"{misfit}: {'; '.join(problems)}. Left them out.", stacklevel=5)
    if optimizer and with_optimizer:
        variables.load_with_optimizer(model, path, values, [array for _, array in optimizer])
    else:
        for weight, array in values.items():
            weight.assign(array)


def _is_of_keras_3(store: Store) -> bool:
    """Keras 2's optimizers changed their variables from release to release."""
    return store.texts.get("keras_version", "").startswith("3.")


def has_unreadable_optimizer(store: Store) -> bool:
    return bool(store.lists.get("optimizer_weights/weight_names")) and not _is_of_keras_3(store)


def _group(store: Store, place: str) -> _Saved:
    names = store.lists.get(f"{place}/weight_names", [])
    return [(name, store.arrays[f"{place}/{name}"]) for name in names]


def _in_saved_order(weights: list[Any], saved: _Saved) -> list[Any]:
    """A file lists trainable weights first, so the order within a nested model depends on what
    was frozen then. The names tell, as far as they agree with ours."""
    paths = [name.partition(":")[0].split("/") for name, _ in saved]
    by_path = {weight.path: weight for weight in weights}
    wanted = ["/".join(parts[-2:]) for parts in paths]
    if sorted(wanted) == sorted(by_path):
        return [by_path[each] for each in wanted]
    orders = [
        sorted(weights, key=lambda weight: not weight.trainable),
        sorted(weights, key=lambda weight: not weight._is_parameter),
        weights,
    ]
    return max(
        orders,
        key=lambda order: sum(
            (weight.shape == array.shape) + (weight.name == parts[-1])
            for weight, (_, array), parts in zip(order, saved, paths, strict=True)
        ),
    )
