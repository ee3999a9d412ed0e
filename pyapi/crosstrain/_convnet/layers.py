"""The layer types. Each is a function from a layer and its inputs to its output.

To cuda-convnet an output is a row of numbers, channel by channel, and its reader says how many
channels there are. Here it is either such rows or images with their channels last.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from crosstrain._convnet import config
from crosstrain._convnet.conv_pool import connect_locally, max_pool_with_ties
from crosstrain._graph import ops
from crosstrain._graph.ops import Window
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.formulas import normalize_response
from crosstrain._jobs.layouts import Layout, channels_first, channels_last
from crosstrain._jobs.sizes import check_shape
from crosstrain._training.shard import draw_positions

if TYPE_CHECKING:
    from crosstrain._convnet.network import Layer

UNSUPPORTED = """sfc sum cmpool cnorm nailbed blur href resize rgb2yuv rgb2lab rscale crop cost.ce
    cost.bce cost.dce cost.sum2""".split()  # noqa: SIM905


def _rows(x: Tensor) -> Tensor:
    return ops.reshape(channels_first(x), (len(x), -1))


def _images(layer: Layer, x: Tensor, channels: int) -> Tensor:
    if x.ndim == 4 and x.shape[3] == channels:
        return x
    width = x.size // len(x)
    side = math.isqrt(width // channels)
    if side * side * channels != width:
        advice = f" It has {x.shape[3]}." if x.ndim == 4 else ""
        raise layer.keys.error(
            "channels",
            f"its input of {width:,} values is not a square image of {channels} channels.{advice}",
        )
    return channels_last(ops.reshape(_rows(x), (len(x), channels, side, side)))


def _only(layer: Layer, inputs: tuple[Tensor, ...]) -> Tensor:
    if len(inputs) != 1:
        raise layer.keys.error("inputs", f"expected one input, got {len(inputs)}.")
    return inputs[0]


def data(layer: Layer) -> Tensor:
    index = layer.keys.one("dataIdx", config.natural)
    if index > 1 or layer.keys.one("start", config.natural, 0):
        raise layer.keys.error("dataIdx", "expected all of 0, the images, or of 1, the labels.")
    return layer.flow.data[index]


def fully_connected(layer: Layer, *inputs: Tensor) -> Tensor:
    outputs = layer.keys.one("outputs", config.positive)
    y = ops.full((), 0.0)
    for index, x in enumerate(inputs):
        width = x.size // len(x)
        layout = Layout.of((width, outputs))
        if x.ndim == 4:  # the weights are reordered once, instead of each batch of images
            layout = Layout(layout.shape, (x.shape[3], *x.shape[1:3], outputs), (1, 2, 0, 3))
        weights = layer.matrix(index, layout, _to_norm)
        y = y + ops.reshape(x, (len(x), width)) @ ops.reshape(weights, (width, outputs))
    return y + layer.biases(Layout((1, outputs), (outputs,), (0,)))


def filter_bank(layer: Layer, *inputs: Tensor) -> Tensor:
    terms = [_filtered(layer, index, x) for index, x in enumerate(inputs)]
    if len({term.shape for term in terms}) > 1:
        shapes = [term.shape[1:] for term in terms]
        raise ValueError(f"expected each input to give an output of one size, got {shapes}.")
    check_shape(terms[0].shape, "its output")
    y = functools.reduce(ops.add, terms)
    _, side, _, filters = y.shape
    if layer.type == "conv" and layer.keys.one("sharedBiases", config.truth, True):
        return y + layer.biases(Layout((filters, 1), (filters,), (0,)))
    return y + layer.biases(Layout((filters * side * side, 1), (filters, side, side), (1, 2, 0)))


def _filtered(layer: Layer, index: int, x: Tensor) -> Tensor:
    def setting(key: str, default: int | None = None) -> int:
        parse = config.natural if default == 0 else config.positive
        return layer.keys.each(key, parse, len(layer.inputs), default)[index]

    x = _images(layer, x, setting("channels"))
    size, stride, padding = setting("filterSize"), setting("stride", 1), setting("padding", 0)
    groups, filters = setting("groups", 1), setting("filters")
    channels, remainder = divmod(x.shape[3], groups)
    if remainder:
        raise layer.keys.error(
            "groups", f"expected a divisor of {x.shape[3]} channels, got {groups}."
        )
    side = setting("modulesX", 0) or 1 - (size - 2 * padding - x.shape[1]) // stride
    if side < 1:
        raise layer.keys.error(
            "filterSize", f"a filter of {size} does not fit its input of {x.shape[1]}. Add padding."
        )
    window = Window(x.shape[1], side, size, stride, 1, padding)
    shape = channels * size * size, groups * filters
    if layer.type == "conv":
        layout = Layout(shape, (channels, size, size, shape[1]), (1, 2, 0, 3))
        weights = layer.matrix(index, layout, _to_norm)
        return ops.convolve(x, weights, window, window)
    split = side * side, channels, size, size, groups, filters
    check_shape((len(x), *split[:5]), "its patches")
    layout = Layout((split[0] * shape[0], shape[1]), split, (0, 4, 2, 3, 1, 5))
    weights = layer.matrix(index, layout, _within_norm)
    if layer.flow.is_sizing:
        return ops.full((len(x), side, side, shape[1]), 0.0)
    return connect_locally(x, weights, window)


def _to_norm(weights: Tensor, norm: float) -> Tensor:
    """Each filter of a conv or fc layer is scaled to the norm, up as well as down."""
    lengths = ops.sqrt(ops.sum(ops.square(weights), range(weights.ndim - 1)))
    return weights * ops.where(lengths > 0.0, norm / lengths, 1.0)


def _within_norm(weights: Tensor, norm: float) -> Tensor:
    lengths = ops.sqrt(ops.sum(ops.square(weights), (2, 3, 4), keepdims=True))
    return weights * ops.minimum(norm / lengths, 1.0)


def pool(layer: Layer, *inputs: Tensor) -> Tensor:
    keys = layer.keys
    x = _images(layer, _only(layer, inputs), keys.one("channels", config.positive))
    kind = keys.one("pool", config.one_of(["max", "avg"], unsupported=["maxabs"]))
    size, stride = keys.one("sizeX", config.positive), keys.one("stride", config.positive)
    start, extent = keys.one("start", config.whole, 0), x.shape[1]
    if not stride <= size <= extent:
        raise keys.error(
            "sizeX",
            f"expected a sizeX from the stride, {stride}, to the input's {extent}, got {size}.",
        )
    count = keys.one("outputsX", config.natural, 0) or 1 - (start + size - extent) // stride
    if count < 1 or start + size <= 0 or start + (count - 1) * stride >= extent:
        raise keys.error("outputsX", f"some of its windows lie outside its input of {extent}.")
    x = x[:, max(start, 0) :, max(start, 0) :]
    window = Window(x.shape[1], count, size, stride, 1, max(-start, 0))
    return (
        max_pool_with_ties(x, window) if kind == "max" else ops.pool(x, "average", window, window)
    )


def response_norm(layer: Layer, *inputs: Tensor) -> Tensor:
    x = _images(layer, _only(layer, inputs), layer.keys.one("channels", config.positive))
    size, axes = layer.keys.one("size", config.positive), (1, 2) if layer.type == "rnorm" else (3,)
    scale, power = layer.tuning.one("scale", config.amount), layer.tuning.one("pow", config.real)
    base = layer.tuning.one("minDiv", config.amount, 1.0)
    return normalize_response(x, axes, size, base, scale / size ** len(axes), power)


def dropout(layer: Layer, *inputs: Tensor) -> Tensor:
    x, keep = _only(layer, inputs), layer.tuning.one("keep", config.share, 0.5)
    is_classic = layer.type == "dropout2"
    if not layer.tuning.one("enable", config.truth, True) or layer.flow.draw is None:
        return x * keep if is_classic else x
    seed = ops.full((), (layer.network.seed + layer.index * 7919) % 2**31, "int32")
    is_kept = ops.random_uniform(draw_positions(x.shape), seed, layer.flow.draw) < keep
    return x * ops.where(is_kept, 1.0 if is_classic else 1 / keep, 0.0)


def concatenate(layer: Layer, *inputs: Tensor) -> Tensor:
    if len({x.shape[:-1] for x in inputs}) == 1:
        return ops.concatenate(inputs, -1)
    return ops.concatenate(list(map(_rows, inputs)), 1)


def combine(layer: Layer, *inputs: Tensor) -> Tensor:
    if len({x.size for x in inputs}) > 1:
        sizes = [x.size // len(x) for x in inputs]
        raise layer.keys.error("inputs", f"expected inputs of one size, got {sizes}.")
    alike = inputs if len({x.shape for x in inputs}) == 1 else tuple(map(_rows, inputs))
    if layer.type == "eltsum":
        coefficients = layer.tuning.each("coeffs", config.real, len(inputs), 1.0)
        return functools.reduce(ops.add, map(ops.multiply, alike, coefficients))
    y = functools.reduce(ops.maximum, alike)
    return ops.custom_gradient(y, alike, lambda g: [ops.where(x == y, g, 0.0) for x in alike])


def neuron(layer: Layer, *inputs: Tensor) -> Tensor:
    layer.keys.one("neuron", str)  # any layer may have one, and this one must
    return _only(layer, inputs)


def softmax(layer: Layer, *inputs: Tensor) -> Tensor:
    logits = _rows(_only(layer, inputs))
    probabilities = ops.softmax(logits)
    layer.flow.logits[probabilities] = logits
    return probabilities


def logistic_regression(layer: Layer, *inputs: Tensor) -> None:
    flow = layer.flow
    if len(inputs) != 2 or inputs[0] is not flow.data[1] or inputs[1] not in flow.logits:
        raise layer.keys.error("inputs", "expected the labels, and then a softmax layer.")
    logits, labels = flow.logits[inputs[1]], flow.labels
    classes, top_k = logits.shape[1], layer.tuning.one("topk", config.positive, 1)
    if classes < layer.network.classes:
        raise layer.keys.error(
            "inputs",
            f"the data has the label {layer.network.classes - 1}, but its softmax has only "
            f"{classes} outputs.",
        )
    if top_k > classes:
        raise layer.tuning.error("topk", f"expected a topk of at most {classes}, got {top_k}.")
    if len(logits) > len(labels):  # several views of each image
        logits = ops.log(ops.mean(ops.reshape(inputs[1], (len(labels), -1, classes)), 1))
        logits = ops.maximum(logits, -1e4)
    losses = ops.cross_entropy(logits, labels)
    flow.objective = flow.objective + ops.mean(losses) * layer.tuning.one("coeff", config.real)
    is_true = ops.position(classes) == ops.expand_dims(labels, 1)
    score = ops.sum(ops.where(is_true, logits, 0.0), 1, keepdims=True)
    better, equal = (ops.sum(ops.as_float(mask), 1) for mask in (logits > score, logits == score))
    # Classes that tie share the places that are left.
    errors = [1.0 - ops.minimum(ops.relu(k - better) / equal, 1.0) for k in (1, top_k)]
    flow.costs[layer.name] = [losses, *errors]


TYPES: dict[str, Callable[..., Tensor | None]] = {
    "data": data,
    "conv": filter_bank,
    "local": filter_bank,
    "fc": fully_connected,
    "pool": pool,
    "rnorm": response_norm,
    "cmrnorm": response_norm,
    "dropout": dropout,
    "dropout2": dropout,
    "pass": concatenate,
    "concat": concatenate,
    "eltsum": combine,
    "eltmax": combine,
    "neuron": neuron,
    "softmax": softmax,
    "cost.logreg": logistic_regression,
}
