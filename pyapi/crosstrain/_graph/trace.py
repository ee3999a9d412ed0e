"""What a step does besides computing its results. Every read sees the state before the step."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from crosstrain._graph.tensor import Tensor

if TYPE_CHECKING:
    from crosstrain._graph.variable import Variable


@dataclass(frozen=True, eq=False)
class UpdateRule:
    """An optimizer that the kernels know: sgd, momentum, nesterov or adam, in Keras 3's form."""

    optimizer: str
    learning_rate: Tensor
    steps_done: Tensor
    beta1: float = 0.0  # also SGD's momentum
    beta2: float = 0.0
    epsilon: float = 0.0
    weight_decay: float = 0.0


class Update(NamedTuple):
    rule: UpdateRule
    variable: Variable
    gradient: Tensor
    moments: tuple[Variable, ...]


class BatchStore(NamedTuple):
    """Copies a batch into `samples`, from the row `cursor` on."""

    samples: Tensor
    batch: Tensor
    cursor: Tensor


@dataclass
class Effects:
    assignments: dict[Variable, Tensor] = field(default_factory=dict)
    # Each float64 variable grows by the sum of the tensor's elements.
    totals: list[tuple[Variable, Tensor]] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    stores: list[BatchStore] = field(default_factory=list)
    # A loss refuses any of these labels that is out of range, so metrics may rely on them.
    checked_labels: set[Tensor] = field(default_factory=set)


_effects: ContextVar[Effects | None] = ContextVar("effects", default=None)


def current_effects() -> Effects | None:
    return _effects.get()


@contextlib.contextmanager
def trace() -> Iterator[Effects]:
    """Inside, changes to variables are recorded for a plan instead of being made."""
    effects = Effects()
    token = _effects.set(effects)
    try:
        yield effects
    finally:
        _effects.reset(token)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Inside, changes to variables are made at once, as when a layer builds itself in a trace."""
    token = _effects.set(None)
    try:
        yield
    finally:
        _effects.reset(token)


def unknown_while_tracing(what: str) -> TypeError:
    return TypeError(
        f"The value of {what} is not known while a function is traced, so Python's if, while, "
        "float() and NumPy cannot use it. Compute with crosstrain.ops instead, and choose between "
        "values with ops.where or ops.cond."
    )
