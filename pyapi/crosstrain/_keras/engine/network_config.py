"""A functional model's connections as plain data, and back."""

from collections.abc import Mapping
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.config import deserialize, serialize
from crosstrain._keras.engine.input_layer import InputLayer
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.engine.network import Network, check_names
from crosstrain._keras.symbolic import KerasTensor

TENSOR = "__tensor__"


def network_config(network: Network) -> dict[str, Any]:
    """Tensors are numbered in order: the inputs, then the results of each call."""
    check_names(network.layers, network._where)
    numbers = {tensor: number for number, tensor in enumerate(network.inputs)}
    layers = [layer for layer in network.layers if not isinstance(layer, InputLayer)]
    count = len(numbers)

    def encode(nest: Any) -> Any:
        def reference(leaf: Any) -> Any:
            return {TENSOR: numbers[leaf]} if isinstance(leaf, KerasTensor) else leaf

        return serialize(tree.map_leaves(reference, nest))

    calls = []
    for call in network.calls:
        is_layer = isinstance(call.operation, Layer)
        operation = call.operation.name if is_layer else serialize(call.operation)
        args, kwargs = encode(list(call.args)), encode(call.kwargs)
        results = [_described(output) for output in tree.flatten(call.outputs)]
        calls.append(dict(operation=operation, args=args, kwargs=kwargs, results=results))
        for output in tree.flatten(call.outputs):
            numbers.setdefault(output, count)
            count += 1
    return dict(
        input_layers=[
            dict(batch_shape=list(x.shape), dtype=x.dtype, name=x.name)
            | ({"optional": True} if x._is_optional else {})
            for x in network.inputs
        ],
        layers=serialize(layers),
        layer_names=[layer.name for layer in layers],
        calls=calls,
        inputs=encode(network.input_nest),
        outputs=encode(network.output_nest),
    )


def _described(tensor: KerasTensor | None) -> dict[str, Any] | None:
    return None if tensor is None else dict(shape=list(tensor.shape), dtype=tensor.dtype)


def connect_config(config: Mapping[str, Any]) -> tuple[Any, Any]:
    """The inputs and outputs of new layers, connected as the config says."""
    tensors = [InputLayer(**arguments).output for arguments in config["input_layers"]]
    made = deserialize(config["layers"])
    # A custom layer whose constructor takes no name comes back under another.
    names = config.get("layer_names") or [layer.name for layer in made]
    layers = dict(zip(names, made, strict=True))

    def resolve(nest: Any) -> Any:
        if isinstance(nest, dict):
            return (
                tensors[nest[TENSOR]]
                if TENSOR in nest
                else {k: resolve(v) for k, v in nest.items()}
            )
        return type(nest)(map(resolve, nest)) if isinstance(nest, list | tuple) else nest

    for call in config["calls"]:
        named = call["operation"]
        operation = layers[named] if isinstance(named, str) else deserialize(named)
        args, kwargs = resolve(deserialize([call["args"], call["kwargs"]]))
        tensors += tree.flatten(operation(*args, **kwargs))
    return resolve(deserialize((config["inputs"], config["outputs"])))
