"""Branches and loops in a step. Both branches of a choice run, and a loop's body is traced once."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import arithmetic
from crosstrain._graph.dtypes import promote
from crosstrain._graph.extents import surely
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_integer
from crosstrain._graph.ops.leaves import CarriedRead
from crosstrain._graph.tensor import Constant, Tensor, ancestors, current_condition, predicated
from crosstrain._graph.trace import Effects, current_effects, trace
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks, tree
from crosstrain._keras.engine.stateless import follow
from crosstrain._plan.eager import as_one_step


def _tensors(nest: Any) -> Any:
    return tree.map_leaves(lambda x: None if x is None else ops.as_tensor(x), nest)


def _present(nest: Any) -> list[Any]:
    return [x for x in tree.flatten(nest) if x is not None]


def _refilled(template: Any, leaves: Sequence[Any]) -> Any:
    remaining = iter(leaves)
    return tree.map_leaves(lambda x: None if x is None else next(remaining), template)


def _check_takes(where: str, name: str, function: Any, count: int) -> None:
    try:
        with contextlib.suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(function).bind(*range(count))
    except TypeError as error:
        raise TypeError(
            f"{where}: expected {name} to be a function of {count} arguments ({error})."
        ) from None


def _is_fixed(x: Tensor) -> bool:
    return all(t.node or isinstance(t, Constant) for t in ancestors([x]))


def _apart(function: Callable[[], Any]) -> tuple[Any, Effects]:
    """Its result, and its effects, which follow the step's assignments but do not join them."""
    outer = current_effects()
    before = outer.assignments if outer else {}
    with trace() as effects:
        follow(effects, outer)
        result = _tensors(function())
    changed = effects.assignments.items()
    effects.assignments = {v: new for v, new in changed if new is not before.get(v)}
    return result, effects


def _only_if(holds: Tensor) -> contextlib.AbstractContextManager[None]:
    """A branch, inside any that is open. Untaken, it has no gradient and no bad index."""
    outer = current_condition()
    return predicated(holds if outer is None else outer & holds)


@public()
def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    """The result of `true_fn()` if the scalar `pred` holds, and otherwise of `false_fn()`.

    Inside a step both run, and must give the same shapes. Only the chosen one's effects count.
    """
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


