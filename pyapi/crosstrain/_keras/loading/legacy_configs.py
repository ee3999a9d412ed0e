"""Restates the configs in a legacy `.h5` file, or in Keras 2's JSON, in Keras 3's notation."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from crosstrain._keras.config import built_ins, custom_objects_in_scope

_KINDS = (
    *("layers", "initializers", "regularizers", "constraints"),
    *("losses", "metrics", "optimizers", "optimizers.schedules"),
)
_MODELS = ("Model", "Functional", "Sequential")
# Arguments that Keras 3 has dropped, each with the values at which it does nothing.
_DROPPED: dict[str, tuple[Any, ...]] = dict(
    time_major=(False,),
    implementation=(0, 1, 2),
    decay=(0,),
    jit_compile=(True, False),
    is_legacy_optimizer=(True, False),
    invert=(False,),
    synchronized=(False,),
)
_DROPPED_BY_CLASS = dict(
    Embedding="input_length",
    DepthwiseConv1D="groups kernel_initializer kernel_regularizer kernel_constraint",
    DepthwiseConv2D="groups kernel_initializer kernel_regularizer kernel_constraint",
    SeparableConv1D="groups kernel_initializer kernel_regularizer kernel_constraint",
    SeparableConv2D="groups kernel_initializer kernel_regularizer kernel_constraint",
    Conv1DTranspose="groups",
    Conv2DTranspose="groups",
    Conv3DTranspose="groups",
    MultiHeadAttention="query_shape key_shape value_shape",
    Lambda="module function_type output_shape_type output_shape_module",
)
_RENAMED = {("LeakyReLU", "alpha"): "negative_slope"}
# TensorFlow's functions on symbolic tensors: Keras 3's op, and its names for their arguments.
_OPS: dict[str, tuple[str, dict[str, str]]] = {
    "__operators__.add": ("Add", {"y": "x2"}),
    "math.add": ("Add", {"y": "x2"}),
    "math.subtract": ("Subtract", {"y": "x2"}),
    "math.multiply": ("Multiply", {"y": "x2"}),
    "math.truediv": ("TrueDivide", {"y": "x2"}),
    "nn.bias_add": ("Add", {"bias": "x2"}),
    "math.reduce_mean": ("Mean", {}),
    "math.reduce_sum": ("Sum", {}),
    "concat": ("Concatenate", {}),
    "expand_dims": ("ExpandDims", {}),
    "reshape": ("Reshape", {"shape": "newshape"}),
    "nn.relu": ("Relu", {}),
    "math.sigmoid": ("Sigmoid", {}),
    "__operators__.getitem": ("GetItem", {"slice_spec": "key"}),
}


def modernised(model_json: str, training_json: str | None = None) -> str:
    """The text of a `config.json`."""
    config = _converted(json.loads(model_json, object_hook=_untagged))
    if training_json:
        training = json.loads(training_json, object_hook=_untagged)
        training["optimizer"] = training.pop("optimizer_config")
        for key in ("metrics", "weighted_metrics"):
            metrics = training.get(key)
            if isinstance(metrics, list) and len(metrics) == 1 and isinstance(metrics[0], list):
                training[key] = metrics[0]  # Keras 2 nests them by output, even for one
        config["compile_config"] = _converted(training)
    return json.dumps(config)


def _untagged(entry: dict[str, Any]) -> Any:
    if entry.get("class_name") in ("__tuple__", "TensorShape") and "items" in entry:
        return entry["items"]
    if entry.get("class_name") == "__ellipsis__":
        return {**entry, "config": {}}
    if entry.keys() == {"start", "stop", "step"}:
        return dict(class_name="__slice__", config=entry)
    return entry


def _converted(value: Any) -> Any:
    if isinstance(value, list):
        return [_converted(item) for item in value]
    if not isinstance(value, dict):
        return value
    entry = {key: _converted(item) for key, item in value.items()}
    name, config = entry.get("class_name"), entry.get("config")
    if name == "Sequential" and isinstance(config, list):  # before Keras 2.2.3
        config = dict(name="sequential", layers=config)
    if not (isinstance(name, str) and isinstance(config, dict)) or name.startswith("__"):
        return entry
    if name in _MODELS and "layers" in config:
        name = "Sequential" if name == "Sequential" else "Functional"
        config = _chain(config) if name == "Sequential" else _graph(config)
        return {**entry, "module": "keras", "class_name": name, "config": config}
    if name in ("Policy", "DTypePolicy", "FloatDTypePolicy"):
        return dict(class_name="DTypePolicy", config=config)
    is_users = name in custom_objects_in_scope()
    name = name if is_users else name.removeprefix("Custom>")  # as Keras 2.11 calls its optimizers
    kind = None if is_users else next((kind for kind in _KINDS if name in built_ins(kind)), None)
    if name != "InputLayer" and (shape := config.pop("batch_input_shape", None)):
        entry["batch_shape"] = shape
    if kind is None:
        return {**entry, "registered_name": name}
    restated = dict(module=f"keras.{kind}", class_name=name, registered_name=None)
    return {**entry, **restated, "config": _arguments(kind, name, config)}


def _arguments(kind: str, name: str, config: Mapping[str, Any]) -> dict[str, Any]:
    renamed = {"lr": "learning_rate", "batch_input_shape": "batch_shape"}
    found = {
        _RENAMED.get((name, key), renamed.get(key, key)): value
        for key, value in config.items()
        if value not in _DROPPED.get(key, ()) and key not in _DROPPED_BY_CLASS.get(name, "").split()
    }
    if kind == "initializers":
        found.pop("dtype", None)
    if kind == "losses":
        found.pop("fn", None)
        if found.get("reduction") == "auto":
            del found["reduction"]
    if name == "BatchNormalization" and isinstance(found["axis"], list):
        (found["axis"],) = found["axis"]
    if name == "MeanMetricWrapper" and isinstance(found["fn"], str):
        found["fn"] = dict(module="keras.metrics", class_name="function", config=found["fn"])
    if name == "Lambda":
        code = found["function"]
        tag = "function" if isinstance(code, str) else "__lambda__"
        found["function"] = code if isinstance(code, dict) else dict(class_name=tag, config=code)
    return found


def _chain(config: dict[str, Any]) -> dict[str, Any]:
    """Early releases have no input layer, only a shape in the first layer."""
    layers = config["layers"]
    shape = layers[0].get("batch_shape") or config.get("build_input_shape")
    if shape and layers[0]["class_name"] != "InputLayer":
        start = dict(class_name="InputLayer", config=dict(batch_shape=shape))
        layers = [_converted(start), *layers]
    return {**config, "layers": layers}


def _graph(config: dict[str, Any]) -> dict[str, Any]:
    layers = config["layers"]
    if not any(isinstance(node, list) for layer in layers for node in layer["inbound_nodes"]):
        return config  # Keras 3 wrote it
    kinds = {layer["name"]: layer["class_name"] for layer in layers}

    def is_reference(item: Any) -> bool:
        if not (isinstance(item, list) and len(item) in (3, 4) and isinstance(item[0], str)):
            return False
        return item[0] == "_CONSTANT_VALUE" or (item[0] in kinds and isinstance(item[1], int))

    def references(nest: Any) -> Iterator[list[Any]]:
        if is_reference(nest):
            yield nest
            nest = nest[3:]
        if isinstance(nest, dict | list):
            for item in nest.values() if isinstance(nest, dict) else nest:
                yield from references(item)

    # Keras 2 counts a nested model's own graph as its first call, if it has a graph.
    used = references([[layer["inbound_nodes"] for layer in layers], config["output_layers"]])
    from_zero = {name for name, call, *_ in used if call == 0}

    def history(reference: list[Any]) -> list[Any]:
        name, call, index = reference[:3]
        return [name, call - (kinds[name] in _MODELS and name not in from_zero), index]

    def tensor(reference: list[Any]) -> Any:
        if reference[0] == "_CONSTANT_VALUE":
            return reference[2]
        return dict(class_name="__keras_tensor__", config=dict(keras_history=history(reference)))

    def end(reference: list[Any]) -> list[Any]:
        name, call, index = history(reference)
        return [name, call + (kinds[name] == "Functional"), index]

    def mapped(function: Any, nest: Any) -> Any:
        if is_reference(nest):
            return function(nest)
        if isinstance(nest, dict):
            return {key: mapped(function, item) for key, item in nest.items()}
        return [mapped(function, item) for item in nest] if isinstance(nest, list) else nest

    def call(node: Any) -> dict[str, Any]:
        first = next(references(node))
        inputs = node[0] if isinstance(node, list) and len(node) == 1 else node
        return dict(args=[mapped(tensor, inputs)], kwargs=mapped(tensor, [*first, {}][3]))

    layers = [{**x, "inbound_nodes": [*map(call, x["inbound_nodes"])]} for x in layers]
    return {
        **config,
        "layers": [_op(x) if x["class_name"].endswith("OpLambda") else x for x in layers],
        "output_layers": mapped(end, config["output_layers"]),
    }


def _op(entry: dict[str, Any]) -> dict[str, Any]:
    function = entry["config"]["function"]
    if function not in _OPS:
        raise NotImplementedError(
            f"It uses tf.{function} outside a layer. Build the model in code, with crosstrain.ops, "
            "and call load_weights()."
        )
    name, renamed = _OPS[function]
    for call in entry["inbound_nodes"]:
        given = {renamed.get(key, key): x for key, x in call["kwargs"].items() if x is not None}
        if given.get("data_format") == "NHWC":
            del given["data_format"]
        call["kwargs"] = {key: value for key, value in given.items() if key != "name"}
    return {**entry, "module": "keras.src.ops.numpy", "class_name": name, "config": {}}
