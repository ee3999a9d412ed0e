"""The recurrent layers that make their own cell."""

from typing import Any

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
        dtype = arguments["kwargs"].get("dtype")
        cell = cell_class(name=snake_case(cell_class.__name__), dtype=dtype, **for_cell)
        super().__init__(cell, **for_loop, **arguments["kwargs"])
        checks.only_default(self, "use_cudnn", arguments.get("use_cudnn", "auto"), "auto", False)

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
    """An RNN of a SimpleRNNCell."""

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
    """An RNN of an LSTMCell."""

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
    """An RNN of a GRUCell."""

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
