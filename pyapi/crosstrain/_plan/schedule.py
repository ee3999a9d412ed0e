"""Lowers a whole step, results and effects, and places it in memory. No device is involved."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosstrain._graph.tensor import Placeholder, Tensor
from crosstrain._graph.trace import BatchStore, Effects
from crosstrain._graph.variable import Variable
from crosstrain._graph.view import Storage, View
from crosstrain._plan import arena, tallies
from crosstrain._plan.assignments import assign
from crosstrain._plan.lower import Lowerer
from crosstrain._plan.picks import pick_in_products
from crosstrain._plan.steps import Step
from crosstrain._plan.updates import PlacedUpdate, fuse_into_products, update_steps


@dataclass
class Schedule:
    steps: list[Step]
    placeholders: dict[Placeholder, View]
    results: list[View]
    offsets: dict[Storage, int]  # in the arena, in bytes
    arena_bytes: int


def schedule(
    outputs: Sequence[Tensor], effects: Effects, fuse: bool = True, picks: bool = False
) -> Schedule:
    """With `picks`, products may read a batch from its samples."""
    increments = {
        variable: increment
        for variable, value in effects.assignments.items()
        if (increment := tallies.increment_of(variable, value)) is not None
    }
    assignments = {v: x for v, x in effects.assignments.items() if v not in increments and v.size}
    totals = [(total, *tallies.summands(values)) for total, values in effects.totals]
    updated = [v for update in effects.updates for v in (update.variable, *update.moments)]
    changed = _changed_once([*effects.assignments, *updated])

    roots = [*outputs, *changed, *assignments.values()]
    roots += [tensor for total, values, _ in totals for tensor in (total, values)]
    roots += [tensor for store in effects.stores for tensor in store]
    for update in effects.updates:
        roots += [update.gradient, update.rule.learning_rate, update.rule.steps_done]
    lowerer = Lowerer(roots, fuse)
    steps, view_of = lowerer.steps, lowerer.result

    def snapshot(tensor: Tensor) -> View:
        """The tensor, dense, in memory that the effects leave alone."""
        view = lowerer.dense_result(tensor) if tensor.size else View.dense(tensor.shape, tensor)
        owner = view.storage.root.owner
        return lowerer.copied(view) if isinstance(owner, Variable) and owner in changed else view

    results = [snapshot(tensor) for tensor in outputs]
    placed_totals = [(view_of(total), snapshot(values), scale) for total, values, scale in totals]
    new_values = [(view_of(variable), snapshot(value)) for variable, value in assignments.items()]
    updates = [
        PlacedUpdate(
            rule,
            view_of(rule.learning_rate),
            view_of(rule.steps_done),
            view_of(variable),
            snapshot(gradient),
            [view_of(moment) for moment in moments],
        )
        for rule, variable, gradient, moments in effects.updates
    ]
    for store in effects.stores:
        steps.append(_store_step(store, lowerer))
    if fuse:
        later = [*results, *(x for _, x, _ in placed_totals), *(x for _, x in new_values)]
        updates = fuse_into_products(updates, steps, {view.storage for view in later})
    steps += update_steps(updates)
    assign(new_values, steps, in_place=fuse)
    steps += tallies.tally_steps(placed_totals, [(view_of(v), n) for v, n in increments.items()])
    if picks:
        pick_in_products(steps, {view.storage.root for view in results})

    inputs = [view.storage for view in lowerer.placeholders.values()]
    offsets, size = arena.place(steps, inputs, [view.storage.root for view in results])
    return Schedule(steps, lowerer.placeholders, results, offsets, size)


def _changed_once(variables: Sequence[Variable]) -> dict[Variable, None]:
    found: dict[Variable, None] = {}
    for variable in variables:
        if variable in found:
            raise ValueError(
                f"Variable '{variable.name}': expected one change in a step, but the optimizer "
                "updates it and so does something else. Give it trainable=False."
            )
        found[variable] = None
    return found


def _store_step(store: BatchStore, lowerer: Lowerer) -> Step:
    samples, batch = lowerer.result(store.samples), lowerer.dense_result(store.batch)
    array = dict(samples=samples, batch=batch, width=samples.size, dtype="float32")
    cursor = lowerer.result(store.cursor)
    return Step("store_batch", dict(cursor=cursor, rows=batch.shape[0], count=1, arrays=[array]))
