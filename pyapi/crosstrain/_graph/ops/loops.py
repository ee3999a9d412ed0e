"""Loops: along the first axis of some sequences, as in a recurrent network, or while a test holds.

A short loop is unrolled: the native program holds each iteration's calls. Any other is one
iteration's calls, run again and again, so that planning does not grow with its length.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from crosstrain._graph.dtypes import is_float
from crosstrain._graph.extents import best_known, differ, shapes_differ
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops import autodiff, reductions
from crosstrain._graph.ops.elementwise import (
    Elementwise,
    cast,
    gradient_dtype,
    is_result_of,
    position,
    where,
)
from crosstrain._graph.ops.indexing import Gather, Scatter
from crosstrain._graph.ops.leaves import Empty, Fill, ViewOp, as_tensor, fill_value, full
from crosstrain._graph.ops.matmul import MatMul
from crosstrain._graph.ops.views import Contiguous, Reshape, Transpose, reshape, transpose
from crosstrain._graph.structure import structure
from crosstrain._graph.tensor import (
    Node,
    Op,
    Placeholder,
    Spec,
    Tensor,
    ancestors,
    current_condition,
    dependents,
    nodes_in_order,
    predicated,
)
from crosstrain._graph.view import View

_LONGEST_UNROLLED = 512  # with sequences; without, rolling costs nothing
_MOST_UNROLLED_NODES = 1 << 15
# A long loop takes its sequences this many steps at a time, which spreads the cost of copying them.
_BLOCK = 32


class LoopValue(Placeholder):
    """What a loop's body is given. It has no value outside the loop."""

    __slots__ = ()

    @staticmethod
    def like(x: Tensor, is_slice: bool = False) -> Tensor:
        return LoopValue(x.shape[is_slice:], x.dtype, "a loop's value")


