"""Convolution and pooling. ONNX wants channels first; runtimes cancel the transposes in between."""

from typing import Any

from crosstrain._graph.ops.convolution import Convolution, Pool, Window
from crosstrain._graph.tensor import Tensor
from crosstrain._onnx.builder import Builder
from crosstrain._onnx.traces import Inexpressible

_CHANNELS_FIRST, _CHANNELS_LAST, _KERNEL_AXES = (0, 3, 1, 2), (0, 2, 3, 1), (3, 2, 0, 1)


def convolution(add: Builder, y: Tensor, op: Convolution) -> str:
    windows = _windows(add, y)
    operands = dict(zip(op.operands, y.inputs, strict=True))
    if "weights" not in operands:
        raise Inexpressible("a convolution's weight gradient, which ONNX cannot express")
    kernel = add.transposed(operands.pop("weights"), _KERNEL_AXES)
    source = add.transposed(operands.popitem()[1], _CHANNELS_FIRST)
    fields = dict(_fields(windows), dilations=[w.dilation for w in windows], group=op.groups)
    if op.computes == "y":
        return _finished(add, add("Conv", source, kernel, **fields), windows)
    value = add("ConvTranspose", source, kernel, **fields)
    unreached = [max(-_overhang(window), 0) for window in windows]
    if any(unreached):
        value = add("Pad", value, add.integers([0] * 6 + unreached))
    return add("Transpose", value, perm=_CHANNELS_LAST)


def pool(add: Builder, y: Tensor, op: Pool) -> str:
    windows = _windows(add, y)
    if y.key or any(w.dilation > 1 or max(w.padding, _overhang(w)) >= w.size for w in windows):
        raise Inexpressible("pooling with dilated or empty windows, which ONNX cannot express")
    source = add.transposed(y.inputs[0], _CHANNELS_FIRST)
    kind = "MaxPool" if op.mode == "max" else "AveragePool"
    return _finished(add, add(kind, source, **_fields(windows)), windows)


def _windows(add: Builder, y: Tensor) -> list[Window]:
    windows: list[Window] = add.traces.fixed(y, lambda v: [v.op.height, v.op.width])
    if any(window.padding < 0 for window in windows):
        raise Inexpressible("negative padding, which ONNX cannot express. Crop the input instead")
    return windows


def _overhang(w: Window) -> int:
    """How far the last window goes past the input's end. It is negative if it stops short."""
    return (w.output - 1) * w.stride + (w.size - 1) * w.dilation + 1 - w.padding - w.input


def _fields(windows: list[Window]) -> dict[str, Any]:
    return dict(
        kernel_shape=[w.size for w in windows],
        strides=[w.stride for w in windows],
        pads=[*(w.padding for w in windows), *(max(_overhang(w), 0) for w in windows)],
    )


def _finished(add: Builder, value: str, windows: list[Window]) -> str:
    if any(-_overhang(w) >= w.stride for w in windows):  # ONNX takes every window that fits
        limits = [0, 0], [w.output for w in windows], [2, 3]
        value = add("Slice", value, *map(add.integers, limits))
    return add("Transpose", value, perm=_CHANNELS_LAST)
