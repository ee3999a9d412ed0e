"""Convolution and pooling over images of shape (batch, height, width, channels)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from crosstrain._graph.extents import are_known, divide_up, larger, surely
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.elementwise import as_float, cast, common_dtype, gradient_dtype, position
from crosstrain._graph.ops.views import pad_with_zeros, reshape, swapaxes
from crosstrain._graph.tensor import Node, Op, Shape, Spec, Tensor


class Window(NamedTuple):
    """One axis of a sliding window: output o's tap t reads o·stride + t·dilation - padding."""

    input: int
    output: int
    size: int
    stride: int = 1
    dilation: int = 1
    padding: int = 0  # before the input; what comes after follows from `output`


def slide(extent: int, size: int, stride: int, padding: str, dilation: int = 1) -> Window:
    """The window for "valid" or "same" padding. "same" puts an odd cell at the end."""
    reach = (size - 1) * dilation + 1
    if padding == "same":
        output = divide_up(extent, stride)
        before = larger((output - 1) * stride + reach - extent, 0) // 2
        return Window(extent, output, size, stride, dilation, before)
    if padding != "valid":
        raise ValueError(f"expected the padding 'valid' or 'same', got {padding!r}.")
    if surely(lambda: extent < reach):
        raise ValueError(
            f"expected an input at least as large as the window, {reach}, got {extent}. "
            "Use padding='same', or shrink the input less before this."
        )
    return Window(extent, (extent - reach) // stride + 1, size, stride, dilation)


@dataclass(frozen=True)
class _Sliding(Op):
    height: Window
    width: Window

    def input_shape(self, batch: int, channels: int) -> Shape:
        return batch, self.height.input, self.width.input, channels

    def output_shape(self, batch: int, channels: int) -> Shape:
        return batch, self.height.output, self.width.output, channels

    def axes(self) -> dict[str, Any]:
        return dict(height=self.height._asdict(), width=self.width._asdict())


@dataclass(frozen=True)
class Convolution(_Sliding):
    """Relates x, weights and y: it computes the one named `computes` from the other two.

    The sum of y · convolution(x, weights) is linear in all three, so each one's gradient is
    another of these forms.
    """

    groups: int
    computes: str
    dtype: str

    @property
    def operands(self) -> list[str]:
        return [name for name in _CONVOLUTION_KERNELS if name != self.computes]

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        first, second = (x.shape for x in inputs)
        if self.computes == "y":
            return self.output_shape(first[0], second[3]), self.dtype
        if self.computes == "x":
            return self.input_shape(second[0], first[2] * self.groups), self.dtype
        return (self.height.size, self.width.size, first[3] // self.groups, second[3]), self.dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        known = dict(zip(self.operands, node.inputs, strict=True))
        known[self.computes] = cast(gradients[None], node.inputs[0].dtype)
        dtype = gradient_dtype(node.inputs[index])
        op = Convolution(self.height, self.width, self.groups, self.operands[index], dtype)
        return op(*(known[name] for name in op.operands))

    @property
    def may_expand(self) -> bool:
        return (
            self.computes == "x" and self.groups == 1 and self.height.stride * self.width.stride > 1
        )

    def expansion(self, node: Node, keys: Any, supports: Any) -> list[Tensor] | None:
        """A strided stem's data gradient has too few channels to fill a tile. With the stride's
        phases as further channels it is an unstrided one, followed by depth-to-space."""
        (weights, y), windows = node.inputs, (self.height, self.width)
        channels = weights.shape[2]
        if channels > 4 or any(x.dilation > 1 or x.size < x.stride for x in windows):
            return None
        (down, across), (rows, columns) = zip(
            *((x.stride, divide_up(x.size, x.stride)) for x in windows), strict=True
        )
        weights = pad_with_zeros(
            weights, [*((0, -x.size % x.stride) for x in windows), (0, 0), (0, 0)]
        )
        weights = swapaxes(reshape(weights, (rows, down, columns, across, channels, -1)), 1, 2)
        height = Window(self.height.output + rows - 1, self.height.output, rows)
        width = Window(self.width.output + columns - 1, self.width.output, columns)
        weights = reshape(weights, (rows, columns, down * across * channels, -1))
        x = Convolution(height, width, 1, "x", self.dtype)(weights, y)
        x = swapaxes(reshape(x, (-1, height.input, width.input, down, across, channels)), 2, 3)
        x = reshape(x, (-1, height.input * down, width.input * across, channels))
        ends = [each.padding + each.input for each in windows]
        missing = [(0, max(end - n, 0)) for end, n in zip(ends, x.shape[1:3], strict=True)]
        x = pad_with_zeros(x, [(0, 0), *missing, (0, 0)])
        return [x[:, self.height.padding : ends[0], self.width.padding : ends[1]]]

    def lower(self, node: Node, lowering: Lowering) -> None:
        views = dict(zip(self.operands, map(lowering.dense, node.inputs), strict=True))
        views[self.computes] = lowering.output(node.output())
        lowering.emit(
            _CONVOLUTION_KERNELS[self.computes],
            None if self.computes == "weights" else node.output(),
            batch=views["x"].shape[0],
            in_channels=views["x"].shape[3],
            out_channels=views["y"].shape[3],
            groups=self.groups,
            **views,
            **self.axes(),
        )


_CONVOLUTION_KERNELS = {"x": "conv_backward_data", "weights": "conv_backward_weights", "y": "conv"}


def convolve(x: Any, weights: Any, height: Window, width: Window) -> Tensor:
    """`weights` is (height, width, channels of x / groups, outputs); that sets the groups."""
    x, weights = _alike(x, weights)
    _check_image("conv", x, height.input, width.input)
    groups, remainder = divmod(x.shape[3], weights.shape[2]) if weights.ndim == 4 else (0, 0)
    if remainder or not groups or weights.shape[3] % groups or not weights.size:
        raise ValueError(
            f"conv: expected a kernel (height, width, {x.shape[3]} / groups, a multiple of groups) "
            f"for inputs of shape {x.shape}, got {weights.shape}."
        )
    _check_windows("conv", height, width, weights)
    return Convolution(height, width, groups, "y", x.dtype)(x, weights)


def convolve_transposed(
    y: Any, weights: Any, height: Window, width: Window, groups: int = 1
) -> Tensor:
    """The transpose of `convolve`: from the windows' outputs to their inputs."""
    y, weights = _alike(y, weights)
    _check_image("conv_transpose", y, height.output, width.output)
    if weights.ndim != 4 or weights.shape[3] != y.shape[3] or y.shape[3] % groups:
        raise ValueError(
            f"conv_transpose: expected a kernel (height, width, outputs, {y.shape[3]}) for inputs "
            f"of shape {y.shape}, got {weights.shape}."
        )
    _check_windows("conv_transpose", height, width, weights)
    return Convolution(height, width, groups, "x", y.dtype)(weights, y)


@dataclass(frozen=True)
class Pool(_Sliding):
    """A maximum's result "argmax" holds the tap that won each window."""

    mode: str

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        batch, _, _, channels = inputs[0].shape
        return self.output_shape(batch, channels), "int32" if key else inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        argmax = [node.output("argmax")] if self.mode == "max" else []
        return PoolBackward(self.height, self.width, self.mode)(gradients[None], *argmax)

    def lower(self, node: Node, lowering: Lowering) -> None:
        x, argmax = lowering.dense(node.inputs[0]), lowering.wanted(node).get("argmax")
        lowering.emit(
            "pool",
            node.output(),
            x=x,
            y=lowering.output(node.output()),
            argmax=None if argmax is None else lowering.output(argmax),
            batch=x.shape[0],
            channels=x.shape[3],
            mode=self.mode,
            **self.axes(),
        )


@dataclass(frozen=True)
class PoolBackward(_Sliding):
    mode: str

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        batch, _, _, channels = inputs[0].shape
        return self.input_shape(batch, channels), inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        """It is linear, and its transpose averages each window, or reads its argmax."""
        gradient, height, width = gradients[None], self.height, self.width
        if self.mode != "max":
            return Pool(height, width, self.mode)(gradient)
        batch, _, _, channels = gradient.shape
        taps = node.inputs[1]
        rows = position((height.output, 1, 1)) * height.stride + taps // width.size - height.padding
        columns = position((width.output, 1)) * width.stride + taps % width.size - width.padding
        return gradient[position((batch, 1, 1, 1)), rows, columns, position(channels)]

    def lower(self, node: Node, lowering: Lowering) -> None:
        y, *argmax = map(lowering.dense, node.inputs)
        lowering.emit(
            "pool_backward",
            node.output(),
            y=y,
            argmax=argmax[0] if argmax else None,
            x=lowering.output(node.output()),
            batch=y.shape[0],
            channels=y.shape[3],
            mode=self.mode,
            **self.axes(),
        )


def pool(x: Any, mode: str, height: Window, width: Window) -> Tensor:
    """The "max" or the "average" of the cells of x in each window; padding does not count."""
    x = as_float(x)
    _check_image("pool", x, height.input, width.input)
    _check_windows("pool", height, width)
    for window in (height, width):
        last_start = (window.output - 1) * window.stride - window.padding
        misses = are_known(window) and (window.padding >= window.size or last_start >= window.input)
        if window.dilation != 1 or misses:
            raise ValueError(
                f"pool: expected undilated windows that touch the input, got {window}."
            )
    return Pool(height, width, mode)(x)


def _alike(*values: Any) -> list[Tensor]:
    tensors = [as_float(x) for x in values]
    return [cast(x, common_dtype(*tensors)) for x in tensors]


def _check_image(where: str, x: Tensor, height: int, width: int) -> None:
    if x.ndim != 4 or x.shape[1:3] != (height, width) or not x.size:
        raise ValueError(
            f"{where}: expected the shape (batch, {height}, {width}, channels), got {x.shape}."
        )


def _check_windows(
    where: str, height: Window, width: Window, weights: Tensor | None = None
) -> None:
    for window in (height, width):
        if are_known(window) and (
            min(window[:5]) < 1 or window.padding < 0 or max(window) >= 2**31
        ):
            raise ValueError(f"{where}: expected positive sizes and strides, got {window}.")
    if weights is not None and weights.shape[:2] != (height.size, width.size):
        raise ValueError(
            f"{where}: expected a {height.size} x {width.size} kernel, got shape {weights.shape}."
        )