@dataclass(frozen=True, eq=False)
class Loop(Op):
    """Its body is the graph from (states, slices, captured) to `next_states` and other results.

    Its inputs are the first states, the sequences, and the values of the captured tensors. The
    result with an int key is that state at the end. The result whose key is a tensor of the body
    is that tensor on every iteration, stacked.
    """

    length: int | None
    reverse: bool
    states: tuple[Tensor, ...]
    slices: tuple[Tensor, ...]
    captured: tuple[Tensor, ...]
    next_states: tuple[Tensor, ...]
    # In a while loop, nothing changes once state 0 is false. These are the next states until then.
    while_true: tuple[Tensor, ...] = ()
    is_rolled: bool = False
    may_expand = True

    @property
    def boundary(self) -> tuple[Tensor, ...]:
        return *self.states, *self.slices, *self.captured

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        if isinstance(key, int):
            return self.states[key].shape, self.states[key].dtype
        assert self.length is not None
        return (self.length, *key.shape), key.dtype

    def identity(self, keys: Sequence[Any]) -> Hashable:
        places = {x: (place, x.shape, x.dtype) for place, x in enumerate(self.boundary)}
        stacks = [key for key in keys if isinstance(key, Tensor)]
        body = structure([*self.next_states, *stacks], places, lambda x: places.get(x, id(x)))
        kinds = tuple(None if isinstance(key, Tensor) else key for key in keys)
        return self.length, self.reverse, len(self.slices), len(self.while_true), kinds, body

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        if self.length is None:
            raise ValueError("while_loop: for a gradient to pass, give it maximum_iterations.")
        found = _differentiate(self, node, gradients)
        return [found(index) for index in indices]

    def expansion(
        self, node: Node, keys: Sequence[Any], supports: Callable[[str], bool]
    ) -> Sequence[Tensor] | None:
        stacks = [key for key in keys if isinstance(key, Tensor)]
        if self.is_rolled or (self.length == 1 and not self.while_true):
            return None
        body = nodes_in_order([*self.next_states, *stacks], set(self.boundary))
        is_nested = any(isinstance(each.op, Loop) for each in body)
        if not self.slices and not stacks:
            if self.while_true or is_nested or self.length is None or self.length > _BLOCK:
                rolled = Node(replace(self, is_rolled=True), node.inputs)
                return [rolled.output(key) for key in keys]
            return None
        assert self.length
        most = 1 if is_nested else max(_MOST_UNROLLED_NODES // max(len(body), 1), 1)
        if self.length <= min(most, _LONGEST_UNROLLED):
            return None
        return _in_blocks(replace(self, while_true=()), node, keys, min(most, _BLOCK))

    def lower(self, node: Node, lowering: Lowering) -> None:
        count, wanted = len(self.states), lowering.wanted(node)
        stops = self.is_rolled and bool(self.while_true)
        next_states = self.while_true if stops else self.next_states
        given: dict[Tensor, View] = {}
        stacked: dict[Tensor, View] = {}
        results = []
        for inner, outer in zip(self.boundary[count:], node.inputs[count:], strict=True):
            # Weights are transposed once here, instead of in each iteration's GEMM.
            is_transposed = isinstance(outer.op, Transpose) and inner in set(self.captured)
            given[inner] = lowering.dense(outer) if is_transposed else lowering.view(outer)
        for inner in self.slices:
            stacked[inner], given[inner] = given[inner], self._each_iteration(given[inner])
        for index in self._live_states(next_states, [*wanted, *[0] * stops]):
            state, next_state = self.states[index], next_states[index]
            if state not in wanted and next_state not in wanted:
                given[state] = last = lowering.modifiable(node.inputs[index])
                results.append((next_state, last))
            else:
                # It has one more entry than there are iterations: each reads one, and writes its
                # neighbour.
                assert self.length
                history = View.dense((self.length + 1, *state.shape), state.dtype)
                lowering.store(node.inputs[index], _entry(history, self.length * self.reverse))
                stacked[state] = history.narrowed(0, int(self.reverse), self.length)
                after = history.narrowed(0, int(not self.reverse), self.length)
                given[state] = self._each_iteration(stacked[state])
                stacked.setdefault(next_state, after)
                results.append((next_state, self._each_iteration(after)))
                last = _entry(history, self.length * (not self.reverse))
            if index in wanted:
                lowering.bind(wanted[index], last)
        for key, result in wanted.items():
            if isinstance(key, Tensor):
                if key not in stacked:
                    stacked[key] = View.dense(result.shape, result.dtype)
                    results.append((key, self._each_iteration(stacked[key])))
                lowering.bind(result, stacked[key])
        goes_on = given[self.states[0]] if stops else None
        lowering.loop(self.length, given, results, not self.is_rolled, goes_on)

    def _live_states(self, next_states: Sequence[Tensor], keys: Sequence[Any]) -> list[int]:
        """Those that these results depend on."""
        numbers, boundary = {x: index for index, x in enumerate(self.states)}, set(self.boundary)
        live: set[int] = set()
        roots = [self.states[key] if isinstance(key, int) else key for key in keys]
        while new := {numbers[x] for x in ancestors(roots, boundary) if x in numbers} - live:
            live |= new
            roots = [next_states[index] for index in new]
        return sorted(live)

    def _each_iteration(self, sequence: View) -> View:
        assert self.length
        first = _entry(sequence, self.length - 1 if self.reverse else 0)
        advance = sequence.strides[0] * (-1 if self.reverse else 1)
        return replace(first, advance=advance if self.length > 1 else 0)


def _entry(sequence: View, index: int) -> View:
    return sequence.restrided(sequence.shape[1:], sequence.strides[1:], index * sequence.strides[0])


def _in_blocks(loop: Loop, node: Node, keys: Sequence[Any], block: int) -> list[Tensor]:
    """A rolled loop over unrolled blocks. It carries the stacked results, and fills them in."""
    assert loop.length
    count, first_captured = len(loop.states), len(loop.states) + len(loop.slices)
    found: dict[Any, Tensor] = dict(zip(loop.slices, node.inputs[count:], strict=False))
    sequences = [Contiguous()(x) for x in found.values()]
    stacks = [key for key in keys if isinstance(key, Tensor) and key not in found]

    def advanced(start: Tensor, values: Sequence[Tensor], size: int) -> list[Tensor]:
        rows = start + position(size)
        parts = [Gather(0)(x, rows) for x in sequences]
        inputs = [*values[:count], *parts, *node.inputs[first_captured:]]
        inner = Node(replace(loop, length=size), inputs)
        pairs = zip(values[count:], stacks, strict=True)
        filled = [Scatter(0)(whole, inner.output(key), rows) for whole, key in pairs]
        return [*map(inner.output, range(count)), *filled]

    def body(states: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        start, *values = states
        return [start + (-block if loop.reverse else block), *advanced(start, values, block)], []

    blocks, rest = divmod(loop.length, block)
    start = full((), loop.length - block if loop.reverse else 0, "int32")
    empties = [Empty(*loop.result(key))() for key in stacks]
    (_, *values), _ = scan(body, [start, *node.inputs[:count], *empties], [], length=blocks)
    if rest:
        values = advanced(full((), 0 if loop.reverse else blocks * block, "int32"), values, rest)
    found |= zip([*range(count), *stacks], values, strict=True)
    return [found[key] for key in keys]


Body = Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Any], Sequence[Any]]]


