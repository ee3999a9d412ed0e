"""Layers that work on each element."""

import math

from crosstrain._caffe.layers.axes import place_of
from crosstrain._caffe.layers.layer import Layer, layer_type
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.formulas import softplus
from crosstrain._jobs.layouts import Layout
from crosstrain._training.shard import draw_positions

layer_type("Sigmoid")(lambda _, x: ops.sigmoid(x))
layer_type("TanH")(lambda _, x: ops.tanh(x))
layer_type("AbsVal")(lambda _, x: abs(x))
layer_type("BNLL")(lambda _, x: softplus(x))


@layer_type("ReLU")
def relu(layer: Layer, x: Tensor) -> Tensor:
    slope = layer.spec.relu_param.negative_slope
    return ops.where(x > 0.0, x, x * slope) if slope else ops.relu(x)


@layer_type("PReLU")
def prelu(layer: Layer, x: Tensor) -> Tensor:
    axis = place_of(1, x)
    shape = () if layer.spec.prelu_param.channel_shared else (x.shape[axis],)
    slopes = layer.parameter(0, Layout.of(shape), "prelu_param", "filler", default=0.25)
    return ops.where(x > 0.0, x, x * ops.reshape(slopes, (-1,) + (1,) * (x.ndim - axis - 1)))


@layer_type("ELU")
def elu(layer: Layer, x: Tensor) -> Tensor:
    return ops.where(x > 0.0, x, ops.expm1(ops.minimum(x, 0.0)) * layer.spec.elu_param.alpha)


@layer_type("Swish")
def swish(layer: Layer, x: Tensor) -> Tensor:
    return x * ops.sigmoid(x * layer.spec.swish_param.beta)


@layer_type("Clip")
def clip(layer: Layer, x: Tensor) -> Tensor:
    options = layer.spec.clip_param
    if not (options.HasField("min") and options.HasField("max") and options.min <= options.max):
        raise layer.error("expected clip_param to give both min and max, in order.", "clip_param")
    return ops.minimum(ops.maximum(x, options.min), options.max)


@layer_type("Threshold")
def threshold(layer: Layer, x: Tensor) -> Tensor:
    return ops.as_float(x > layer.spec.threshold_param.threshold)


@layer_type("Power")
def power(layer: Layer, x: Tensor) -> Tensor:
    options = layer.spec.power_param
    if options.scale == 0:
        x = ops.stop_gradient(x)
    return (x * options.scale + options.shift) ** options.power


@layer_type("Exp")
def exp(layer: Layer, x: Tensor) -> Tensor:
    options = layer.spec.exp_param
    return ops.exp((x * options.scale + options.shift) * _log_of_base(layer, "exp_param"))


@layer_type("Log")
def log(layer: Layer, x: Tensor) -> Tensor:
    options = layer.spec.log_param
    return ops.log(x * options.scale + options.shift) / _log_of_base(layer, "log_param")


def _log_of_base(layer: Layer, options: str) -> float:
    base = getattr(layer.spec, options).base
    if base == -1:
        return 1.0
    if not base > 0 or (base, options) == (1, "log_param"):
        raise layer.error(f"expected a positive base, or -1 for e, got {base:g}.", options, "base")
    return math.log(base)


@layer_type("Dropout")
def dropout(layer: Layer, x: Tensor) -> Tensor:
    ratio = layer.spec.dropout_param.dropout_ratio
    if not 0 <= ratio < 1:
        raise layer.error(
            f"expected a dropout_ratio from 0 up to, but not, 1, got {ratio:g}.",
            "dropout_param",
            "dropout_ratio",
        )
    if not layer.is_training or not ratio:
        return x
    flow = layer.flow
    noise = ops.random_uniform(draw_positions(x.shape), flow.seed + layer.index * 7919, flow.draw)
    return x * ops.where(noise < ratio, 0.0, 1 / (1 - ratio))
