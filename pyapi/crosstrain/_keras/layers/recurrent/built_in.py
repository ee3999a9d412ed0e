"""The recurrent layers that make their own cell."""

from typing import Any

from crosstrain._graph.trace import is_exporting
from crosstrain._keras import checks
from crosstrain._keras.engine import signatures
from crosstrain._keras.engine.settings import resolver_of
from crosstrain._keras.layers.recurrent.cells import GRUCell, LSTMCell, SimpleRNNCell
from crosstrain._keras.layers.recurrent.rnn import RNN
from crosstrain._keras.names import snake_case


class _OfCell(RNN):
    """Shares its arguments out between the cell and the loop, and shows the cell's as its own."""

    def __init__(self, cell_class: Any, arguments: dict[str, Any]) -> None:
        for_cell = {name: arguments[name] for name in signatures.parameters_of(cell_class.__init__)}
        names = "activity_regularizer", *signatures.parameters_of(RNN.__init__)
        for_loop = {name: arguments[name] for name in names if name in arguments}
        # Keras's implementations only order the same products differently.
        implementation = arguments["kwargs"].pop("implementation", 2)
        dtype = arguments["kwargs"].get("dtype")
        cell = cell_class(name=snake_case(cell_class.__name__), dtype=dtype, **for_cell)
        super().__init__(cell, **for_loop, **arguments["kwargs"])
        checks.choice(self, "implementation", implementation, (0, 1, 2))
        if "use_cudnn" in arguments:
            choices = "auto", True, False
            self.use_cudnn = checks.choice(self, "use_cudnn", arguments["use_cudnn"], choices)

    def _fuses(self, training: bool | None) -> bool:
        choice = getattr(self, "use_cudnn", "auto")
        fuses = bool(choice) and super()._fuses(training)
        if choice is True and not fuses and not is_exporting():
            raise ValueError(
                "use_cudnn=True needs the default activations and reset_after, and neither "
                "recurrent_dropout nor unroll. Pass use_cudnn='auto'."
            )
        return fuses

    def __getattr__(self, name: str) -> Any:
        return (
            getattr(self.cell, name) if self._is_the_cells(name) else super().__getattribute__(name)
        )

    def _is_the_cells(self, name: str) -> bool:
        cell = vars(self).get("cell")
        return cell is not None and name in signatures.parameters_of(type(cell).__init__)

    def _take_setting(self, name: str, value: Any) -> Any:
        is_rate = name.endswith("dropout") and isinstance(value, int | float)
        if self._is_the_cells(name) and (is_rate or resolver_of(name)):
            setattr(self.cell, name, value)
            return getattr(self.cell, name)
        return super()._take_setting(name, value)

    def _changed_settings(self) -> dict[str, Any]:
        of_cell = self.cell._changed_settings().items()
        return super()._changed_settings() | {k: x for k, x in of_cell if self._is_the_cells(k)}


class SimpleRNN(_OfCell):
    """`h = activation(inputs @ kernel + h @ recurrent_kernel + bias)`, for each step.

    It takes and gives the shapes that LSTM does, with one state.
    """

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
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(SimpleRNNCell, locals())


class LSTM(_OfCell):
    """Long short-term memory: (batch, steps, features) becomes (batch, units).

    Call it as `layer(sequences, initial_state=[h, c], mask=mask)`; the last two are optional.

    Args:
        units: the size of the output, and of both states.
        dropout: the rate for the inputs, as `recurrent_dropout` is for the state that is fed back.
        return_sequences: whether to give every step's output, as (batch, steps, units).
        return_state: whether to give (output, h, c).
        go_backwards: whether to read the steps, and give their outputs, from the last to the first.
        stateful: whether each batch starts from the states that the one before it left.
        unroll: whether to trace each step apart.
        use_cudnn: "auto" uses the fused kernels where they fit, True insists, and False does not.

    >>> layers.LSTM(8, return_sequences=True)(ops.ones((2, 5, 3))).shape
    (2, 5, 8)
    """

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
        unroll: bool = False,
        use_cudnn: Any = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(LSTMCell, locals())


class GRU(_OfCell):
    """Gated recurrent units, with the shapes and arguments of LSTM, and one state.

    With `reset_after`, the reset gate scales the recurrent product, and otherwise the state.
    """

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
        unroll: bool = False,
        reset_after: bool = True,
        use_cudnn: Any = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(GRUCell, locals())
