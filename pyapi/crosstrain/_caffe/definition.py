"""A net's file, in the current format, and cut down to one phase, level and set of stages."""

from typing import NamedTuple

from crosstrain._caffe import log, schema
from crosstrain._caffe.prototxt import V0_ADVICE, Place, read_prototxt
from crosstrain._caffe.schema import Message

# V1 types whose current names are not simply their words, capitalised and joined.
_V1_TYPES = {
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
_V1_PARAMETER_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}


class Definition(NamedTuple):
    name: str
    phase: int
    layers: list[tuple[Message, Place]]
    place: Place


def make_state(phase: int | None, level: int | None, stages: list[str]) -> Message:
    return schema.State(phase=phase, level=level, stage=stages)


def read_definition(path: str, state: Message) -> Definition:
    """As pycaffe and `caffe test` read it: `state` overrides the file's own."""
    net, place = read_net(path)
    return select(net, place, state.phase, state)


def read_net(path: str) -> tuple[Message, Place]:
    net = schema.Net()
    return net, read_prototxt(path, net, "a net definition")


def select(net: Message, place: Place, phase: int, override: Message) -> Definition:
    state = schema.State(phase=phase)
    state.MergeFrom(net.state)
    state.MergeFrom(override)
    if net.layer and net.layers:
        raise place.at("layers").error(
            "expected either 'layer' or the older 'layers' throughout, got both."
        )
    if net.debug_info:
        log.warning(f"{place.at('debug_info')}: fused layers have no debug_info to print.")
    layers = _declared_inputs(net, place)
    for index, old in enumerate(net.layers):
        layers.append((_upgraded(old, place.at("layers", index)), place.at("layers", index)))
    layers += [(layer, place.at("layer", index)) for index, layer in enumerate(net.layer)]
    chosen = [(layer, where) for layer, where in layers if _is_included(layer, where, state)]
    if not chosen:
        raise place.error(f"expected layers for {schema.enum_name(state, 'phase')}, got none.")
    return Definition(net.name, state.phase, chosen, place)


def _declared_inputs(net: Message, place: Place) -> list[tuple[Message, Place]]:
    if not net.input and not net.input_dim and not net.input_shape:
        return []
    counts = len(net.input_shape), len(net.input_dim)
    if counts not in ((len(net.input), 0), (0, 4 * len(net.input))):
        raise place.at("input").error(
            f"expected one input_shape or four input_dim for each of {len(net.input)} inputs, "
            f"got {counts[0]} and {counts[1]}."
        )
    layer = schema.Layer(name="input", type="Input", top=net.input)
    layer.input_param.shape.extend(net.input_shape)
    for start in range(0, len(net.input_dim), 4):
        layer.input_param.shape.add(dim=net.input_dim[start : start + 4])
    return [(layer, place.at("input"))]


def _upgraded(old: Message, place: Place) -> Message:
    if old.HasField("layer"):
        raise place.error(V0_ADVICE.format(tool="upgrade_net_proto_text"))
    kind = schema.enum_name(old, "type")
    layer = schema.Layer(name=old.name, type=_V1_TYPES.get(kind, kind.title().replace("_", "")))
    for field, value in old.ListFields():
        if field.name in _V1_PARAMETER_FIELDS:
            for index, item in enumerate(value):
                spec = layer.param[index] if index < len(layer.param) else layer.param.add()
                setattr(spec, _V1_PARAMETER_FIELDS[field.name], item)
        elif field.name.endswith("_param"):
            getattr(layer, field.name).CopyFrom(value)
        elif field.name not in ("name", "type"):
            getattr(layer, field.name).extend(value)
    for options in (layer.data_param, layer.image_data_param):
        for name in ("scale", "mean_file", "crop_size", "mirror"):
            if options.HasField(name):
                setattr(layer.transform_param, name, getattr(options, name))
                options.ClearField(name)
    return layer


def _is_included(layer: Message, place: Place, state: Message) -> bool:
    if layer.include and layer.exclude:
        raise place.at("exclude").error(
            f"layer '{layer.name}': expected include rules or exclude rules, got both."
        )
    if layer.include:
        return any(_meets(state, rule) for rule in layer.include)
    return not any(_meets(state, rule) for rule in layer.exclude)


def _meets(state: Message, rule: Message) -> bool:
    stages = set(state.stage)
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and stages.issuperset(rule.stage)
        and stages.isdisjoint(rule.not_stage)
    )
