"""One step of a recurrence. Each cell is called as `output, states = cell(inputs, states)`."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import noise
from crosstrain._graph.ops.elementwise import autocast
from crosstrain._graph.ops.recurrent import recurrent
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._graph.trace import is_exporting
from crosstrain._keras import activations, checks, tree
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.regularization import _Random
from crosstrain._keras.layers.weighted import _Weighted
from crosstrain._keras.symbolic import KerasTensor

# From one step's projected inputs and the states, to the next states. The first is the output.
Step = Callable[[Tensor, list[Tensor]], list[Tensor]]


class _Cell(_Random, _Weighted):
    """Its work falls in two, so that the inputs of all steps are multiplied at once."""

    _gates: ClassVar[int]
    state_size: Any

    def _set_options(
        self,
        units: int,
        activation: Any,
        use_bias: bool,
        dropout: float,
        recurrent_dropout: float,
        seed: int | None,
    ) -> None:
        self.units = self.state_size = self.output_size = checks.count(self, "units", units)
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self.dropout = checks.below_one(self, "dropout", dropout)
        self.recurrent_dropout = checks.below_one(self, "recurrent_dropout", recurrent_dropout)
        self._set_seed(seed)

    def build(self, input_shape: Any) -> None:
        shapes.expect(input_shape, "batch", "features")
        width = self._gates * self.units
        self.kernel = self._add_described("kernel", input_shape[-1], width)
        self.recurrent_kernel = self.add_weight(
            (self.units, width), name="recurrent_kernel", **self._description("recurrent")
        )
        self.bias = self._add_bias(width) if self.use_bias else None

    def _add_bias(self, width: int) -> Tensor:
        return self._add_described("bias", width)

    def get_initial_state(self, batch_size: int) -> list[Tensor]:
        """The states before the first step: zeros, with `batch_size` rows."""
        return [ops.full((batch_size, size), 0.0) for size in tree.flatten(self.state_size)]

    def call(self, inputs: Tensor, states: Any, training: bool | None = False) -> Any:
        shapes.expect(inputs, "batch", self.kernel.shape[0])
        projected, step = self._prepare(inputs, training)
        new = step(projected, tree.flatten(states))
        return new[0], new if isinstance(states, list | tuple) else new[0]

    def _prepare(self, inputs: Tensor, training: bool | None) -> tuple[Tensor, Step]:
        """For inputs of shape (..., batch, features). Every step drops the same elements."""

        projected = self._projected(inputs, inputs.shape[-2:], training)
        kept = self._kept((inputs.shape[-2], self.units), self.recurrent_dropout, training)
        return projected, lambda x, states: self._step(x, states[0] * kept, states)

    def _kept(self, shape: Shape, rate: float, training: bool | None) -> Any:
        if not training or not rate:
            return 1.0
        factors = noise.dropout_factors(self.seed_generator._uniform, shape, rate)
        return autocast(factors, self.compute_dtype)

    def _projected(self, inputs: Tensor, noise_shape: Shape, training: bool | None) -> Tensor:
        projected = ops.matmul(
            inputs * self._kept(noise_shape, self.dropout, training), self.kernel
        )
        if self.bias is None:
            return projected
        return projected + autocast(
            self._input_bias(ops.cast(self.bias, "float32")), projected.dtype
        )

    def _fuses(self, training: bool | None) -> bool:
        """Whether the recurrent kernels compute this very cell."""
        return (
            type(self)._step in (LSTMCell._step, GRUCell._step)
            and self.activation is activations.get("tanh")
            and vars(self)["recurrent_activation"] is activations.get("sigmoid")
            and getattr(self, "reset_after", True)
            and not (training and self.recurrent_dropout)
            and not is_exporting()
        )

    def _run_fused(
        self,
        sequences: Tensor,
        firsts: list[Tensor],
        mask: Any,
        reverse: bool,
        training: bool | None,
    ) -> tuple[Tensor, list[Tensor]]:
        """The hidden state after each step, and the last states."""
        inputs = self._projected(sequences, (sequences.shape[0], 1, sequences.shape[2]), training)
        hidden, state = (None if ops.fill_value(x) == 0 else x for x in (firsts[0], firsts[-1]))
        is_gru, candidate_bias = self._gates == 3, None
        if is_gru and self.bias is not None:
            gates, candidate_bias = ops.split_sizes(
                ops.cast(self.bias, "float32")[1], [2 * self.units, self.units], 0
            )
            inputs += autocast(ops.pad_with_zeros(gates, [(0, self.units)]), inputs.dtype)
        outputs, last = recurrent(
            "gru" if is_gru else "lstm",
            inputs,
            self.recurrent_kernel,
            reverse,
            candidate_bias=candidate_bias,
            mask=mask,
            first_hidden=hidden,
            first_state=state,
        )
        return outputs, [last] if is_gru else [outputs[:, 0 if reverse else -1], last]

    def _input_bias(self, bias: Tensor) -> Tensor:
        return bias

    def _step(self, x: Tensor, fed_back: Tensor, states: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def _split(self, gates: Tensor) -> list[Tensor]:
        return ops.split_sizes(gates, [self.units] * (gates.shape[-1] // self.units), -1)


class SimpleRNNCell(_Cell):
    """`h = activation(inputs @ kernel + h @ recurrent_kernel + bias)`."""

    _gates = 1

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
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
        self._set_options(units, activation, use_bias, dropout, recurrent_dropout, seed)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe(
            "recurrent", recurrent_initializer, recurrent_regularizer, recurrent_constraint
        )
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)

    def _step(self, x: Tensor, fed_back: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [self.activation(ops.matmul(fed_back, self.recurrent_kernel) + x)]


class LSTMCell(_Cell):
    """Its states are h and c. Its gates lie in the order input, forget, candidate, output."""

    _gates = 4

    def __init__(
        self,
        units: int,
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
        self._set_options(units, activation, use_bias, dropout, recurrent_dropout, seed)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe(
            "recurrent", recurrent_initializer, recurrent_regularizer, recurrent_constraint
        )
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)
        self.recurrent_activation = activations.get(recurrent_activation)
        self.unit_forget_bias = unit_forget_bias
        self.state_size = [self.units, self.units]

    def _add_bias(self, width: int) -> Tensor:
        bias = self._add_described("bias", width)
        if self.unit_forget_bias:
            bias.assign(np.where(np.arange(width) // self.units == 1, 1.0, bias.numpy()))
        return bias

    def _step(self, x: Tensor, fed_back: Tensor, states: list[Tensor]) -> list[Tensor]:
        i, f, candidate, o = self._split(ops.matmul(fed_back, self.recurrent_kernel) + x)
        gate = self.recurrent_activation
        c = gate(f) * states[1] + gate(i) * self.activation(candidate)
        return [gate(o) * self.activation(c), c]


class GRUCell(_Cell):
    """Its gates lie in the order update, reset, candidate.

    With `reset_after`, the reset gate scales the recurrent product, which has a bias of its own in
    the bias's second row. Without, it scales the state before the product.
    """

    _gates = 3

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        reset_after: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_options(units, activation, use_bias, dropout, recurrent_dropout, seed)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe(
            "recurrent", recurrent_initializer, recurrent_regularizer, recurrent_constraint
        )
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)
        self.recurrent_activation = activations.get(recurrent_activation)
        self.reset_after = reset_after

    def _add_bias(self, width: int) -> Tensor:
        return self._add_described("bias", *((2, width) if self.reset_after else (width,)))

    def _input_bias(self, bias: Tensor) -> Tensor:
        return bias[0] if self.reset_after else bias

    def _step(self, x: Tensor, fed_back: Tensor, states: list[Tensor]) -> list[Tensor]:
        x_update, x_reset, x_candidate = self._split(x)
        if self.reset_after:
            product = ops.matmul(fed_back, self.recurrent_kernel)
            product = product if self.bias is None else product + self.bias[1]
            update, reset, candidate = self._split(product)
            candidate = self.recurrent_activation(x_reset + reset) * candidate
        else:
            gates, last = ops.split_sizes(self.recurrent_kernel, [2 * self.units, self.units], 1)
            update, reset = self._split(ops.matmul(fed_back, gates))
            candidate = ops.matmul(self.recurrent_activation(x_reset + reset) * fed_back, last)
        z = self.recurrent_activation(x_update + update)
        return [z * states[0] + (1.0 - z) * self.activation(x_candidate + candidate)]


class StackedRNNCells(Layer):
    """Several cells as one: each feeds the next. Its states are a list of theirs."""

    def __init__(self, cells: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(cells, list | tuple) or not cells:
            raise ValueError(f"expected a list of cells, got {cells!r}.")
        self.cells = [checked_cell(cell) for cell in cells]
        self.state_size = [cell.state_size for cell in self.cells]
        self.output_size = output_size(self.cells[-1])

    def build(self, input_shape: Any) -> None:
        for cell in self.cells:
            build_once(cell, input_shape)
            input_shape = input_shape[0], output_size(cell)

    def get_initial_state(self, batch_size: int) -> list[Any]:
        """For each cell, its state or the list of its states."""
        firsts = [initial_states(cell, batch_size) for cell in self.cells]
        return [
            own if hasattr(cell, "get_initial_state") else tree.pack(cell.state_size, own)
            for cell, own in zip(self.cells, firsts, strict=True)
        ]

    def call(self, inputs: Tensor, states: Any) -> Any:
        new_states = []
        for cell, own in zip(self.cells, states, strict=True):
            inputs, new = cell(inputs, listed(own))
            new_states.append(tree.pack(own, tree.flatten(new)))
        return inputs, new_states


def checked_cell(cell: Any) -> Any:
    if not isinstance(cell, Layer) or not hasattr(cell, "state_size"):
        raise TypeError(f"expected a cell, which is a layer with a state_size, got {cell!r}.")
    return cell


def build_once(layer: Layer, input_shape: Any) -> None:
    layer._build_for({"inputs": KerasTensor(input_shape, name="step")})


def initial_states(cell: Any, batch_size: int) -> list[Any]:
    if hasattr(cell, "get_initial_state"):
        return listed(cell.get_initial_state(batch_size=batch_size))
    return [ops.full((batch_size, size), 0.0) for size in listed(cell.state_size)]


def output_size(cell: Any) -> Any:
    return getattr(cell, "output_size", None) or tree.flatten(cell.state_size)[0]


def listed(states: Any) -> list[Any]:
    return list(states) if isinstance(states, list | tuple) else [states]
