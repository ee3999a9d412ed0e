"""Runs code that has variables as a pure function: values go in, and new values come out."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from crosstrain._graph import ops
from crosstrain._graph.ops.leaves import Alias
from crosstrain._graph.tensor import Node, Tensor
from crosstrain._graph.trace import Effects, current_effects, trace
from crosstrain._graph.variable import Variable


@dataclass(frozen=True, eq=False)
class Given(Alias):
    """A value that stands in for a variable. Unlike a read, it passes its gradient on."""

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Any:
        return gradients[None]


def follow(effects: Effects, outer: Effects | None) -> None:
    """Let an inner trace see the variables as the one around it does."""
    effects.is_eager = outer is None or outer.is_eager
    if outer:
        effects.assignments.update(outer.assignments)
        effects.reads.update({k: x for k, x in outer.reads.items() if isinstance(x.op, Given)})


class StatelessScope:
    """Inside its `with` block, variables hold the given values, and no assignment reaches them.

    Gradients flow to those values. Updates of built-in metrics are dropped.

    Args:
        state_mapping: pairs of a variable and a value of its shape, or a dict of them.

    >>> count = keras.Variable(1.0)
    >>> with keras.StatelessScope([(count, 10.0)]) as scope:
    ...     _ = count.assign_add(1.0)
    >>> float(scope.get_current_value(count)), float(count)
    (11.0, 1.0)
    """

    def __init__(self, state_mapping: Iterable[Any] | None = None) -> None:
        pairs = state_mapping.items() if isinstance(state_mapping, Mapping) else state_mapping
        self._values: dict[Variable, Tensor] = {}
        self._stack = contextlib.ExitStack()
        for variable, value in pairs or ():
            if not isinstance(variable, Variable):
                raise ValueError(f"StatelessScope: expected a variable, got {variable!r}.")
            self._values[variable] = tensor = ops.cast(value, variable.dtype)
            variable._check_shape(tensor.shape)

    def __enter__(self) -> Self:
        outer, effects = current_effects(), self._stack.enter_context(trace())
        follow(effects, outer)
        effects.is_exported = bool(outer and outer.is_exported)
        for variable, value in self._values.items():
            effects.assignments[variable] = given = Given()(value)
            effects.reads[id(variable), id(given)] = given
        self._values = effects.assignments
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def get_current_value(self, variable: Variable) -> Tensor | None:
        """What it was last given or assigned in the scope; None if it was neither."""
        return self._values.get(variable)

    def _values_of(self, variables: Sequence[Variable]) -> list[Tensor]:
        return [self._values[variable] for variable in variables]


def paired(where: str, what: str, variables: Sequence[Variable], values: Sequence[Any]) -> Any:
    if len(variables) != len(values):
        raise ValueError(f"{where}: expected {len(variables)} {what}, got {len(values)}.")
    return list(zip(variables, values, strict=True))
