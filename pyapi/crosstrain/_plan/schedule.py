"""Lowers a whole step, results and effects, and places it in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crosstrain._graph.ops.leaves import without_aliases
from crosstrain._graph.tensor import Placeholder, Tensor
from crosstrain._graph.trace import BatchStore, Effects
from crosstrain._graph.variable import Variable
from crosstrain._graph.view import Storage, View
from crosstrain._plan import arena, metric_updates, narrow_copies
from crosstrain._plan.calls import Call, KernelCall
from crosstrain._plan.lower import Lowerer
from crosstrain._plan.widening import Supports


@dataclass
class Schedule:
    calls: list[Call]
    placeholders: dict[Placeholder, View]
    results: list[View]
    changed: list[Variable]
    storages: list[Storage]  # the roots in use
    offsets: dict[Storage, int]  # in the arena, in bytes
    arena_bytes: int


def schedule(
    outputs: Sequence[Tensor],
    effects: Effects,
    supports: Supports,
    fuse: bool,
    replacements: Mapping[Tensor, Tensor],
) -> Schedule:
    """A variable in the graph stands for the value that it has when the step starts."""
    assignments = {
        variable: value
        for variable, value in effects.assignments.items()
        if variable.size and without_aliases(value) is not variable
    }
    increments = {
        variable: increment
        for variable, value in assignments.items()
        if (increment := metric_updates.increment_of(variable, value)) is not None
    }
    values = {v: value for v, value in assignments.items() if v not in increments}
    totals = [(x, *metric_updates.summands(each, replacements)) for x, each in effects.totals]

    roots = [*outputs, *assignments, *values.values()]
    roots += [tensor for total, summands, _ in totals for tensor in (total, summands)]
    roots += [tensor for store in effects.stores for tensor in store]
    copies = narrow_copies.copies_for(roots, replacements)
    narrowed = narrow_copies.assignments_to(list(copies.values()), values)
    assignments |= narrowed
    values |= narrowed
    roots += [*narrowed, *narrowed.values()]
    lowerer = Lowerer(roots, supports, fuse, {**replacements, **copies})
    calls, view_of = lowerer.calls, lowerer.result
    changed = {view_of(variable).storage for variable in assignments}

    def preserved(tensor: Tensor) -> View:
        """The tensor, dense, in memory that the assignments leave alone."""
        if not tensor.size:
            return View.dense(tensor.shape, tensor.dtype, tensor)
        view = lowerer.dense_result(tensor)
        return lowerer.copied(view) if view.storage.root in changed else view

    results = [preserved(tensor) for tensor in outputs]
    sums = [(view_of(total), preserved(summands), scale) for total, summands, scale in totals]
    for store in effects.stores:
        calls.append(_store_call(store, lowerer))
    lowerer.assign([(view_of(value), view_of(v)) for v, value in values.items()], changed)
    for call in metric_updates.calls(sums, [(view_of(v), n) for v, n in increments.items()]):
        calls.append(call)
    lowerer.optimise(results, set())

    inputs = [view.storage for view in lowerer.placeholders.values()]
    kept = [view.storage.root for view in results if view.size]
    offsets, size = arena.place(calls, inputs, kept)
    storages = list(dict.fromkeys([*(storage for storage, _, _ in calls.lifetimes()), *kept]))
    variables = [*assignments, *(total for total, _ in effects.totals)]
    return Schedule([*calls], lowerer.placeholders, results, variables, storages, offsets, size)


def _store_call(store: BatchStore, lowerer: Lowerer) -> KernelCall:
    samples, batch = lowerer.result(store.samples), lowerer.dense_result(store.batch)
    array = dict(samples=samples, batch=batch, width=samples.size)
    cursor = lowerer.result(store.cursor)
    return KernelCall("store_batch", cursor=cursor, rows=batch.shape[0], count=1, arrays=[array])
