"""Restates Keras's config.json as the native recipe of a model."""

import contextlib
import json
import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.config import (
    built_ins,
    custom_object_scope,
    custom_objects_in_scope,
    deserialize,
    serialize,
)
from crosstrain._keras.engine.input_layer import InputLayer
from crosstrain._keras.engine.layer import map_shapes
from crosstrain._keras.loading import legacy_configs
from crosstrain._keras.models.model import Model
from crosstrain._keras.models.sequential import Sequential
from crosstrain._keras.saving import native
from crosstrain._keras.saving.keras_files.operations import as_function, is_operation
from crosstrain._keras.symbolic import input_like

_TENSOR = "__keras_tensor__"
_COMPILE_ARGUMENTS = "optimizer", "loss", "loss_weights", "metrics", "weighted_metrics"
# Features that we lack. Keras writes them out even when they are off; one that is on is refused.
_IDLE_IF_FALSE = frozenset(
    {"bounding_box_format", "flash_attention", "lora_alpha", "lora_rank"}
    | {"optional", "quantization_config", "ragged", "sparse"}
)
# These change nothing in a model that has its weights.
_IDLE = frozenset({"autocast", "input_axes", "output_axes"})
_FORMER_NAMES = {
    "FloatDTypePolicy": "DTypePolicy",
    "IdentityInitializer": "Identity",
    "OrthogonalInitializer": "Orthogonal",
    "TFDConcat": "Concatenate",  # these two are FeatureSpace's
    "TFDIdentity": "Identity",
}


def keras_classes() -> contextlib.AbstractContextManager[None]:
    """Inside, a recipe from `recipe_of` can be rebuilt."""
    return custom_object_scope({"keras>Functional": _Functional})


def recipe_of_json(where: str, text: str) -> dict[str, Any]:
    """From `to_json`, here or in Keras, whose JSON does not say which release wrote it."""
    entries: list[dict[str, Any]] = []

    def noted(entry: dict[str, Any]) -> dict[str, Any]:
        entries.append(entry)
        return entry

    try:
        config = json.loads(text, object_hook=noted)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{where}: expected the JSON of a model, got {error}.") from None
    if (release := str(entries and entries[-1].get("keras_version"))).startswith(("1.", "2.")):
        return recipe_of_legacy(where, release, text, None)
    return (
        recipe_of(where, text, (3, 0)) if any(map(_is_only_keras, entries)) else {"model": config}
    )


def recipe_of_legacy(
    where: Path | str, release: str, model_json: str, training_json: str | None
) -> dict[str, Any]:
    if release.startswith("1."):
        raise ValueError(
            f"{where}: expected a model of Keras 2 or 3, got one of Keras {release}. Build the "
            "model in code, and call load_weights()."
        )
    try:
        text = legacy_configs.modernised(model_json, training_json)
    except NotImplementedError as error:
        raise ValueError(f"{where}: the model cannot be rebuilt. {error}") from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        StopIteration,
    ) as error:
        raise ValueError(f"{where}: the config does not describe a model ({error!r}).") from error
    # Keras 2 records only the arguments that the user passed.
    return recipe_of(where, text, (3, 16) if release.startswith("2.") else (3, 0))


def _is_only_keras(entry: Mapping[str, Any]) -> bool:
    module = str(entry.get("module"))
    return module == "keras" or module.startswith("keras.src.") or "build_config" in entry


def recipe_of(
    path: Path | str, text: bytes | str, keras_version: tuple[int, int]
) -> dict[str, Any]:
    try:
        config = json.loads(
            text, object_hook=_without_defaults if keras_version < (3, 16) else None
        )
        _name_lambdas(config, {})
        recipe = {"model": _restated(config)}
        if compiled := config.get("compile_config"):
            arguments = {key: compiled[key] for key in _COMPILE_ARGUMENTS if key in compiled}
            recipe["compile"] = _restated(arguments)
        built = config.get("build_config") or {}
        shapes = built.get("input_shape") or next(iter(built.get("shapes_dict", {}).values()), None)
        if shapes and config["class_name"] not in ("Functional", "Sequential"):
            recipe["inputs"] = serialize(
                map_shapes(lambda x: native.described(input_like(x)), shapes)
            )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path}: config.json does not describe a model ({error!r}).") from error
    return recipe