def scan(
    body: Body,
    states: Sequence[Any],
    sequences: Sequence[Any],
    reverse: bool = False,
    length: int | None = None,
) -> tuple[list[Tensor], list[Tensor]]:
    """Run `next_states, outputs = body(states, slices)` along the sequences' first axis.

    Returns the last states and the stacked outputs, which are in the sequences' order even in
    reverse. `body` is traced once, and whatever in it is the same on each iteration runs once.
    """
    firsts, wholes = [as_tensor(x) for x in states], [as_tensor(x) for x in sequences]
    lengths = [x.shape[0] if x.ndim else 0 for x in wholes] + [length] * (length is not None)
    if not lengths or 0 in lengths or any(differ(each, lengths[0]) for each in lengths):
        raise ValueError(
            f"scan: expected sequences of one positive length, got {[x.shape for x in wholes]}."
        )
    inner = {LoopValue.like(x): x for x in firsts}
    slices = {LoopValue.like(x, is_slice=True): x for x in wholes}
    next_states, outputs = ([as_tensor(x) for x in part] for part in body([*inner], [*slices]))
    _check_states("scan", firsts, next_states)
    node = _loop(best_known(lengths), reverse, inner, slices, next_states, outputs)
    return [node.output(index) for index in range(len(inner))], [node.output(x) for x in outputs]


def while_loop(
    body: Callable[[list[Tensor]], Sequence[Any]], states: Sequence[Any], most: int | None
) -> list[Tensor]:
    """Run `states = body(states)` for as long as the first state, a truth value, holds."""
    firsts = [as_tensor(x) for x in states]
    inner = {LoopValue.like(x): x for x in firsts}
    goes_on, outer = next(iter(inner)), current_condition()
    with predicated(goes_on if outer is None else outer & goes_on):
        following = [as_tensor(x) for x in body([*inner])]
    _check_states("while_loop", firsts, following)
    kept = [where(goes_on, new, old) for new, old in zip(following, inner, strict=True)]
    node = _loop(most, False, inner, {}, kept, following)
    assert isinstance(node.op, Loop)
    node.op = replace(node.op, while_true=tuple(following))
    return [node.output(index) for index in range(len(inner))]


def _check_states(where: str, firsts: Sequence[Tensor], following: Sequence[Tensor]) -> None:
    if len(firsts) != len(following) or any(
        a.dtype != b.dtype or shapes_differ(a.shape, b.shape)
        for a, b in zip(firsts, following, strict=True)
    ):
        before, after = ([(x.shape, x.dtype) for x in part] for part in (firsts, following))
        raise ValueError(f"{where}: expected next states like the first, {before}, got {after}.")


def _loop(
    length: int | None,
    reverse: bool,
    states: Mapping[Tensor, Tensor],
    slices: Mapping[Tensor, Tensor],
    next_states: Sequence[Tensor],
    outputs: Sequence[Tensor],
) -> Node:
    roots, boundary = [*next_states, *outputs], {*states, *slices}
    nodes = nodes_in_order(roots, boundary)
    varying = dependents(boundary, nodes)
    # What is hoisted out of the loop also leaves the branches that only some iterations take.
    conditions = {node.condition for node in nodes if node.condition is not None}
    inner = {x for x in conditions if not boundary.isdisjoint(ancestors([x]))}
    for node in nodes:
        if node.condition in inner and varying.isdisjoint(node.inputs):
            node.condition = current_condition()
    used = [x for node in nodes if not varying.isdisjoint(node.inputs) for x in node.inputs]
    captured = tuple(
        x for x in dict.fromkeys(used + roots) if x not in varying and not isinstance(x.op, Fill)
    )
    loop = Loop(length, reverse, tuple(states), tuple(slices), captured, tuple(next_states))
    return Node(loop, (*states.values(), *slices.values(), *captured))


