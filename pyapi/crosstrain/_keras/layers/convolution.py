"""Convolutions. Each kind is written once, and its 1D, 2D and 3D layers only set `rank`."""

from typing import Any, ClassVar

from crosstrain._graph.composed import convolution
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import activations, checks
from crosstrain._keras.engine import signatures
from crosstrain._keras.layers.lora import AdaptedWeight, _Adaptable
from crosstrain._keras.layers.spatial import _Spatial
from crosstrain._keras.layers.weighted import _Weighted


class _Sliding(_Spatial, _Weighted):
    _paddings: ClassVar[tuple[str, ...]] = ("valid", "same")

    def _set_window(
        self, kernel_size: Any, strides: Any, padding: str, data_format: Any, dilation_rate: Any
    ) -> None:
        self._set_format(data_format)
        self.kernel_size = per_axis(kernel_size, self.rank, "kernel_size")
        self.strides = per_axis(strides, self.rank, "strides")
        self.dilation_rate = per_axis(dilation_rate, self.rank, "dilation_rate")
        self.padding = checks.choice(self, "padding", str(padding).lower(), self._paddings)

    def _set_output(self, activation: Any, use_bias: bool, *bias: Any) -> None:
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self._describe("bias", *bias)

    def build(self, input_shape: Any) -> None:
        self._channels = self._channels_of(input_shape)
        outputs = self._build_kernels(self._channels)
        self.bias = self._add_described("bias", outputs) if self.use_bias else None

    def call(self, inputs: Tensor) -> Tensor:
        y = self._convolve(
            self._to_last(inputs, self._channels),
            strides=self.strides,
            padding=self.padding,
            data_format="channels_last",
            dilation_rate=self.dilation_rate,
        )
        return self.activation(self._from_last(y if self.bias is None else y + self.bias))

    def _build_kernels(self, channels: int) -> int:
        """Returns the number of output channels."""
        raise NotImplementedError

    def _convolve(self, inputs: Tensor, **window: Any) -> Tensor:
        raise NotImplementedError


class _Conv(_Sliding, _Adaptable):
    kernel = AdaptedWeight()

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        groups: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        """Each weight has its own initializer, regularizer and constraint.

        Args:
            filters: the number of output channels.
            kernel_size: the window: one number for all the spatial axes, or one for each.
            strides: the distances between windows, given likewise.
            padding: "valid" for none, or "same" for zeros around the input.
            data_format: "channels_last" or "channels_first". None takes the process's default.
            dilation_rate: the distances between the elements of a window.
            activation: a function or its name, applied last.
            groups: splits the channels into this many parts, which are convolved apart.
            lora_rank: starts with `enable_lora` of this rank.
        """
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.filters = checks.count(self, "filters", filters)
        self._plan_lora(lora_rank, lora_alpha)
        self.groups = checks.count(self, "groups", groups)
        if self.filters % self.groups:
            raise ValueError(
                f"expected filters to be a multiple of {groups} groups, got {filters}."
            )
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self._build_lora()

    def _build_kernels(self, channels: int) -> int:
        if channels % self.groups:
            raise ValueError(
                f"expected the channels to be a multiple of {self.groups} groups, got {channels}."
            )
        shape = *self.kernel_size, channels // self.groups, self.filters
        self.kernel = self._add_described("kernel", *shape)
        return self.filters

    def _convolve(self, inputs: Tensor, **window: Any) -> Tensor:
        if self.groups > 1:
            return convolution.conv(inputs, self.kernel, **window)
        return self._apply_kernel(lambda kernel: convolution.conv(inputs, kernel, **window))


class _ConvTranspose(_Sliding):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        output_padding: Any = None,
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        """Each weight has its own initializer, regularizer and constraint.

        Args:
            filters: the number of output channels.
            kernel_size: the window: one number for all the spatial axes, or one for each.
            strides: the distances between windows, given likewise.
            padding: "valid" for none, or "same" for zeros around the input.
            data_format: "channels_last" or "channels_first". None takes the process's default.
            dilation_rate: the distances between the elements of a window.
            activation: a function or its name, applied last.
            output_padding: extra places at the end of each axis, fewer than the stride.
        """
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.filters = checks.count(self, "filters", filters)
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self.output_padding = None
        if output_padding is not None:
            self.output_padding = per_axis(output_padding, self.rank, "output_padding", 0)
            if any(a >= b for a, b in zip(self.output_padding, self.strides, strict=True)):
                raise ValueError(
                    f"expected output_padding below the strides, {self.strides}, "
                    f"got {output_padding!r}."
                )
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def _build_kernels(self, channels: int) -> int:
        self.kernel = self._add_described("kernel", *self.kernel_size, self.filters, channels)
        return self.filters

    def _convolve(self, inputs: Tensor, **window: Any) -> Tensor:
        extra = self.output_padding
        return convolution.conv_transpose(inputs, self.kernel, output_padding=extra, **window)


