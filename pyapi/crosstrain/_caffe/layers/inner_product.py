"""Layers whose weights are a matrix."""

import math

from crosstrain._caffe.layers.axes import canonical, shape_of
from crosstrain._caffe.layers.layer import Layer, layer_type
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.layouts import Layout, channels_first, channels_last


@layer_type("InnerProduct")
def inner_product(layer: Layer, x: Tensor) -> Tensor:
    name, options = "inner_product_param", layer.spec.inner_product_param
    outputs = layer.positive(name, "num_output")
    shape, axis = shape_of(x), canonical(options.axis, x)
    width = math.prod(shape[axis:])
    split: tuple[int, ...]
    order: tuple[int, ...]
    if x.ndim == 4 and axis == 1:
        # The weights are reordered once, instead of each batch of images.
        split, order = shape[1:], (1, 2, 0)
    else:
        x, split, order = channels_first(x), (width,), (0,)
    if options.transpose:
        layout = Layout((width, outputs), (*split, outputs), (*order, len(split)))
    else:
        layout = Layout((outputs, width), (outputs, *split), (*(a + 1 for a in order), 0))
    weights = layer.rounded(layer.parameter(0, layout, name, "weight_filler"))
    y = ops.reshape(layer.rounded(x), (-1, width)) @ ops.reshape(weights, (width, outputs))
    if options.bias_term:
        y = y + layer.rounded(layer.parameter(1, Layout.of((outputs,)), name, "bias_filler"))
    return channels_last(ops.reshape(y, (*shape[:axis], outputs)))


@layer_type("Embed")
def embed(layer: Layer, indices: Tensor) -> Tensor:
    name = "embed_param"
    shape = layer.positive(name, "input_dim"), layer.positive(name, "num_output")
    layer.labels(indices, shape[0])
    table = layer.parameter(0, Layout.of(shape), name, "weight_filler")
    y = ops.gather(table, channels_first(indices))
    if layer.spec.embed_param.bias_term:
        y = y + layer.parameter(1, Layout.of(shape[1:]), name, "bias_filler")
    return channels_last(y)