def _differentiate(
    loop: Loop, node: Node, gradients: Mapping[Any, Tensor]
) -> Callable[[int], Tensor | None]:
    """Build the loop that runs the other way, and return the gradient at each input by index."""
    floats = [i for i, state in enumerate(loop.states) if is_float(state.dtype)]
    carried = {i: LoopValue.like(loop.states[i]) for i in floats}
    stacks = [key for key in gradients if isinstance(key, Tensor)]
    slices = {LoopValue.like(key): cast(gradients[key], key.dtype) for key in stacks}
    seeds: list[tuple[Tensor, Tensor]] = [(loop.next_states[i], carried[i]) for i in floats]
    seeds += zip(stacks, slices, strict=True)
    at_boundary = autodiff.backpropagate(seeds, loop.boundary, frozenset(loop.boundary))

    next_carried = [_or_zeros(at_boundary[i], loop.states[i]) for i in floats]
    first_captured = len(loop.states) + len(loop.slices)
    at_slices = at_boundary[len(loop.states) : first_captured]
    terms = [[] if x is None else _terms(x) for x in at_boundary[first_captured:]]
    outputs = [x for x in at_slices if x is not None]
    outputs += [factor for each in terms for term in each for factor in _factors(term)]
    for kept in _kept_from_forward(loop, [*loop.next_states, *stacks], next_carried + outputs):
        slices[kept] = node.output(kept)
    firsts: dict[Tensor, Tensor] = {
        carried[i]: _or_zeros(gradients.get(i), loop.states[i]) for i in floats
    }
    backward = _loop(loop.length, not loop.reverse, firsts, slices, next_carried, outputs)

    def over_all_iterations(term: Tensor, dtype: str) -> Tensor:
        """A weight's gradient is one large GEMM after the loop, not a small one in each step."""
        stacked = [backward.output(factor) for factor in _factors(term)]
        if len(stacked) == 2:
            a, b = (reshape(x, (-1, x.shape[-1])) for x in stacked)
            return MatMul(dtype)(transpose(a), b)
        return reductions.wide_sum(reshape(stacked[0], (-1, *term.shape)), 0)

    def at_input(index: int) -> Tensor | None:
        if index < len(loop.states):
            return backward.output(floats.index(index))
        if at_boundary[index] is None:
            return None
        if index < first_captured:
            return backward.output(at_boundary[index])
        dtype = gradient_dtype(node.inputs[index])
        first, *others = (over_all_iterations(x, dtype) for x in terms[index - first_captured])
        return sum(others, first)

    return at_input


def _or_zeros(gradient: Tensor | None, like: Tensor) -> Tensor:
    return full(like.shape, 0, like.dtype) if gradient is None else cast(gradient, like.dtype)


def _terms(total: Tensor) -> list[Tensor]:
    if is_result_of(total, "add") and all(x.shape == total.shape for x in total.inputs):
        return [term for x in total.inputs for term in _terms(x)]
    if is_result_of(total, "select") and fill_value(total.inputs[2]) == 0:
        taken, term, _ = total.inputs
        if not taken.shape and len(_factors(term)) == 2:  # from a branch: it stays one product
            a, b = (where(taken, x, 0.0) for x in _factors(term))
            return [MatMul(term.dtype)(transpose(a), b)]
    if is_result_of(total, "round_to_bfloat16", "round_to_float16"):
        return _terms(total.inputs[0])
    return [total]


def _factors(term: Tensor) -> list[Tensor]:
    """What to stack to sum a term over the iterations: (a, b) of aᵀb, a sum's rows, or the term."""
    if isinstance(term.op, MatMul) and term.ndim == 2 and isinstance(term.inputs[0].op, Transpose):
        return [term.inputs[0].inputs[0], term.inputs[1]]
    summed = term.inputs[0] if isinstance(term.op, Reshape) else term
    if summed.op == reductions.Reduce("sum", 0, 1) and summed.shape == (1, *term.shape):
        return [summed.inputs[0]]
    return [term]


def _kept_from_forward(loop: Loop, forward: list[Tensor], backward: list[Tensor]) -> list[Tensor]:
    """The forward values that the backward loop reads. It recomputes the cheap ones from these."""
    nodes = nodes_in_order(forward, set(loop.boundary))
    varying = dependents((*loop.states, *loop.slices), nodes)
    in_memory = {*loop.states, *loop.slices, *loop.next_states}
    for node in nodes:
        if isinstance(node.op, ViewOp):
            in_memory.update(x for x in node.inputs if not isinstance(x.op, ViewOp))
        elif not isinstance(node.op, Elementwise):
            in_memory.update(node.outputs.values())
    in_memory &= varying
    return [x for x in ancestors(backward, in_memory | set(loop.captured)) if x in in_memory]
