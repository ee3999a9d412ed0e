"""The base class of metrics. The device adds to their state, and the host reads the result."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import HALVES, standard_array, standard_dtype
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.tensor import Constant, Tensor
from crosstrain._graph.trace import current_effects, untraced
from crosstrain._graph.variable import Total, Variable
from crosstrain._keras import checks, initializers, tree
from crosstrain._keras.config import Configurable, is_ours
from crosstrain._keras.dtype_names import result_dtype
from crosstrain._keras.engine.layer import widened
from crosstrain._keras.engine.state import instances
from crosstrain._keras.engine.weight import Weight
from crosstrain._keras.losses import fillers
from crosstrain._keras.names import automatic_name
from crosstrain._keras.pending import traced_result
from crosstrain._plan.eager import as_one_step

_Variable = TypeVar("_Variable", bound=Variable)


class Metric(Configurable):
    """A subclass defines `update_state` and `result`.

    Its state is what `add_variable` makes, and the Variables and metrics in its attributes.
    `update_state` is traced, like a layer's `call`.

    >>> class Largest(keras.Metric):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.peak = self.add_variable((), "zeros")
    ...     def update_state(self, y_true, y_pred, sample_weight=None):
    ...         self.peak.assign(ops.maximum(self.peak, ops.max(y_pred)))
    ...     def result(self):
    ...         return self.peak
    >>> float(Largest()(None, [2.0, 5.0]))
    5.0
    """

    _kind = "metrics"
    _dtype = "float32"
    _direction: str | None = None  # "up" or "down", if it is known which is better

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "result" in vars(cls):
            cls.result = _settled(cls.result)  # type: ignore[method-assign]
        if "update_state" in vars(cls):
            wrap = _in_one_step if is_ours(cls) else _watching_variables
            cls.update_state = wrap(_in_float32(cls.update_state))  # type: ignore[method-assign]

    def __init__(self, dtype: Any = None, name: str | None = None) -> None:
        self.name = name or automatic_name(type(self).__name__)
        self._dtype = result_dtype(dtype)
        self._variables: list[Variable] = []

    @property
    def dtype(self) -> str:
        """That of the result. A built-in metric counts in float32 or float64, whatever this is."""
        return self._dtype

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not is_ours(type(self)):
            for variable in instances(value, Variable):
                self._remember(variable)

    def add_variable(
        self,
        shape: Any,
        initializer: Any,
        dtype: Any = None,
        aggregation: str = "sum",
        name: str | None = None,
    ) -> Variable:
        """New state. `reset_state` gives it its first value again: an array or an initializer's."""
        checks.only_default(self, "aggregation", aggregation, "sum")
        shape, dtype = as_shape(shape, self.name), standard_dtype(dtype or "float32")
        with untraced():
            value = initializers.get("zeros" if initializer is None else initializer)(
                shape, dtype=dtype
            )
            variable = self._keep(Weight(value, None, dtype, False, False, name=name))
            self._remember(variable)
        return variable

    def add_weight(
        self, shape: Any = (), initializer: Any = None, dtype: Any = None, name: str | None = None
    ) -> Variable:
        """`add_variable`, for a scalar that starts at zero by default."""
        return self.add_variable(shape, initializer, dtype, name=name)

    def _add_total(self, name: str) -> Total:
        return self._keep(Total(name))

    def _keep(self, variable: _Variable) -> _Variable:
        vars(variable)["path"] = f"{self.name}/{variable.name}"
        self._variables.append(variable)
        return variable

    def _remember(self, variable: Variable) -> None:
        """The value that a variable has when it is first seen is the one that a reset gives it."""
        firsts = vars(self).setdefault("_first_values", {})
        if variable not in firsts:
            firsts[variable] = variable._read()

    def _held_variables(self) -> list[Variable]:
        values = [value for name, value in vars(self).items() if name != "_updated"]
        held = list(dict.fromkeys(instances(values, Variable)))
        for variable in held:
            self._remember(variable)
        return held

    def _own_variables(self) -> list[Variable]:
        """Not what it only reads: an argument, or a layer's weight, whose path has the layer."""
        if is_ours(type(self)):
            return self._variables
        given = set(instances(vars(self).get("_arguments"), Variable))
        updated = vars(self).get("_updated", ())
        held = (
            x
            for x in self._held_variables()
            if x in updated or (isinstance(x, Weight) and x.path == x.name and x not in given)
        )
        return list(dict.fromkeys([*self._variables, *held]))

    def _family(self) -> list["Metric"]:
        """This metric, then those among its attributes and theirs, each once."""
        found: dict[int, Metric] = {}
        stack = [self]
        while stack:
            member = stack.pop()
            if id(member) not in found:
                found[id(member)] = member
                stack += reversed(list(instances(list(vars(member).values()), Metric)))
        return list(found.values())

    @property
    def variables(self) -> list[Variable]:
        """Its own, then those of the metrics among its attributes."""
        return list(dict.fromkeys(x for member in self._family() for x in member._own_variables()))

    def _wants_probabilities(self, y_pred: Tensor) -> bool:
        return False

    def _usable(self, y_true: Tensor, y_pred: Tensor) -> Tensor | None:
        """Which targets it can take, or None if no filler can be told from them."""
        return fillers.are_numbers(y_true)

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Take in a batch, usually as (y_true, y_pred, sample_weight=None)."""
        raise NotImplementedError(f"{type(self).__name__}: define update_state().")

    def result(self) -> Any:
        """The figure for all that it has seen since `reset_state`."""
        raise NotImplementedError(f"{type(self).__name__}: define result().")

    def reset_state(self) -> None:
        """Forget all that it has seen."""
        for member in self._family():
            if member is not self and type(member).reset_state is not Metric.reset_state:
                member.reset_state()
                continue
            own, firsts = member._own_variables(), vars(member).get("_first_values", {})
            for variable in own:
                variable.assign(
                    firsts[variable] if variable in firsts else np.zeros(variable.shape)
                )

    def stateless_update_state(
        self, metric_variables: Sequence[Any], *args: Any, **kwargs: Any
    ) -> list[Any]:
        """What `variables` would hold after `update_state`, if they held these values before."""
        with self._holding(metric_variables):
            self.update_state(*args, **kwargs)
            return [variable.numpy() for variable in self.variables]

    def stateless_result(self, metric_variables: Sequence[Any]) -> Any:
        """What `result` would give if `variables` held these values."""
        with self._holding(metric_variables):
            return self.result()

    def stateless_reset_state(self) -> list[Any]:
        """What `variables` would hold after `reset_state`."""
        with self._holding(self.variables):
            self.reset_state()
            return [variable.numpy() for variable in self.variables]

    @contextlib.contextmanager
    def _holding(self, values: Sequence[Any]) -> Iterator[None]:
        """Its totals lie on the host, so this is not for use inside a step."""
        kept = {variable: variable.numpy() for variable in self.variables}
        if len(values) != len(kept):
            raise ValueError(f"{self._where}: expected {len(kept)} values, got {len(values)}.")
        try:
            for variable, value in zip(kept, values, strict=True):
                variable.assign(value)
            yield
        finally:
            for variable, value in kept.items():
                variable.assign(value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """`update_state`, and then `result`."""
        self.update_state(*args, **kwargs)
        return self.result()

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if "dtype" in config:
            config["dtype"] = self.dtype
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
        if current_effects() is not None:
            return traced_result(self, result)
        found = result(self)
        dtype = None if self.dtype == "float32" else standard_dtype(self.dtype)
        if isinstance(found, dict):
            return {k: Constant(standard_array(x, self._where, dtype)) for k, x in found.items()}
        return Constant(standard_array(found, self._where, dtype))

    return settle


def _in_float32(update_state: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update_state)
    def update(self: Metric, *args: Any, **kwargs: Any) -> Any:
        return update_state(self, *map(_wide, args), **{k: _wide(x) for k, x in kwargs.items()})

    return update


def _wide(value: Any) -> Any:
    if type(value) in (list, tuple, dict):
        return tree.map_leaves(_wide, value)
    is_array = isinstance(value, np.ndarray) and value.dtype.name in HALVES
    return value.astype(np.float32) if is_array else widened(value)


def _in_one_step(update_state: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(update_state)
    def update(self: Metric, *args: Any, **kwargs: Any) -> None:
        if current_effects():
            update_state(self, *args, **kwargs)
            return
        before = {variable: variable.numpy() for variable in self._variables}
        try:
            with as_one_step():
                update_state(self, *args, **kwargs)
        except IndexError:  # the device refuses a batch only after it has added it
            for variable in self._variables:
                variable.assign(before.get(variable, np.zeros(variable.shape)))
            raise

    return update


def _watching_variables(update_state: Callable[..., Any]) -> Callable[..., Any]:
    """A variable that a user's `update_state` assigns to is the metric's, wherever it was made."""

    @functools.wraps(update_state)
    def update(self: Metric, *args: Any, **kwargs: Any) -> Any:
        own, effects = set(self._own_variables()), current_effects()
        others = [x for x in self._held_variables() if x not in own]

        def states() -> list[Any]:
            return [
                id(effects.assignments.get(x)) if effects else x.numpy().tobytes() for x in others
            ]

        before = states()
        result = update_state(self, *args, **kwargs)
        changed = (x for x, old, new in zip(others, before, states(), strict=True) if old != new)
        vars(self).setdefault("_updated", set()).update(changed)
        return result

    return update


def read(variable: Variable) -> NDArray[np.float64]:
    return variable.numpy().astype(np.float64)


def ratio(numerator: Any, denominator: Any) -> NDArray[np.float64]:
    """Zero where the denominator is."""
    is_zero = np.asarray(denominator) == 0
    return np.where(is_zero, 0.0, numerator / np.where(is_zero, 1.0, denominator))
