"""Convolution and pooling of sequences and images, with channels last and Keras's arguments."""

from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.operators import public
from crosstrain._graph.ops import Window
from crosstrain._graph.ops.arguments import as_integers
from crosstrain._graph.tensor import Tensor


def check_channels_last(data_format: Any) -> None:
    if data_format not in (None, "channels_last"):
        raise ValueError(
            f"expected data_format='channels_last', got {data_format!r}. Only that is supported: "
            "move the data's channels to its last axis."
        )


def per_axis(value: Any, rank: int, what: str, least: int = 1) -> tuple[int, ...]:
    """One whole number for each axis, from one number or from `rank` of them."""
    try:
        numbers = as_integers(value, what, what)
    except TypeError:
        numbers = ()
    if not isinstance(value, list | tuple) and len(numbers) == 1:
        numbers *= rank
    if len(numbers) != rank or min(numbers) < least:
        raise ValueError(
            f"expected {what} to be a whole number >= {least}, or {rank} of them, got {value!r}."
        )
    return numbers


@public()
def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """`kernel` is (*window, input channels / groups, outputs). Padding may also be "causal"."""
    x, kernel = _with_kernel("conv", inputs, kernel, data_format)
    windows = []
    for extent, size, stride, dilation in _axes(x, kernel.shape[:-2], strides, dilation_rate):
        if padding == "causal":
            window = ops.slide(extent, size, stride, "same", dilation)
            windows.append(window._replace(padding=(size - 1) * dilation))
        else:
            windows.append(ops.slide(extent, size, stride, padding, dilation))
    return _like(x, ops.convolve(_as_image(x, 1), _as_image(kernel, 0), *_as_plane(windows)))


@public()
def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """`kernel` is (*window, channels, outputs for each channel)."""
    x, kernel = _with_kernel("depthwise_conv", inputs, kernel, data_format)
    if kernel.shape[-2] != x.shape[-1]:
        raise ValueError(
            f"depthwise_conv: expected inputs with {kernel.shape[-2]} channels, got {x.shape}."
        )
    grouped = ops.reshape(kernel, (*kernel.shape[:-2], 1, -1))
    return conv(x, grouped, strides, padding, None, dilation_rate)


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
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel)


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
    """`kernel` is (*window, outputs, input channels)."""
    x, kernel = _with_kernel("conv_transpose", inputs, kernel, data_format)
    if padding not in ("valid", "same"):
        raise ValueError(f"expected the padding 'valid' or 'same', got {padding!r}.")
    rank = x.ndim - 2
    extras = None if output_padding is None else per_axis(output_padding, rank, "output_padding", 0)
    windows = []
    axes = _axes(x, kernel.shape[:-2], strides, dilation_rate)
    for axis, (extent, size, stride, dilation) in enumerate(axes):
        reach = (size - 1) * dilation + 1
        # How far the result goes on from where the last window starts.
        if padding == "valid":
            tail = max(reach, stride) if extras is None else reach + extras[axis]
        else:
            tail = stride if extras is None else reach % 2 + extras[axis]
        before = max(reach - tail, 0) // 2
        windows.append(Window((extent - 1) * stride + tail, extent, size, stride, dilation, before))
    y = ops.convolve_transposed(_as_image(x, 1), _as_image(kernel, 0), *_as_plane(windows))
    return _like(x, y)


@public()
def max_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    return _pool("max", inputs, pool_size, strides, padding, data_format)


@public()
def average_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    return _pool("average", inputs, pool_size, strides, padding, data_format)


def _pool(
    mode: str, inputs: Any, pool_size: Any, strides: Any, padding: str, data_format: str | None
) -> Tensor:
    x = _spatial(f"{mode}_pool", inputs, data_format)
    sizes = per_axis(pool_size, x.ndim - 2, "pool_size")
    windows = [
        ops.slide(extent, size, stride, padding)
        for extent, size, stride, _ in _axes(x, sizes, sizes if strides is None else strides, 1)
    ]
    return _like(x, ops.pool(_as_image(x, 1), mode, *_as_plane(windows)))


def _spatial(where: str, inputs: Any, data_format: str | None) -> Tensor:
    check_channels_last(data_format)
    x = ops.as_float(inputs)
    if x.ndim not in (3, 4):
        raise ValueError(
            f"{where}: expected the shape (batch, steps, channels) or "
            f"(batch, height, width, channels), got {x.shape}."
        )
    return x


def _with_kernel(
    where: str, inputs: Any, kernel: Any, data_format: str | None
) -> tuple[Tensor, Tensor]:
    x, kernel = _spatial(where, inputs, data_format), ops.as_float(kernel)
    if kernel.ndim != x.ndim:
        raise ValueError(f"{where}: expected a kernel of {x.ndim} axes, got shape {kernel.shape}.")
    return x, kernel


def _axes(x: Tensor, sizes: Sequence[int], strides: Any, dilations: Any) -> list[tuple[int, ...]]:
    rank = x.ndim - 2
    steps = per_axis(strides, rank, "strides"), per_axis(dilations, rank, "dilation_rate")
    return list(zip(x.shape[1:-1], sizes, *steps, strict=True))


def _as_image(x: Tensor, height_axis: int) -> Tensor:
    """A sequence is an image of one row."""
    return x if x.ndim == 4 else ops.expand_dims(x, height_axis)


def _as_plane(windows: Sequence[Window]) -> tuple[Window, Window]:
    return windows[0] if len(windows) == 2 else Window(1, 1, 1), windows[-1]


def _like(x: Tensor, image: Tensor) -> Tensor:
    return image if x.ndim == 4 else ops.squeeze(image, 1)