@public()
def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`. An index that is out of range picks the nearest branch."""
    first, *others = branches
    if not others:
        return first(*operands)
    index = arithmetic.clip(index, 0, len(others))
    return cond(index == 0, lambda: first(*operands), lambda: switch(index - 1, others, *operands))


class _Body:
    """Carries through a loop the variables that its body changes, after the loop's own values."""

    def __init__(self, function: Callable[..., tuple[Any, Any]]) -> None:
        self._function = function  # of (values, slices), giving (next values, outputs)
        self.variables: list[Variable] = []
        self.totals: list[Variable] = []
        self.outputs: Any = None
        self.has_grown = False

    def extras(self) -> list[Any]:
        return [*self.variables, *(0.0 for _ in self.totals)]

    def __call__(self, states: list[Tensor], slices: list[Tensor]) -> tuple[list[Any], list[Any]]:
        count = len(states) - len(self.extras())
        carried = dict(zip([*self.variables, *self.totals], states[count:], strict=True))

        def iteration() -> Any:
            effects = current_effects()
            assert effects
            for variable in self.variables:
                effects.assignments[variable] = state = carried[variable]
                effects.reads[id(variable), id(state)] = CarriedRead(variable)(state)
            return self._function(states[:count], slices)

        (values, self.outputs), effects = _apart(iteration)
        sums = {total: carried[total] for total in self.totals}
        for total, summands in effects.totals:
            sums[total] = sums.get(total, 0.0) + ops.sum(summands)
        following = [*(effects.assignments[v] for v in self.variables), *sums.values()]
        following = following[: len(carried)]
        self.has_grown = len(effects.assignments) + len(sums) > len(carried)
        self.variables, self.totals = (
            list(dict.fromkeys([*self.variables, *effects.assignments])),
            [*sums],
        )
        return [*_present(values), *following], _present(self.outputs)

    def run(self, loop: Callable[[list[Any]], Any], values: list[Any]) -> tuple[list[Any], Any]:
        """`loop(first states)` gives the last states and the stacked outputs.

        Only a trace shows which variables change, so a body that changes any is traced twice.
        """
        states, stacks = loop(values)
        while self.has_grown:
            states, stacks = loop([*values, *self.extras()])
        results = [*states[: len(values)], *stacks]
        if self.extras():
            with as_one_step() as computed:
                effects, lasts = current_effects(), states[len(values) :]
                assert effects
                effects.assignments.update(zip(self.variables, lasts, strict=False))
                effects.totals += zip(self.totals, lasts[len(self.variables) :], strict=True)
                computed += results
            results = _tensors(computed)
        return results[: len(values)], _refilled(self.outputs, results[len(values) :])


@public()
def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[Any, Any]:
    """`carry, y = f(carry, x)` for each x along the first axis. Gives (last carry, stacked ys).

    The planner decides how far to unroll, so any `unroll` gives the same plan.

    >>> ops.scan(lambda total, x: (total + x, total), 0, ops.arange(4))[1].numpy()
    array([0, 0, 1, 3], dtype=int32)
    """
    _check_takes("scan", "f", f, 2)
    if not isinstance(unroll, bool):
        checks.count("scan", "unroll", unroll)
    init, xs = _tensors(init), _tensors(xs)
    if not _present(xs) and length is None:
        raise ValueError("scan: expected xs or a length, got neither.")
    count = None if length is None else as_integer(length, "scan", "the length")
    body = _Body(lambda states, slices: f(_refilled(init, states), _refilled(xs, slices)))
    states, outputs = body.run(
        lambda firsts: ops.scan(body, firsts, _present(xs), reverse, count), _present(init)
    )
    return _refilled(init, states), outputs


@public()
def map(f: Callable[[Any], Any], xs: Any) -> Any:
    """`f` of each slice along the first axis, stacked. `xs` may be a nest of tensors."""
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


@public()
def vectorized_map(function: Callable[[Any], Any], elements: Any) -> Any:
    """The same as `map`: a native loop over the first axis."""
    return map(function, elements)


@public()
def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """`value = body_fun(i, value)` for i from `lower` up to, but without, `upper`.

    A gradient passes only if the bounds are known while it is traced.
    """

    def advance(index: Tensor, value: Any) -> tuple[Tensor, Any]:
        return index + 1, body_fun(index, value)

    bounds = [ops.as_tensor(x) if isinstance(x, Tensor) else x for x in (lower, upper)]
    if any(isinstance(x, Tensor) and x._history is None for x in bounds):
        first = ops.cast(lower, "int32"), init_val
        return while_loop(lambda index, _: index < upper, advance, first)[1]
    start, stop = (as_integer(x, "fori_loop", "each bound") for x in bounds)
    if surely(lambda: stop <= start):
        return init_val
    return scan(lambda state, _: (advance(*state), None), (start, init_val), length=stop - start)[
        0
    ][1]


@public()
def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    maximum_iterations: int | None = None,
) -> Any:
    """`loop_vars = body(*loop_vars)`, for as long as `cond(*loop_vars)` holds.

    The values keep their shapes. A gradient needs `maximum_iterations`.

    >>> int(ops.while_loop(lambda n: n < 100, lambda n: n * 3, 1))
    243
    """
    first = _tensors(loop_vars)
    for name, function in (("cond", cond), ("body", body)):
        _check_takes("while_loop", name, function, len(_arguments(first)))
    if (
        isinstance(maximum_iterations, Tensor)
        and ops.as_tensor(maximum_iterations)._history is None
    ):
        return while_loop(
            lambda count, values: (count < maximum_iterations) & cond(*_arguments(values)),
            lambda count, values: (count + 1, body(*_arguments(values))),
            (0, first),
        )[1]
    most = maximum_iterations
    if most is not None and (most := as_integer(most, "while_loop", "maximum_iterations")) <= 0:
        return loop_vars

    def tests(values: Any) -> list[Tensor]:
        holds = ops.cast(cond(*_arguments(values)), "bool")
        return [arithmetic.any(holds), holds]

    def iteration(states: list[Tensor], _: Any) -> tuple[Any, None]:
        _, holds, *old = states
        new = _present(body(*_arguments(_refilled(first, old))))
        if len(new) != len(old):
            raise ValueError(f"while_loop: expected {len(old)} values from body, got {len(new)}.")
        # With a truth value for each element, one that has ended keeps its value.
        pairs = zip(new, old, strict=True)
        new = [ops.where(holds, a, b) if holds.size > 1 else _like(a, b) for a, b in pairs]
        return [*tests(_refilled(first, new)), *new], None

    carrier = _Body(iteration)
    states, _ = carrier.run(
        lambda firsts: (ops.while_loop(lambda x: carrier(x, [])[0], firsts, most), []),
        [*tests(first), *_present(first)],
    )
    return _refilled(first, states[2:])


def _arguments(values: Any) -> Sequence[Any]:
    return values if isinstance(values, list | tuple) else [values]


def _like(new: Any, old: Tensor) -> Tensor:
    """A number that the body returns stands for an array of it."""
    new = ops.as_tensor(new)
    is_number = not new.shape and promote(new.dtype, old.dtype) == old.dtype
    return ops.broadcast_to(ops.cast(new, old.dtype), old.shape) if is_number else new
