"""The part of an optimizer that makes and keeps its variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.trace import untraced
from crosstrain._graph.variable import Variable
from crosstrain._keras import initializers
from crosstrain._keras.config import Configurable
from crosstrain._keras.engine.stateless import paired
from crosstrain._keras.engine.weight import Weight


class OptimizerState(Configurable):
    name: str
    built: bool
    _iterations: Variable
    _learning_rate: Any
    _state: list[Variable]

    def _new_variable(self, value: Any, dtype: str, name: str) -> Variable:
        variable = Weight(value, None, dtype, trainable=False, autocast=False)
        variable.name, variable.path = name, f"{self.name}/{name}"
        return variable

    @property
    def variables(self) -> list[Variable]:
        """Its state: the count of steps, the learning rate if that is a number, and the rest."""
        rate = [self._learning_rate] if isinstance(self._learning_rate, Variable) else []
        return [self._iterations, *rate, *self._state]

    def add_variable(
        self, shape: Any, initializer: Any = "zeros", dtype: Any = None, *, name: str | None = None
    ) -> Variable:
        """Make a piece of state, which is saved with the optimizer."""
        dtype = standard_dtype(dtype or "float32")
        with untraced():
            draw = initializers.get(initializer)
            is_flat = type(draw) in (initializers.Zeros, initializers.Constant)
            if is_flat and not np.ndim(getattr(draw, "value", 0)):  # it takes no host memory
                value = np.broadcast_to(draw((), dtype=dtype), shape)
            else:
                value = draw(shape, dtype=dtype)
            self._state.append(self._new_variable(value, dtype, name or "variable"))
        return self._state[-1]

    def add_variable_from_reference(
        self, reference_variable: Variable, name: str | None = None, initializer: Any = "zeros"
    ) -> Variable:
        """Make float32 state of a variable's shape."""
        name = f"{path_of(reference_variable).replace('/', '_')}_{name or 'var'}"
        return self.add_variable(reference_variable.shape, initializer, name=name)

    def add_optimizer_variables(
        self, trainable_variables: Sequence[Variable], name: Any, initializer: Any = "zeros"
    ) -> Any:
        """A list of new state for the variables; for several names, a tuple of such lists.

        `initializer` is one for all, or one for each name.
        """
        names = [name] if isinstance(name, str) else list(name)
        firsts = (
            initializer if isinstance(initializer, list | tuple) else [initializer] * len(names)
        )
        if len(firsts) != len(names):
            raise ValueError(
                f"{self.name}: expected an initializer for each of {names}, got {firsts}."
            )
        rows = [
            [self.add_variable_from_reference(x, *each) for each in zip(names, firsts, strict=True)]
            for x in trainable_variables
        ]
        columns = tuple([row[index] for row in rows] for index in range(len(names)))
        return columns[0] if isinstance(name, str) else columns

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Assign an array to each of `variables`. Nothing changes unless every array fits."""
        if not self.built:
            raise ValueError(f"{self.name}: it has no state yet. Call build(variables) first.")
        pairs = paired(self.name, "arrays", self.variables, [np.asarray(x) for x in weights])
        for variable, array in pairs:
            variable._check_shape(array.shape)
        for variable, array in pairs:
            variable.assign(array)

    def save_own_variables(self, store: Any) -> None:
        """Put the values of `variables` in a dict, under "0", "1" and so on."""
        for index, variable in enumerate(self.variables):
            store[str(index)] = variable.numpy()

    def load_own_variables(self, store: Any) -> None:
        """Take back what `save_own_variables` put in the dict."""
        self.set_weights([store[str(index)] for index in range(len(store))])


def path_of(variable: Variable) -> str:
    return getattr(variable, "path", variable.name)
