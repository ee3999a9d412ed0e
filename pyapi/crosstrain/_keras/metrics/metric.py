"""The base class of metrics. The device adds to their state, and the host reads the result."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import standard_array, standard_dtype
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.tensor import Constant
from crosstrain._graph.trace import current_effects, untraced
from crosstrain._graph.variable import Total, Variable
from crosstrain._keras import checks, initializers, tree
from crosstrain._keras.config import Configurable, is_ours
from crosstrain._keras.names import automatic_name
from crosstrain._plan.function import as_one_step


class Metric(Configurable):
    """A subclass makes its state with `add_variable`, and defines `update_state` and `result`."""

    _kind = "metrics"
    _direction: str | None = None  # "up" or "down", if it is known which is better

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "result" in vars(cls):
            cls.result = _settled(cls.result)  # type: ignore[method-assign]
        if "update_state" in vars(cls) and is_ours(cls):
            cls.update_state = _in_one_step(cls.update_state)  # type: ignore[method-assign]

    def __init__(self, dtype: Any = None, name: str | None = None) -> None:
        checks.only_default(self, "dtype", dtype, None, "float32")
        self.name = name or automatic_name(type(self).__name__)
        self.dtype = "float32"
        self._variables: list[Variable] = []

    def add_variable(
        self, shape: Any, initializer: Any, dtype: Any = None, *, name: str | None = None
    ) -> Variable:
        shape, dtype = as_shape(shape, self.name), standard_dtype(dtype or "float32")
        with untraced():
            value = initializers.get(initializer or "zeros")(shape, dtype=dtype)
            self._variables.append(Variable(value, dtype, False, name or "variable"))
        return self._variables[-1]

    def add_weight(
        self, shape: Any = (), initializer: Any = None, dtype: Any = None, name: str | None = None
    ) -> Variable:
        return self.add_variable(shape, initializer, dtype, name=name)

    def _add_total(self, name: str) -> Total:
        total = Total(name)
        self._variables.append(total)
        return total

    @property
    def variables(self) -> list[Variable]:
        """Its own, then those of the metrics among its attributes."""
        held = [x for value in vars(self).values() for x in tree.flatten(value)]
        inner = [v for x in held if isinstance(x, Metric) for v in x.variables]
        return list(dict.fromkeys(self._variables + inner))

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__}: define update_state().")

    def result(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: define result().")

    def reset_state(self) -> None:
        for variable in self.variables:
            variable.assign(np.zeros(variable.shape, np.float32))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.update_state(*args, **kwargs)
        return self.result()

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return {**config, "name": self.name} if "name" in config else config

    @property
    def _where(self) -> str:
        return f"Metric '{self.name}'"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"


def _settled(result: Callable[..., Any]) -> Callable[..., Any]:
    """Computes the result at once, so that it keeps its value when the state changes."""

    @functools.wraps(result)
    def settle(self: Metric) -> Any:
        found = result(self)
        if current_effects() is not None:
            return found
        if isinstance(found, dict):
            return {key: Constant(standard_array(x, self._where)) for key, x in found.items()}
        return Constant(standard_array(found, self._where))

    return settle


def _in_one_step(update_state: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(update_state)
    def update(*args: Any, **kwargs: Any) -> None:
        with as_one_step():
            update_state(*args, **kwargs)

    return update


def read(variable: Variable) -> NDArray[np.float64]:
    return variable.numpy().astype(np.float64)


def ratio(numerator: Any, denominator: Any) -> NDArray[np.float64]:
    """Zero where the denominator is."""
    is_zero = np.asarray(denominator) == 0
    return np.where(is_zero, 0.0, numerator / np.where(is_zero, 1.0, denominator))
