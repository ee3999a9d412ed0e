"""A deploy net and its weights as an ONNX file, whose blobs keep Caffe's names and layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from crosstrain._caffe import log, schema
from crosstrain._caffe.definition import make_state, read_definition
from crosstrain._caffe.network import Flow, Network
from crosstrain._caffe.weights import load_weights
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.layouts import channels_first, channels_last
from crosstrain._jobs.text import JobError
from crosstrain._onnx.export import Input, write


def export_net(
    prototxt: str, weights: Sequence[str], path: Path, level: int, stages: list[str]
) -> None:
    definition = read_definition(prototxt, make_state(schema.TEST, level, stages))
    for spec, place in definition.layers:
        if not spec.bottom and spec.type.endswith("Data") and spec.type != "DummyData":
            raise ValueError(
                f"{place}: expected a deploy net, got the {spec.type} layer '{spec.name}'. Put an "
                "Input layer in its place, and remove the losses."
            )
    network = Network(definition, seed=0)
    if network.streams or not network.input_shapes:
        raise ValueError(f"{prototxt}: expected a net whose data comes from Input layers alone.")
    if network.parameters and not weights:
        raise ValueError(
            f"{prototxt}: expected the trained .caffemodel too. Give it with --weights."
        )
    loaded = {layer for file in weights for layer in load_weights(file, network)}
    known = {each for layer in loaded for each in layer.parameters}
    for layer in network.layers:
        if not known.issuperset(layer.parameters):
            raise ValueError(
                f"{prototxt}: expected weights for layer '{layer.name}', got none in "
                f"{', '.join(weights)}. Weights load by layer name."
            )

    def forward(tensors: list[Tensor]) -> Mapping[str, Tensor]:
        blobs = dict(zip(network.input_shapes, map(channels_last, tensors), strict=True))
        zero = ops.full((), 0, "int32")
        flow = network.run(Flow(blobs, {}, zero, zero))
        return {name: channels_first(flow.blobs[name]) for name in network.outputs}

    fixed = [Input(name, shape, "float32") for name, shape in network.input_shapes.items()]
    free = [each._replace(shape=(None, *each.shape[1:])) if each.shape else each for each in fixed]
    try:
        write(path, network.name or "net", forward, free)
    except JobError as error:
        log.warning(f"The file keeps the net's own batch size, since no other works: {error}")
        write(path, network.name or "net", forward, fixed)
