"""Convolution of sequences, images and volumes, with Keras's arguments.

The kernels are 2D. A sequence is an image of one row, and a volume is a batch of slices.
"""

from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.windows import folded, unfolded
from crosstrain._graph.composed.windows import per_axis as per_axis
from crosstrain._graph.extents import are_known, differ
from crosstrain._graph.operators import public
from crosstrain._graph.ops import Window
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor


@public()
def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """The cross-correlation of `inputs`, (batch, 1 to 3 spatial axes, channels), with `kernel`.

    `kernel` is (*window, channels / groups, outputs). `padding` is "valid", "same" or "causal".

    >>> ops.conv(ops.ones((1, 8, 8, 3)), ops.ones((3, 3, 3, 16)), strides=2, padding="same").shape
    (1, 4, 4, 16)
    """
    x, kernel = _with_kernel("conv", inputs, kernel, data_format)
    x, padding, windows = _with_channels(x, kernel.shape[-2]), str(padding).lower(), []
    for extent, size, stride, dilation in axes_of(x, kernel.shape[:-2], strides, dilation_rate):
        if padding == "causal":
            window = ops.slide(extent, size, stride, "same", dilation)
            windows.append(window._replace(padding=(size - 1) * dilation))
        else:
            windows.append(ops.slide(extent, size, stride, padding, dilation))
    if len(windows) == 3:
        y = _of_volumes(x, kernel, *windows)
    else:
        y = like(x, ops.convolve(as_image(x, 1), as_image(kernel, 0), *as_plane(windows)))
    return formats.from_last(y, data_format)


def _of_volumes(x: Tensor, kernel: Tensor, depth: Window, height: Window, width: Window) -> Tensor:
    """The slices that a window spans become channels, so one 2D convolution does all the sums."""
    batch, *_, channels = x.shape
    if channels % kernel.shape[3]:
        raise ValueError(
            f"conv: expected a multiple of {kernel.shape[3]} input channels for a kernel of shape "
            f"{kernel.shape}, got inputs of shape {x.shape}."
        )
    grouped = ops.reshape(x, (*x.shape[:-1], -1, kernel.shape[3]))
    stacks = ops.moveaxis(unfolded(grouped, 1, depth), 2, -2)
    slices = ops.reshape(stacks, (batch * depth.output, *x.shape[2:4], depth.size * channels))
    flat = ops.reshape(ops.moveaxis(kernel, 0, 2), (*kernel.shape[1:3], -1, kernel.shape[4]))
    y = ops.convolve(slices, flat, height, width)
    return ops.reshape(y, (batch, depth.output, *y.shape[1:]))


@public()
def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """Convolves each channel apart. `kernel` is (*window, channels, outputs for each channel)."""
    x, kernel = _with_kernel("depthwise_conv", inputs, kernel, data_format)
    x = _with_channels(x, kernel.shape[-2])
    if differ(kernel.shape[-2], x.shape[-1]):
        raise ValueError(
            f"depthwise_conv: expected {kernel.shape[-2]} input channels, got {x.shape}."
        )
    grouped = ops.reshape(kernel, (*kernel.shape[:-2], 1, -1))
    y = conv(x, grouped, strides, padding, "channels_last", dilation_rate)
    return formats.from_last(y, data_format)


@public()
def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """`depthwise_conv`, then `conv` with `pointwise_kernel`, whose window is one element."""
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)


@public()
def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """The transpose of `conv`, which enlarges. `kernel` is (*window, outputs, input channels)."""
    x, kernel = _with_kernel("conv_transpose", inputs, kernel, data_format)
    x, padding = _with_channels(x, kernel.shape[-1]), str(padding).lower()
    if padding not in ("valid", "same"):
        raise ValueError(f"expected the padding 'valid' or 'same', got {padding!r}.")
    rank = x.ndim - 2
    extras = None if output_padding is None else per_axis(output_padding, rank, "output_padding", 0)
    windows = []
    axes = axes_of(x, kernel.shape[:-2], strides, dilation_rate)
    for axis, (extent, size, stride, dilation) in enumerate(axes):
        reach = (size - 1) * dilation + 1
        # How far the result goes on from where the last window starts.
        if padding == "valid":
            tail = max(reach, stride) if extras is None else reach + extras[axis]
        else:
            tail = stride if extras is None else reach % 2 + extras[axis]
        before = max(reach - tail, 0) // 2
        windows.append(Window((extent - 1) * stride + tail, extent, size, stride, dilation, before))
    if rank == 3:
        return formats.from_last(_transposed_of_volumes(x, kernel, *windows), data_format)
    y = ops.convolve_transposed(as_image(x, 1), as_image(kernel, 0), *as_plane(windows))
    return formats.from_last(like(x, y), data_format)


def _transposed_of_volumes(
    x: Tensor, kernel: Tensor, depth: Window, height: Window, width: Window
) -> Tensor:
    flat = ops.reshape(ops.moveaxis(kernel, 0, 2), (*kernel.shape[1:3], -1, kernel.shape[4]))
    slices = ops.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:]))
    y = ops.convolve_transposed(slices, flat, height, width)
    stacks = ops.reshape(y, (*x.shape[:2], *y.shape[1:3], depth.size, kernel.shape[3]))
    return folded(ops.moveaxis(stacks, -2, 2), 1, depth)


def spatial(where: str, inputs: Any, data_format: str | None) -> Tensor:
    """As floats, with the channels last."""
    x = ops.as_float(inputs)
    if x.ndim not in (3, 4, 5):
        raise ValueError(
            f"{where}: expected a batch axis, 1 to 3 spatial axes and channels, got {x.shape}."
        )
    return formats.to_last(x, data_format)


def _with_kernel(
    where: str, inputs: Any, kernel: Any, data_format: str | None
) -> tuple[Tensor, Tensor]:
    x, kernel = spatial(where, inputs, data_format), ops.as_float(kernel)
    if kernel.ndim != x.ndim:
        raise ValueError(f"{where}: expected a kernel of {x.ndim} axes, got shape {kernel.shape}.")
    return x, kernel


def _with_channels(x: Tensor, channels: int) -> Tensor:
    """An unknown number of them is checked when the data come."""
    return x if are_known(x.shape[-1:]) else Unsized((*x.shape[:-1], channels))(x)


def axes_of(x: Tensor, sizes: Sequence[int], strides: Any, dilations: Any) -> list[tuple[int, ...]]:
    """The (extent, size, stride, dilation) of each spatial axis."""
    rank = x.ndim - 2
    steps = per_axis(strides, rank, "strides"), per_axis(dilations, rank, "dilation_rate")
    return list(zip(x.shape[1:-1], sizes, *steps, strict=True))


def as_image(x: Tensor, height_axis: int) -> Tensor:
    return x if x.ndim == 4 else ops.expand_dims(x, height_axis)


def as_plane(windows: Sequence[Window]) -> tuple[Window, Window]:
    return windows[0] if len(windows) == 2 else Window(1, 1, 1), windows[-1]


def like(x: Tensor, image: Tensor) -> Tensor:
    return image if x.ndim == 4 else ops.squeeze(image, 1)
