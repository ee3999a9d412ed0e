"""Where Keras keeps each of an optimizer's variables in a file."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import DTYPES
from crosstrain._graph.variable import Variable
from crosstrain._keras.names import snake_case
from crosstrain._keras.optimizers.loss_scale import LossScaleOptimizer
from crosstrain._keras.optimizers.matrices import Adafactor
from crosstrain._keras.optimizers.rules import Adam, Nadam, RMSprop
from crosstrain._keras.optimizers.several import MultiOptimizer

_UNUSED_COUNT, _UNUSED_RATE = np.zeros((), np.int32), np.zeros((), np.float32)


def groups_of(optimizer: Any, prefix: str = "optimizer") -> Iterator[tuple[str, str, list[Any]]]:
    """The place, the name and the arrays of it, and again of each optimizer inside it."""
    listed = [x.numpy() if isinstance(x, Variable) else x for x in _listed(optimizer)]
    yield f"{prefix}/vars", optimizer.name, listed
    if isinstance(optimizer, LossScaleOptimizer):
        yield from groups_of(optimizer.inner_optimizer, f"{prefix}/inner_optimizer")
    counts: Counter[str] = Counter()
    for rule in optimizer.optimizers if isinstance(optimizer, MultiOptimizer) else ():
        stem = snake_case(type(rule).__name__)
        yield from groups_of(
            rule, f"{prefix}/optimizers/{stem}" + f"_{counts[stem]}" * (stem in counts)
        )
        counts[stem] += 1


def in_our_order(optimizer: Any, saved: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """The arrays for a built optimizer's `variables`; none if Keras's list is another's."""
    listed = _listed(optimizer)
    if len(listed) != len(saved):
        return []
    if isinstance(optimizer, Nadam) and saved[-1].shape:
        # Early releases list its one scalar before the moments.
        listed.insert(len(listed) - 1 - 2 * len(optimizer._trained), listed.pop())
    found = {x: array for x, array in zip(listed, saved, strict=True) if isinstance(x, Variable)}
    return [fitted(found[variable], variable.dtype) for variable in optimizer.variables]


def fitted(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Keras's other backends and policies keep other widths."""
    kind = "bool" if array.dtype == bool else "integer" if array.dtype.kind in "iu" else "float"
    return array.astype(DTYPES[dtype].numpy, copy=False) if DTYPES[dtype].kind == kind else array


def _listed(optimizer: Any) -> list[Any]:
    """Keras's `variables`: ours, and arrays for those that Keras has and never uses."""
    if isinstance(optimizer, LossScaleOptimizer):
        own = _UNUSED_COUNT, _UNUSED_RATE, optimizer.step_counter, optimizer.dynamic_scale
        return [*own, *_listed(optimizer.inner_optimizer)]
    if isinstance(optimizer, MultiOptimizer):
        inner = (x for rule in optimizer.optimizers for x in _listed(rule))
        return [*optimizer.variables[:2], *inner]
    rows = list(optimizer._slots.values())
    # We keep all of a weight's slots together. Keras lists RMSprop's kind by kind, and AMSGrad's
    # peaks after Adam's moments.
    if isinstance(optimizer, RMSprop):
        slots = [x for kind in zip(*rows, strict=True) for x in kind]
    elif isinstance(optimizer, Adam):
        slots = [*(x for row in rows for x in row[:2]), *(x for row in rows for x in row[2:])]
    elif isinstance(optimizer, Adafactor):
        slots = [x for row in rows for x in (*[_UNUSED_COUNT] * (3 - len(row)), *row)]
    else:
        return list(optimizer.variables)
    slotted = {x for row in rows for x in row}
    first = next((i for i, x in enumerate(optimizer.variables) if x in slotted), None)
    rest = [x for x in optimizer.variables if x not in slotted]
    return rest if first is None else [*rest[:first], *slots, *rest[first:]]
