"""What a step does besides computing its results.

Statements take effect in program order: a read sees the latest assignment before it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from crosstrain._graph.tensor import Tensor

if TYPE_CHECKING:
    from crosstrain._graph.variable import Variable


class BatchStore(NamedTuple):
    """Copies a batch into `samples`, from the row `cursor` on."""

    samples: Tensor
    batch: Tensor
    cursor: Tensor


@dataclass
class Effects:
    # What each variable holds at this point of the trace, and so at its end.
    assignments: dict[Variable, Tensor] = field(default_factory=dict)
    # Each float64 variable grows by the sum of the tensor's elements.
    totals: list[tuple[Variable, Tensor]] = field(default_factory=list)
    stores: list[BatchStore] = field(default_factory=list)
    # A loss refuses any of these labels that is out of range, so metrics may rely on them.
    checked_labels: set[Tensor] = field(default_factory=set)
    reads: dict[tuple[int, int], Tensor] = field(default_factory=dict)  # by variable and value
    is_eager: bool = False  # whether it only looks at a branch or a loop, outside any step
    is_exported: bool = (
        False  # whether it is for another runtime: in float32, and without fused ops
    )

    @property
    def tensors(self) -> list[Tensor]:
        """All that a plan computes for their sake."""
        totals = (values for _, values in self.totals)
        return [*self.assignments.values(), *totals, *(store.batch for store in self.stores)]


_effects: ContextVar[Effects | None] = ContextVar("effects", default=None)


def current_effects() -> Effects | None:
    return _effects.get()


def is_exporting() -> bool:
    return (effects := _effects.get()) is not None and effects.is_exported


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
