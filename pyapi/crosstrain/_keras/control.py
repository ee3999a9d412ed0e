"""Branches and loops in a step. A plan has no jumps: both branches run, and counts are fixed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import arithmetic
from crosstrain._graph.ops.arguments import as_integer
from crosstrain._graph.tensor import Constant, Tensor, ancestors, current_condition, predicated
from crosstrain._graph.trace import Effects, current_effects, trace
from crosstrain._keras import tree
from crosstrain._plan.function import as_one_step


def _tensors(nest: Any) -> Any:
    return tree.map_leaves(lambda x: None if x is None else ops.as_tensor(x), nest)


def _present(nest: Any) -> list[Any]:
    return [x for x in tree.flatten(nest) if x is not None]


def _refilled(template: Any, leaves: Sequence[Any]) -> Any:
    remaining = iter(leaves)
    return tree.map_leaves(lambda x: None if x is None else next(remaining), template)


def _is_fixed(x: Tensor) -> bool:
    return all(t.node or isinstance(t, Constant) for t in ancestors([x]))


def _apart(function: Callable[[], Any]) -> tuple[Any, Effects]:
    """Its result, and its effects, which follow the step's assignments but do not join them."""
    outer = current_effects()
    before = outer.assignments if outer else {}
    with trace() as effects:
        effects.assignments.update(before)
        result = _tensors(function())
    changed = effects.assignments.items()
    effects.assignments = {v: new for v, new in changed if new is not before.get(v)}
    return result, effects


def _only_if(holds: Tensor) -> AbstractContextManager[None]:
    """A branch, inside any that is open. Untaken, it has no gradient and no bad index."""
    outer = current_condition()
    return predicated(holds if outer is None else outer & holds)


def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    holds = ops.cast(pred, "bool")
    if holds.size != 1:
        raise ValueError(f"cond: expected one truth value, got shape {holds.shape}. Use ops.where.")
    if _is_fixed(holds):
        return true_fn() if pred else false_fn()
    holds = ops.reshape(holds, ())
    with _only_if(holds):
        chosen, if_true = _apart(true_fn)
    with _only_if(~holds):
        other, if_false = _apart(false_fn)
    shapes = [tree.map_leaves(lambda x: getattr(x, "shape", None), y) for y in (chosen, other)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"cond: expected one shape from both branches, got {shapes}.")
    if if_true.updates or if_false.updates:
        raise ValueError("cond: an optimizer cannot be applied in a branch. Scale its gradients.")
    pairs = zip(_present(chosen), _present(other), strict=True)
    result = _refilled(chosen, [ops.where(holds, a, b) for a, b in pairs])
    if not any(branch.assignments or branch.totals for branch in (if_true, if_false)):
        return result
    with as_one_step() as values:
        effects = current_effects()
        assert effects
        effects.assignments |= {
            v: ops.where(holds, if_true.assignments.get(v, v), if_false.assignments.get(v, v))
            for v in if_true.assignments | if_false.assignments
        }
        effects.totals += [(total, ops.where(holds, x, 0.0)) for total, x in if_true.totals]
        effects.totals += [(total, ops.where(holds, 0.0, x)) for total, x in if_false.totals]
        values += _present(result)
    return _tensors(_refilled(result, values))


def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """An index that is out of range picks the nearest branch."""
    first, *others = branches
    if not others:
        return first(*operands)
    index = arithmetic.clip(index, 0, len(others))
    return cond(index == 0, lambda: first(*operands), lambda: switch(index - 1, others, *operands))


def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """`carry, y = f(carry, x)` for each x along the first axis. `f` is traced once."""
    init, xs = _tensors(init), _tensors(xs)
    if not _present(xs) and length is None:
        raise ValueError("scan: expected xs or a length, got neither.")
    sequences = _present(xs) + ([] if length is None else [ops.position(length)])
    templates = []

    def body(states: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (carry, y), effects = _apart(lambda: f(_refilled(init, states), _refilled(xs, slices)))
        if effects.assignments or effects.totals or effects.updates:
            raise ValueError(
                "A loop's body cannot assign to variables, draw random numbers or update metrics. "
                "Draw before the loop, carry changing values in its state, or use Python's for."
            )
        templates.append(y)
        return _present(carry), _present(y)

    states, outputs = ops.scan(body, _present(init), sequences, reverse)
    return _refilled(init, states), _refilled(templates[0], outputs)


def map(f: Callable[[Any], Any], xs: Any) -> Any:
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


def vectorized_map(function: Callable[[Any], Any], elements: Any) -> Any:
    return map(function, elements)


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    turns = np.arange(*(as_integer(x, "fori_loop", "each bound") for x in (lower, upper)))
    if not turns.size:
        return init_val
    return scan(lambda value, turn: (body_fun(turn, value), None), init_val, turns)[0]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    maximum_iterations: int | None = None,
) -> Any:
    """Runs `maximum_iterations` turns, and keeps the values as they are once `cond` fails."""
    if maximum_iterations is None:
        raise ValueError(
            "while_loop: a step has a fixed number of kernel calls. Give maximum_iterations."
        )

    def turn(_: Any, values: Any) -> Any:
        arguments = values if isinstance(values, list | tuple) else [values]
        goes_on = ops.cast(cond(*arguments), "bool")
        with _only_if(arithmetic.any(goes_on)):
            following = body(*arguments)
        pairs = zip(_present(following), _present(values), strict=True)
        return _refilled(values, [ops.where(goes_on, new, old) for new, old in pairs])

    return fori_loop(0, maximum_iterations, turn, loop_vars)