class _DepthwiseConv(_Sliding):
    def __init__(
        self,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        """Each weight has its own initializer, regularizer and constraint.

        Args:
            depth_multiplier: the number of filters for each input channel.
            kernel_size: the window: one number for all the spatial axes, or one for each.
            strides: the distances between windows, given likewise.
            padding: "valid" for none, or "same" for zeros around the input.
            data_format: "channels_last" or "channels_first". None takes the process's default.
            dilation_rate: the distances between the elements of a window.
            activation: a function or its name, applied last.
        """
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.depth_multiplier = checks.count(self, "depth_multiplier", depth_multiplier)
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self._describe(
            "depthwise", depthwise_initializer, depthwise_regularizer, depthwise_constraint
        )
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def _build_kernels(self, channels: int) -> int:
        shape = *self.kernel_size, channels, self.depth_multiplier
        self.kernel = self.add_weight(shape, name="kernel", **self._description("depthwise"))
        return channels * self.depth_multiplier

    def _convolve(self, inputs: Tensor, **window: Any) -> Tensor:
        return convolution.depthwise_conv(inputs, self.kernel, **window)


class _SeparableConv(_Sliding):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        pointwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        """Each weight has its own initializer, regularizer and constraint.

        Args:
            filters: the number of output channels.
            depth_multiplier: the number of filters for each input channel.
            kernel_size: the window: one number for all the spatial axes, or one for each.
            strides: the distances between windows, given likewise.
            padding: "valid" for none, or "same" for zeros around the input.
            data_format: "channels_last" or "channels_first". None takes the process's default.
            dilation_rate: the distances between the elements of a window.
            activation: a function or its name, applied last.
        """
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.filters = checks.count(self, "filters", filters)
        self.depth_multiplier = checks.count(self, "depth_multiplier", depth_multiplier)
        self._set_window(kernel_size, strides, padding, data_format, dilation_rate)
        self._describe(
            "depthwise", depthwise_initializer, depthwise_regularizer, depthwise_constraint
        )
        self._describe(
            "pointwise", pointwise_initializer, pointwise_regularizer, pointwise_constraint
        )
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)

    def _build_kernels(self, channels: int) -> int:
        self.depthwise_kernel = self.add_weight(
            (*self.kernel_size, channels, self.depth_multiplier),
            name="depthwise_kernel",
            **self._description("depthwise"),
        )
        self.pointwise_kernel = self.add_weight(
            (*[1] * self.rank, channels * self.depth_multiplier, self.filters),
            name="pointwise_kernel",
            **self._description("pointwise"),
        )
        return self.filters

    def _convolve(self, inputs: Tensor, **window: Any) -> Tensor:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        return convolution.separable_conv(inputs, *kernels, **window)


class Conv1D(_Conv):
    """Convolves (batch, steps, channels) to (batch, new steps, filters).

    Its kernel is (size, channels / groups, filters). With `padding="causal"`, no output sees a
    later step.
    """

    rank = 1
    _paddings = ("valid", "same", "causal")


class Conv2D(_Conv):
    """Convolves (batch, height, width, channels) to (batch, new height, new width, filters).

    Its kernel is (height, width, channels / groups, filters).

    >>> layers.Conv2D(16, 3, strides=2, padding="same")(ops.ones((1, 28, 28, 3))).shape
    (1, 14, 14, 16)
    """

    rank = 2


class Conv3D(_Conv):
    """Convolves volumes or videos of shape (batch, depth, height, width, channels).

    Its kernel is (depth, height, width, channels / groups, filters).
    """

    rank = 3


class Conv1DTranspose(_ConvTranspose):
    """Lengthens (batch, steps, channels) by `strides`. Its kernel is (size, filters, channels)."""

    rank = 1


class Conv2DTranspose(_ConvTranspose):
    """The transpose of Conv2D, which enlarges (batch, height, width, channels) by `strides`.

    Its kernel is (height, width, filters, channels).

    >>> layers.Conv2DTranspose(8, 4, strides=2, padding="same")(ops.ones((1, 7, 7, 3))).shape
    (1, 14, 14, 8)
    """

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of Conv3D, which enlarges (batch, depth, height, width, channels).

    Its kernel is (depth, height, width, filters, channels).
    """

    rank = 3

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        output_padding: Any = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        """The arguments of Conv2DTranspose, with `data_format` before `output_padding`."""
        given = locals()
        names = signatures.parameters_of(_ConvTranspose.__init__)
        super().__init__(**{name: given[name] for name in names}, **kwargs)


class DepthwiseConv1D(_DepthwiseConv):
    """Filters each channel of (batch, steps, channels) apart.

    Its kernel is (size, channels, depth_multiplier).
    """

    rank = 1


class DepthwiseConv2D(_DepthwiseConv):
    """Filters each channel of (batch, height, width, channels) apart.

    Its kernel is (height, width, channels, depth_multiplier).
    """

    rank = 2


class SeparableConv1D(_SeparableConv):
    """DepthwiseConv1D, then a convolution of size 1 that mixes the channels into `filters`."""

    rank = 1


class SeparableConv2D(_SeparableConv):
    """DepthwiseConv2D, then a convolution of size 1 x 1 that mixes the channels into `filters`."""

    rank = 2
