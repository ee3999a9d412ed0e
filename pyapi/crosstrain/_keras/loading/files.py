"""Whole models, from crosstrain's files and from Keras's."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crosstrain._keras.config import custom_object_scope
from crosstrain._keras.loading import keras_configs
from crosstrain._keras.loading.recipes import rebuilt
from crosstrain._keras.models.model import Model
from crosstrain._keras.saving import adapters, container
from crosstrain._keras.saving.files import FilePath, is_keras_file
from crosstrain._keras.saving.keras_files import archive, hdf5, legacy, variables
from crosstrain._keras.saving.state import restore


def load_model(
    filepath: FilePath,
    custom_objects: Mapping[str, Any] | None = None,
    compile: bool = True,
    safe_mode: bool = True,
) -> Any:
    """The model in a file of `save`, or in a `.keras` or legacy `.h5` file of Keras's.

    Args:
        filepath: the file.
        custom_objects: your own classes and functions, by name.
        compile: whether to restore the optimizer, the loss and the metrics.
        safe_mode: it changes nothing, since no code in a file is ever run.

    >>> keras.Sequential([keras.Input((3,)), layers.Dense(2)]).save("model.safetensors")
    >>> keras.saving.load_model("model.safetensors").output_shape
    (None, 2)
    """
    path = Path(filepath)
    with custom_object_scope(custom_objects):
        return (_from_keras_file if is_keras_file(path) else _from_native_file)(path, compile)


def model_from_json(json_string: str, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """An untrained model, from what `to_json` wrote in crosstrain or in Keras."""
    where = "model_from_json"
    with custom_object_scope(custom_objects), keras_configs.keras_classes():
        return rebuilt(where, keras_configs.recipe_of_json(where, json_string), None, compile=True)


def _from_native_file(path: Path, compile: bool) -> Model:
    manifest, arrays = container.read(path)
    if "model" not in manifest:
        raise ValueError(
            f"{path}: the file holds weights only. Build the model, then load_weights()."
        )
    model = rebuilt(path, manifest, arrays, compile)
    adapters.restore(model, manifest)
    for weight, entry in zip(model.weights, manifest["weights"], strict=False):
        weight.trainable = entry["trainable"]
    restore(model, path, manifest, arrays)
    return model


def _from_keras_file(path: Path, compile: bool) -> Model:
    if not archive.is_archive(path):
        return _from_legacy_file(path, compile)
    version, config, content, assets = archive.read(path)
    store = hdf5.decode(path, content)
    # A config that someone has edited counts for more than the notes.
    is_ours = store.notes.get("config_sha256") == archive.digest(config)
    with keras_configs.keras_classes():
        recipe = (
            store.notes["recipe"] if is_ours else keras_configs.recipe_of(path, config, version)
        )
        model = rebuilt(path, recipe, store.arrays, compile)
    if is_ours:
        adapters.restore(model, store.notes)
        variables.restore_flags(model, store)
    variables.load_assets(model, path, store, assets)
    variables.load(model, path, store, skip_mismatch=False)
    return model


def _from_legacy_file(path: Path, compile: bool) -> Model:
    store = hdf5.decode(path, path.read_bytes())
    if "model_config" not in store.texts:
        raise ValueError(
            f"{path}: the file holds weights only. Build the model, then load_weights()."
        )
    training = store.texts.get("training_config") if compile else None
    with keras_configs.keras_classes():
        recipe = keras_configs.recipe_of_legacy(
            path, store.texts.get("keras_version", ""), store.texts["model_config"], training
        )
        model = rebuilt(path, recipe, store.arrays, compile)
    legacy.load(model, path, store, with_optimizer=model.compiled)
    if model.compiled and legacy.has_unreadable_optimizer(store):
        warnings.warn(
            f"{path}: the state of Keras 2's optimizer is not read, so training starts it afresh. "
            "Pass compile=False if you only predict.",
            stacklevel=4,
        )
    return model
