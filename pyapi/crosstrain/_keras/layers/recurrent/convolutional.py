"""LSTMs whose products are convolutions, for sequences of signals, images or volumes."""

from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.convolution import conv
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import activations, checks
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.recurrent.built_in import _OfCell
from crosstrain._keras.layers.recurrent.cells import Step
from crosstrain._keras.layers.regularization import _Random
from crosstrain._keras.layers.spatial import _Spatial
from crosstrain._keras.layers.weighted import _Weighted


class ConvLSTMCell(_Spatial, _Random, _Weighted):
    """Its states are h and c. Its gates lie in the order input, forget, candidate, output."""

    def __init__(
        self,
        rank: int,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.rank, self.filters = rank, checks.count(self, "filters", filters)
        self.kernel_size = per_axis(kernel_size, rank, "kernel_size")
        self.strides = per_axis(strides, rank, "strides")
        self.dilation_rate = per_axis(dilation_rate, rank, "dilation_rate")
        self.padding = checks.choice(self, "padding", str(padding).lower(), ("valid", "same"))
        self._set_format(data_format)
        self.activation = activations.get(activation)
        self.recurrent_activation = activations.get(recurrent_activation)
        self.use_bias, self.unit_forget_bias = use_bias, unit_forget_bias
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe(
            "recurrent", recurrent_initializer, recurrent_regularizer, recurrent_constraint
        )
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)
        self.dropout = checks.below_one(self, "dropout", dropout)
        self.recurrent_dropout = checks.below_one(self, "recurrent_dropout", recurrent_dropout)
        self._set_seed(seed)
        self.state_size = [self.filters] * 2

    def build(self, input_shape: Any) -> None:
        channels, is_last = self._channels_of(input_shape), self.data_format == "channels_last"
        self._step_shape = tuple(input_shape[1:])
        if None in self._step_shape:
            raise ValueError(f"expected known extents in each step, got {self._step_shape}.")
        extents = input_shape[1:-1] if is_last else input_shape[2:]
        axes = zip(extents, self.kernel_size, self.strides, self.dilation_rate, strict=True)
        grid = [ops.slide(n, size, step, self.padding, gap).output for n, size, step, gap in axes]
        self.output_size = (*grid, self.filters) if is_last else (self.filters, *grid)
        width = 4 * self.filters
        self.kernel = self._add_described("kernel", *self.kernel_size, channels, width)
        self.recurrent_kernel = self.add_weight(
            (*self.kernel_size, self.filters, width),
            name="recurrent_kernel",
            **self._description("recurrent"),
        )
        self.bias = self._add_described("bias", width) if self.use_bias else None
        if self.bias is not None and self.unit_forget_bias:
            self.bias.assign(np.where(np.arange(width) // self.filters == 1, 1, self.bias.numpy()))

    def get_initial_state(self, batch_size: int) -> list[Tensor]:
        return [ops.full((batch_size, *self.output_size), 0.0)] * 2

    def call(self, inputs: Tensor, states: Any, training: bool | None = False) -> Any:
        projected, step = self._prepare(inputs[None], training)
        new = step(projected[0], list(states))
        return new[0], new[:2]

    def _prepare(self, inputs: Tensor, training: bool | None) -> tuple[Tensor, Step]:
        """For (steps, batch, ...). All steps are convolved at once, and drop the same elements."""
        steps, batch = inputs.shape[:2]
        x = inputs * self._kept(inputs.shape[1:], self.dropout, training)
        x = self._to_last(ops.reshape(x, (steps * batch, *x.shape[2:])))
        x = conv(x, self.kernel, self.strides, self.padding, "channels_last", self.dilation_rate)
        x = x if self.bias is None else x + self.bias
        kept = self._kept((batch, *self.output_size), self.recurrent_dropout, training)

        def step(projected: Tensor, states: list[Tensor]) -> list[Tensor]:
            hidden, memory = self._to_last(states[0] * kept), self._to_last(states[1])
            gates = conv(hidden, self.recurrent_kernel, 1, "same", "channels_last") + projected
            i, f, candidate, o = ops.split_sizes(gates, [self.filters] * 4, -1)
            gate = self.recurrent_activation
            c = gate(f) * memory + gate(i) * self.activation(candidate)
            h = self._from_last(gate(o) * self.activation(c))
            return [h, self._from_last(c), h]

        return ops.reshape(x, (steps, batch, *x.shape[1:])), step

    def _kept(self, shape: Any, rate: float, training: bool | None) -> Any:
        if not training or not rate:
            return 1.0
        is_kept = self.seed_generator._uniform(shape) >= rate
        return ops.cast(ops.where(is_kept, 1 / (1 - rate), 0.0), self.compute_dtype)


class _ConvLSTM(_OfCell):
    rank: int

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        **kwargs: Any,
    ) -> None:
        """The arguments of LSTM, with those of a convolution in place of `units`.

        Args:
            filters: the number of channels of the outputs, and of both states.
            kernel_size: the window, for the inputs and for the state that is fed back.
            strides: for the inputs only, as are `padding` and `dilation_rate`.
            data_format: "channels_first" puts the channels straight after the steps.
        """
        super().__init__(ConvLSTMCell, locals() | {"rank": self.rank})

    def build(self, sequences_shape: Any, initial_state_shape: Any = None) -> None:
        shapes.expect(sequences_shape, "batch", "steps", *["any"] * (self.rank + 1))
        super().build(sequences_shape)

    def _stepper(self, inputs: Tensor, nest: Any, training: bool | None) -> tuple[Tensor, Step]:
        shapes.expect(ops.swapaxes(inputs, 0, 1), "batch", "steps", *self.cell._step_shape)
        return self.cell._prepare(inputs, training)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return config | {"data_format": self.data_format} if "data_format" in config else config


class ConvLSTM1D(_ConvLSTM):
    """A convolutional LSTM over (batch, steps, rows, channels)."""

    rank = 1


class ConvLSTM2D(_ConvLSTM):
    """A convolutional LSTM over videos of shape (batch, steps, height, width, channels).

    >>> layer = layers.ConvLSTM2D(8, 3, padding="same", return_sequences=True)
    >>> layer(ops.ones((2, 5, 16, 16, 1))).shape
    (2, 5, 16, 16, 8)
    """

    rank = 2


class ConvLSTM3D(_ConvLSTM):
    """A convolutional LSTM over (batch, steps, depth, height, width, channels)."""

    rank = 3
