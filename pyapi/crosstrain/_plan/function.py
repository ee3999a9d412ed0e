"""Computes tensors on the spot."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from crosstrain._graph.ops.batches import Samples
from crosstrain._graph.tensor import Placeholder, Tensor, ancestors
from crosstrain._graph.trace import current_effects, trace, unknown_while_tracing
from crosstrain._graph.variable import Variable
from crosstrain._plan.plan import Plan


def evaluate(tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
    is_tracing = current_effects() is not None
    for leaf in ancestors(tensors):
        if isinstance(leaf, Placeholder | Samples) or (is_tracing and isinstance(leaf, Variable)):
            raise unknown_while_tracing(f"a tensor of shape {tensors[0].shape}")
    return Plan(tensors)()


@contextlib.contextmanager
def as_one_step() -> Iterator[list[Any]]:
    """Trace the block, then run it once; inside a trace, only add to that one.

    Tensors that the block puts in the list are replaced by their values, if it is run.
    """
    outputs: list[Any] = []
    if current_effects() is not None:
        yield outputs
        return
    with trace() as effects:
        yield outputs
    outputs[:] = Plan(outputs, effects)()
