"""Restates the native recipe of a model as Keras's config.json."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.engine.network_config import TENSOR
from crosstrain._keras.saving.keras_files.operations import as_operation

_FUNCTIONS_BY_NAME = "keras.activations", "keras.losses", "keras.metrics"


def config_of(model: Any, recipe: Mapping[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = _restated(recipe["model"])
    if model._built_for is not None and "build_config" not in config:
        shapes = tree.map_leaves(lambda x: getattr(x, "shape", None), model._built_for)
        config["build_config"] = {"input_shape": shapes}
    if "compile" in recipe:
        config["compile_config"] = _restated(recipe["compile"])
    return config


def _restated(value: Any, arrays_as_lists: bool = False) -> Any:
    if isinstance(value, list):
        return [_restated(item, arrays_as_lists) for item in value]
    if not isinstance(value, dict):
        return value
    name, inner = value.get("class_name"), value.get("config")
    if not isinstance(name, str) or inner is None:
        return {key: _restated(item, arrays_as_lists) for key, item in value.items()}
    if name == "__tuple__" or (name == "__numpy__" and arrays_as_lists):
        return _restated(inner["value"], arrays_as_lists)
    if name == "__dict__":
        return {str(key): _restated(item) for key, item in inner["items"]}
    if name == "function":
        return _function(value)
    if not str(value.get("module")).startswith("keras."):
        return {**value, "config": _restated(inner)}
    if name == "Model":
        private = dict(module="keras.src.models.functional", registered_name="Functional")
        return {**value, **private, "class_name": "Functional", "config": _functional(inner)}
    return _built_in(value)


def _function(entry: Mapping[str, Any]) -> Any:
    if entry["module"] in _FUNCTIONS_BY_NAME:
        return entry["config"]
    if entry["module"] is not None:
        return entry
    name = entry["registered_name"]
    return dict(module="builtins", class_name="function", config=name, registered_name="function")


def _built_in(entry: Mapping[str, Any]) -> dict[str, Any]:
    name, config = entry["class_name"], _restated(entry["config"], arrays_as_lists=True)
    restated = {**entry, "config": config}
    # The model's InputLayer has taken over from these.
    for key in (
        "input_shape",
        "input_is_inferred",
        *["input_dim"] * (not name.endswith("Embedding")),
    ):
        config.pop(key, None)
    if name.startswith("SpatialDropout"):  # Keras's constructor has no **kwargs
        config.pop("trainable", None)
    if name == "Lambda" and isinstance(config["function"], str):
        config["function"] = entry["config"]["function"]
    if name == "Sequential" and config["layers"]:
        first = config["layers"][0]
        if first["class_name"] == "InputLayer":
            restated["build_config"] = {"input_shape": first["config"]["batch_shape"]}
    return restated


def _functional(config: Mapping[str, Any]) -> dict[str, Any]:
    """Keras lists each layer with its calls, and names a tensor by (layer, call, result)."""
    entries: dict[str, dict[str, Any]] = {}
    calls: defaultdict[str, list[Any]] = defaultdict(list)
    tensors: list[dict[str, Any]] = []

    def add_results(name: str, results: list[Any]) -> None:
        for index, result in enumerate(results):
            tensors.append({**(result or {}), "keras_history": [name, len(calls[name]), index]})

    def replaced(nest: Any, by: Any) -> Any:
        if isinstance(nest, dict):
            if TENSOR in nest:
                return by(tensors[nest[TENSOR]])
            return {key: replaced(item, by) for key, item in nest.items()}
        return [replaced(item, by) for item in nest] if isinstance(nest, list) else nest

    def as_argument(tensor: dict[str, Any]) -> Any:
        return dict(class_name="__keras_tensor__", config=tensor)

    def as_end(tensor: dict[str, Any]) -> Any:
        name, call, index = tensor["keras_history"]
        # Here alone, Keras counts a functional model's own graph as its first call.
        return [name, call + (entries[name]["class_name"] == "Functional"), index]

    for given in config["input_layers"]:
        entries[given["name"]] = dict(
            module="keras.layers", class_name="InputLayer", config=given, registered_name=None
        )
        add_results(given["name"], [dict(shape=given["batch_shape"], dtype=given["dtype"])])
    entries |= dict(zip(config["layer_names"], _restated(config["layers"]), strict=True))
    for call in config["calls"]:
        name = call["operation"]
        args, kwargs = replaced(_restated([call["args"], call["kwargs"]]), as_argument)
        if not isinstance(name, str):
            entry, args, kwargs = as_operation(name, args, kwargs)
            choices = (f"{name['config']}_{n}" for n in itertools.count(len(entries)))
            name = entry["config"]["name"] = next(x for x in choices if x not in entries)
            entries[name] = entry
        add_results(name, call["results"])
        calls[name].append(dict(args=args, kwargs=kwargs))
    return dict(
        name=config["name"],
        trainable=config["trainable"],
        layers=[{**x, "name": name, "inbound_nodes": calls[name]} for name, x in entries.items()],
        input_layers=replaced(_restated(config["inputs"]), as_end),
        output_layers=replaced(_restated(config["outputs"]), as_end),
    )
