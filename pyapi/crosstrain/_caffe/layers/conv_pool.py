"""Layers that slide a window over images."""

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe.layers.axes import canonical, shape_of
from crosstrain._caffe.layers.layer import MANY, Layer, layer_type
from crosstrain._caffe.schema import enum_name
from crosstrain._graph import ops
from crosstrain._graph.ops import Window
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.formulas import normalize_response
from crosstrain._jobs.layouts import Layout
from crosstrain._jobs.sizes import check_shape


@layer_type("Convolution", (1, MANY), (1, MANY))
@layer_type("Deconvolution", (1, MANY), (1, MANY))
def convolution(layer: Layer, *bottoms: Tensor) -> list[Tensor]:
    if len(bottoms) != len(layer.top_names):
        raise layer.error(f"expected a top for each of its {len(bottoms)} bottoms.", "top")
    return [_convolve(layer, x, layer.spec.type == "Deconvolution") for x in bottoms]


def _convolve(layer: Layer, x: Tensor, is_transposed: bool) -> Tensor:
    name, options = "convolution_param", layer.spec.convolution_param
    _check_image(x)
    if canonical(options.axis, x) != 1:
        raise layer.error(f"expected the channels on axis 1, got {options.axis}.", name, "axis")
    channels = x.shape[3]
    outputs, groups = layer.positive(name, "num_output"), layer.positive(name, "group")
    if channels % groups or outputs % groups:
        raise layer.error(
            f"expected a group that divides both its {channels} input channels and its {outputs} "
            f"outputs, got {groups}.",
            name,
            "group",
        )
    sizes, strides = _pair(layer, name, "kernel_size", 0), _pair(layer, name, "stride", 1)
    dilations, pads = _pair(layer, name, "dilation", 1), _pair(layer, name, "pad", 0)
    windows = []
    for extent, size, stride, dilation, pad in zip(
        x.shape[1:3], sizes, strides, dilations, pads, strict=True
    ):
        reach = (size - 1) * dilation + 1
        if is_transposed:
            grown = (extent - 1) * stride + reach - 2 * pad
            check_shape([grown], "each side of its top")
            windows.append(Window(grown, extent, size, stride, dilation, pad))
        else:
            _check_fit(x, extent + 2 * pad, reach)
            count = (extent + 2 * pad - reach) // stride + 1
            windows.append(Window(extent, count, size, stride, dilation, pad))
    leading = (channels, outputs // groups) if is_transposed else (outputs, channels // groups)
    weights = layer.parameter(0, Layout.of((*leading, *sizes), (2, 3, 1, 0)), name, "weight_filler")
    x, weights, (height, width) = layer.rounded(x), layer.rounded(weights), windows
    if is_transposed:
        y = ops.convolve_transposed(x, weights, height, width, groups)
    else:
        y = ops.convolve(x, weights, height, width)
    check_shape(shape_of(y), "its top")
    if options.bias_term:
        y = y + layer.rounded(layer.parameter(1, Layout.of((outputs,)), name, "bias_filler"))
    return y


@layer_type("Pooling")
def pooling(layer: Layer, x: Tensor) -> Tensor:
    name, options = "pooling_param", layer.spec.pooling_param
    _check_image(x)
    method = enum_name(options, "pool")
    if method == "STOCHASTIC":
        raise layer.error("STOCHASTIC pooling is not supported. Use MAX or AVE.", name, "pool")
    strides, pads = _pair(layer, name, "stride", 1), _pair(layer, name, "pad", 0)
    if options.global_pooling:
        has_kernel = any(map(options.HasField, ("kernel_size", "kernel_h", "kernel_w")))
        if has_kernel or strides != (1, 1) or any(pads):
            raise layer.error("expected no kernel, stride or pad with global_pooling.", name)
        sizes = x.shape[1:3]
    else:
        sizes = _pair(layer, name, "kernel_size", 0)
    rounds_up = enum_name(options, "round_mode") == "CEIL"
    windows = []
    for extent, size, stride, pad in zip(x.shape[1:3], sizes, strides, pads, strict=True):
        if pad >= size:
            raise layer.error(f"expected a pad below the kernel's {size}, got {pad}.", name, "pad")
        slack = stride - 1 if rounds_up else 0
        _check_fit(x, extent + 2 * pad + slack, size)
        # A last window that starts outside the image is dropped.
        count = min(extent + 2 * pad + slack - size, extent + pad - 1) // stride + 1
        windows.append(Window(extent, count, size, stride, 1, pad))
    y = ops.pool(x, "max" if method == "MAX" else "average", *windows)
    if method == "MAX" or not any(pads) or layer.flow.is_sizing:
        return y
    return y * np.outer(*map(_share_inside, windows))[..., None]


def _share_inside(window: Window) -> NDArray[np.float64]:
    """Of each window's cells in the padded image, the share that is in the image itself."""
    starts = np.arange(window.output) * window.stride - window.padding
    inside = np.minimum(starts + window.size, window.input) - np.maximum(starts, 0)
    return inside / (np.minimum(starts + window.size, window.input + window.padding) - starts)


@layer_type("LRN")
def local_response_normalization(layer: Layer, x: Tensor) -> Tensor:
    options = layer.spec.lrn_param
    _check_image(x)
    size, alpha = options.local_size, options.alpha
    if size % 2 == 0:
        raise layer.error(f"expected an odd local_size, got {size}.", "lrn_param", "local_size")
    if enum_name(options, "norm_region") == "WITHIN_CHANNEL":
        return normalize_response(x, (1, 2), size, 1.0, alpha / size**2, options.beta)
    return normalize_response(x, (3,), size, options.k, alpha / size, options.beta)


def _pair(layer: Layer, name: str, field: str, default: int) -> tuple[int, ...]:
    """A setting for the height and the width, in any of its three spellings."""
    options = getattr(layer.spec, name)
    given = getattr(options, field)
    values = ([given] if options.HasField(field) else []) if isinstance(given, int) else list(given)
    sides = [] if field == "dilation" else [f"{field.removesuffix('_size')}_{s}" for s in "hw"]
    if any(map(options.HasField, sides)):
        if values:
            raise layer.error(f"expected {field} or {' and '.join(sides)}, got both.", name, field)
        values = [getattr(options, side) for side in sides]
    values = values or [default]
    if len(values) > 2 or (field != "pad" and min(values) < 1):
        raise layer.error(
            f"expected one or two {'' if field == 'pad' else 'positive '}values of {field}, "
            f"got {values}.",
            name,
            field,
        )
    return values[0], values[-1]


def _check_image(x: Tensor) -> None:
    if x.ndim != 4:
        raise ValueError(f"expected a bottom of shape (N, C, H, W), got {shape_of(x)}.")


def _check_fit(x: Tensor, room: int, reach: int) -> None:
    if reach > room:
        raise ValueError(
            f"its window of {reach} does not fit its bottom of shape {shape_of(x)}. Add padding, "
            "or shrink the image less before it."
        )
