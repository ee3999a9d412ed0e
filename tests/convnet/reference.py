"""cuda-convnet's forward pass in float64, by loops, over rows laid out channel by channel."""

import itertools
import math
import re

import numpy as np

NEURONS = {
    "ident": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "abs": np.abs,
    "softrelu": lambda x: np.logaddexp(0, x),
    "square": np.square,
    "sqrt": np.sqrt,
    "log": lambda x, a: np.log(a + x),
    "tanh": lambda x, a, b: a * np.tanh(b * x),
    "brelu": lambda x, a: np.clip(x, 0, a),
    "linear": lambda x, a, b: a * x + b,
    "drelu": lambda x, a: x - a * np.tanh(x / a),
}


def probabilities(layers, arrays, rows):
    outputs = {"data": rows}
    for name, (keys, tuning) in layers.items():
        if keys["type"] not in ("data", "cost.logreg"):
            inputs = [outputs[each] for each in keys["inputs"].split(",")]
            weights = [arrays.get(f"{name}/weights[{i}]/value") for i in range(len(inputs))]
            y = _layer(keys | tuning, inputs, weights, arrays.get(f"{name}/biases/value"))
            neuron, *numbers = re.findall(r"[^][,]+", keys.get("neuron", "ident"))
            outputs[name] = NEURONS[neuron](y.reshape(len(rows), -1), *map(float, numbers))
    return outputs["probs"]


def loss(probs, labels):
    return -np.log(probs[np.arange(len(labels)), labels]).mean()


def error(probs, labels, top_k=1):
    return np.mean([y not in np.argsort(-p)[:top_k] for p, y in zip(probs, labels, strict=True)])


def _layer(keys, inputs, weights, biases):
    kind, x = keys["type"], inputs[0]
    if kind == "fc":
        return sum(map(np.matmul, inputs, weights)) + biases
    if kind in ("conv", "local"):
        y = sum(
            _filter(keys, index, *pair)
            for index, pair in enumerate(zip(inputs, weights, strict=True))
        )
        return y + biases.reshape(y.shape[1], -1)
    if kind == "pool":
        return _pool(keys, _images(x, keys["channels"]))
    if kind in ("rnorm", "cmrnorm"):
        return _norm(keys, _images(x, keys["channels"]))
    if kind == "softmax":
        return np.exp(x) / np.exp(x).sum(1, keepdims=True)
    if kind in ("pass", "concat"):
        return np.hstack(inputs)
    if kind == "eltsum":
        return sum(map(np.multiply, inputs, map(float, keys["coeffs"].split(","))))
    if kind == "eltmax":
        return np.max(inputs, 0)
    return x * keys["keep"] if kind == "dropout2" else x


def _images(x, channels):
    return x.reshape(len(x), channels, math.isqrt(x.shape[1] // channels), -1)


def _filter(keys, index, x, weights):
    def setting(key, default=None):
        values = str(keys.get(key, default)).split(",")
        return int(values[index % len(values)])

    size, stride, padding = setting("filterSize"), setting("stride", 1), setting("padding", 0)
    x, groups, filters = _images(x, setting("channels")), setting("groups", 1), setting("filters")
    side = math.ceil((x.shape[2] + 2 * padding - size) / stride) + 1
    x = np.pad(x, [(0, 0), (0, 0), *[(padding, padding + stride)] * 2])
    banks = weights.reshape(side * side if keys["type"] == "local" else 1, -1, groups, filters)
    y = np.zeros((len(x), groups, filters, side * side))
    for place, group in itertools.product(range(side * side), range(groups)):
        top, left = place // side * stride, place % side * stride
        patch = np.split(x[:, :, top : top + size, left : left + size], groups, 1)[group]
        y[:, group, :, place] = patch.reshape(len(x), -1) @ banks[place % len(banks), :, group]
    return y.reshape(len(x), groups * filters, -1)


def spans(start, size, stride, count):
    return [slice(max(first, 0), first + size) for first in start + stride * np.arange(count)]


def _pool(keys, x):
    start, size, stride = keys.get("start", 0), keys["sizeX"], keys["stride"]
    count = keys.get("outputsX") or math.ceil((x.shape[2] - start - size) / stride) + 1
    reduce = np.max if keys["pool"] == "max" else np.mean
    windows = itertools.product(spans(start, size, stride, count), repeat=2)
    return np.stack([reduce(x[:, :, rows, columns], (2, 3)) for rows, columns in windows], -1)


def _norm(keys, x):
    size = keys["size"]
    if keys["type"] == "cmrnorm":
        windows = spans(-(size // 2), size, 1, x.shape[1])
        means = np.stack([np.sum(x[:, each] ** 2, 1) for each in windows], 1) / size
    else:
        windows = itertools.product(spans(-(size // 2), size, 1, x.shape[2]), repeat=2)
        means = np.stack([np.sum(x[:, :, a, b] ** 2, (2, 3)) for a, b in windows], -1) / size**2
    return x / (keys.get("minDiv", 1) + keys["scale"] * means.reshape(x.shape)) ** keys["pow"]