def _without_defaults(entry: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases record Dropout's default, training=False, as if the user had passed it."""
    if entry.get("class_name") not in ("Functional", "Sequential", "BatchNormalization"):
        for call in entry.get("inbound_nodes", ()):
            if call["kwargs"].get("training") is False:
                del call["kwargs"]["training"]
    return entry


def _name_lambdas(value: Any, numbers: dict[str, int]) -> None:
    """A lambda's bytecode is never run. It only tells one from another, for `custom_objects`."""
    if isinstance(value, dict) and value.get("class_name") == "__lambda__":
        number = numbers.setdefault(json.dumps(value["config"]), len(numbers))
        value.update(class_name="function", config=f"<lambda>_{number}" if number else "<lambda>")
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _name_lambdas(item, numbers)


def _restated(value: Any) -> Any:
    if isinstance(value, list):
        return [_restated(item) for item in value]
    if not isinstance(value, dict):
        return value
    name, inner = value.get("class_name"), value.get("config")
    if not isinstance(name, str) or inner is None:
        return {key: _restated(item) for key, item in value.items()}
    name = _FORMER_NAMES.get(name, name)
    if name == _TENSOR:
        return {_TENSOR: inner["keras_history"]}
    if name == "__tensor__":
        return {**value, "class_name": "__numpy__"}
    if name == "function":
        return _function(value.get("module"), inner)
    if name == "DTypePolicy":
        return _dtype(inner["name"])
    entry = {key: _restated(item) for key, item in value.items() if key != "compile_config"}
    module = str(value.get("module"))
    if module.partition(".")[0] == "keras" and not is_operation(value):
        entry |= _built_in(module, name, entry["config"])
    return entry


def _function(module: str | None, name: str) -> dict[str, Any]:
    entry = dict(module=None, class_name="function", config=name, registered_name=name)
    if name in custom_objects_in_scope() or name.startswith("<lambda>"):
        return entry
    kinds = str(module).removeprefix("keras."), "activations", "losses", "metrics", "ops"
    kind = next((kind for kind in kinds if name in built_ins(kind)), None)
    if kind is None:  # custom_objects may know it without its package
        return {**entry, "config": name.rpartition(">")[2] or name}
    return {**entry, "module": f"keras.{kind}", "registered_name": None}


def _dtype(policy: str) -> str:
    if policy != "float64":
        return policy
    warnings.warn(
        f"The model was saved with the policy {policy}. It runs in float32.", stacklevel=1
    )
    return "float32"


def _built_in(module: str, name: str, config: Mapping[str, Any]) -> dict[str, Any]:
    config = {
        key: value
        for key, value in config.items()
        if key not in _IDLE and (value or key not in _IDLE_IF_FALSE)
    }
    if name == "Functional":
        return dict(config=config, registered_name="keras>Functional")
    if module == "keras.metrics":  # that of its counters; ours are float64
        config.pop("dtype", None)
    if name == "Bidirectional":  # Keras saves its renamed copy of the layer that it was given
        forward = config["layer"]["config"]
        forward["name"] = forward["name"].removeprefix("forward_")
    if name == "RandomRotation":  # early releases saved it, and never used it
        config.pop("value_range", None)
    if name == "Sequential":
        module = "keras.models"
    elif module.startswith("keras.src."):  # a backend's own subclass, as of PyTorch's optimizers
        module = next((f"keras.{x}" for x in module.split(".") if name in built_ins(x)), module)
    return dict(module=module, class_name=name, config=config, registered_name=None)


class _Functional:
    @staticmethod
    def from_config(config: Mapping[str, Any]) -> Model:
        graph = _Graph(config["layers"])
        ends = graph.ends(config["input_layers"]), graph.ends(config["output_layers"])
        model = Model(*ends, name=config["name"])
        model._trainable = config.get("trainable", True)  # each layer has its own in its config
        return model


class _NotYetMade(Exception):
    """Holds the name of a layer that has a call still to come."""


class _Graph:
    """Makes each layer, and each of its calls as soon as the tensors for it exist."""

    def __init__(self, entries: list[Any]) -> None:
        self._layers = {entry["name"]: self._made(entry) for entry in entries}
        self._results: dict[str, list[list[Any]]] = {
            name: [[layer.output]] if isinstance(layer, InputLayer) else []
            for name, layer in self._layers.items()
        }
        calls = {entry["name"]: deque(entry["inbound_nodes"]) for entry in entries}
        ready = deque(calls)
        waiting: defaultdict[str, list[str]] = defaultdict(list)  # by the layer that they wait for
        while ready:
            name = ready.popleft()
            try:
                while calls[name]:
                    self._call(name, calls[name][0])
                    calls[name].popleft()
                    ready += waiting.pop(name, ())
            except _NotYetMade as missing:
                waiting[missing.args[0]].append(name)
        for name in (name for name, left in calls.items() if left):
            raise ValueError(f"The inputs of '{name}' are never made.")

    @staticmethod
    def _made(entry: Mapping[str, Any]) -> Any:
        if is_operation(entry):
            return as_function(entry["class_name"], deserialize(entry["config"]))
        return deserialize(entry)

    def _call(self, name: str, call: Mapping[str, Any]) -> None:
        args, kwargs = self._resolved(deserialize([call["args"], call["kwargs"]]))
        if all(mask is None for mask in tree.flatten(kwargs.get("mask"))):
            kwargs.pop("mask", None)  # so that the inputs' own masks count
        self._results[name].append(tree.flatten(self._layers[name](*args, **kwargs)))

    def _resolved(self, nest: Any) -> Any:
        if isinstance(nest, dict):
            if _TENSOR not in nest:
                return {key: self._resolved(item) for key, item in nest.items()}
            name, call, index = nest[_TENSOR]
            if call >= len(self._results[name]):
                raise _NotYetMade(name)
            return self._results[name][call][index]
        return type(nest)(map(self._resolved, nest)) if isinstance(nest, list | tuple) else nest

    def ends(self, nest: Any) -> Any:
        if isinstance(nest, dict):
            return {key: self.ends(item) for key, item in nest.items()}
        if not isinstance(nest[0], str):
            return [self.ends(item) for item in nest]
        name, call, index = nest
        layer = self._layers[name]
        # Here alone, Keras counts a functional model's own graph as its first call.
        if isinstance(layer, Model) and layer._network and not isinstance(layer, Sequential):
            call -= 1
        return self._results[name][call][index]
