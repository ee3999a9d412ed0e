"""A loop along the first axis of some sequences, as in a recurrent network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from crosstrain._graph import autodiff
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops import reductions
from crosstrain._graph.ops.elementwise import Elementwise, is_result_of, where
from crosstrain._graph.ops.leaves import Fill, as_tensor, fill_value, full
from crosstrain._graph.ops.products import MatMul
from crosstrain._graph.ops.views import Reshape, Transpose, ViewOp, reshape, transpose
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
)
from crosstrain._graph.view import View


class LoopValue(Placeholder):
    """What a loop's body is given. It has no value outside the loop."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Loop(Op):
    """Its body is the graph from (states, slices, captured) to `next_states` and other results.

    Its inputs are the first states, the sequences, and the values of the captured tensors. The
    result with an int key is that state at the end. The result whose key is a tensor of the body
    is that tensor on every turn, stacked.
    """

    length: int
    reverse: bool
    states: tuple[Tensor, ...]
    slices: tuple[Tensor, ...]
    captured: tuple[Tensor, ...]
    next_states: tuple[Tensor, ...]

    @property
    def boundary(self) -> tuple[Tensor, ...]:
        return *self.states, *self.slices, *self.captured

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        if isinstance(key, int):
            return self.states[key].shape, self.states[key].dtype
        return (self.length, *key.shape), key.dtype

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        found = _differentiate(self, node, gradients)
        return [found(index) for index in indices]

    def lower(self, node: Node, lowering: Lowering) -> None:
        count = len(self.states)
        given: dict[Tensor, View] = {}
        stacked: dict[Tensor, View] = {}
        results = []
        # A state's history has one more entry than there are turns: each reads one, and writes
        # its neighbour.
        first, last = (self.length, 0) if self.reverse else (0, self.length)
        wanted = lowering.wanted(node)
        for index, (state, next_state) in enumerate(
            zip(self.states, self.next_states, strict=True)
        ):
            history = View.dense((self.length + 1, *state.shape))
            lowering.store(node.inputs[index], _entry(history, first))
            stacked[state] = history.narrowed(0, int(self.reverse), self.length)
            after = history.narrowed(0, int(not self.reverse), self.length)
            given[state] = self._each_turn(stacked[state])
            stacked.setdefault(next_state, after)
            results.append((next_state, self._each_turn(after)))
            if index in wanted:
                lowering.bind(wanted[index], _entry(history, last))
        for inner, outer in zip(self.boundary[count:], node.inputs[count:], strict=True):
            # Weights are transposed once here, instead of in each turn's product.
            is_transposed = isinstance(outer.op, Transpose) and inner in set(self.captured)
            given[inner] = lowering.dense(outer) if is_transposed else lowering.view(outer)
        for inner in self.slices:
            stacked[inner], given[inner] = given[inner], self._each_turn(given[inner])
        for key, result in wanted.items():
            if isinstance(key, Tensor):
                if key not in stacked:
                    stacked[key] = View.dense(result.shape)
                    results.append((key, self._each_turn(stacked[key])))
                lowering.bind(result, stacked[key])
        lowering.repeat(self.length, given, results)

    def _each_turn(self, sequence: View) -> View:
        first = _entry(sequence, self.length - 1 if self.reverse else 0)
        return replace(first, advance=sequence.strides[0] * (-1 if self.reverse else 1))


def _entry(sequence: View, index: int) -> View:
    return sequence.restrided(sequence.shape[1:], sequence.strides[1:], index * sequence.strides[0])


Body = Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Any], Sequence[Any]]]


def scan(
    body: Body, states: Sequence[Any], sequences: Sequence[Any], reverse: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Run `next_states, outputs = body(states, slices)` along the sequences' first axis.

    Returns the last states and the stacked outputs, which are in the sequences' order even in
    reverse. `body` is traced once, and whatever in it is the same on each turn runs once.
    """
    firsts, wholes = [as_tensor(x) for x in states], [as_tensor(x) for x in sequences]
    lengths = {x.shape[:1] for x in wholes}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise ValueError(
            f"scan: expected sequences of one positive length, got {[x.shape for x in wholes]}."
        )
    inner: list[Tensor] = [LoopValue(x.shape, x.dtype, "a loop's state") for x in firsts]
    slices: list[Tensor] = [LoopValue(x.shape[1:], x.dtype, "a loop's slice") for x in wholes]
    next_states, outputs = ([as_tensor(x) for x in part] for part in body(inner[:], slices[:]))
    before, after = ([(x.shape, x.dtype) for x in part] for part in (inner, next_states))
    if before != after:
        raise ValueError(f"scan: expected next states like the first, {before}, got {after}.")
    node = _loop(
        lengths.pop()[0],
        reverse,
        dict(zip(inner, firsts, strict=True)),
        dict(zip(slices, wholes, strict=True)),
        next_states,
        outputs,
    )
    return [node.output(index) for index in range(len(inner))], [node.output(x) for x in outputs]


def _loop(
    length: int,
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
    floats = [i for i, state in enumerate(loop.states) if state.dtype == "float32"]
    carried = {i: Placeholder(loop.states[i].shape) for i in floats}
    stacks = [key for key in gradients if isinstance(key, Tensor)]
    slices: dict[Tensor, Tensor] = {Placeholder(key.shape): gradients[key] for key in stacks}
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

    def over_all_turns(term: Tensor) -> Tensor:
        """A weight's gradient is one large product after the loop, not a small one on each turn."""
        stacked = [backward.output(factor) for factor in _factors(term)]
        if len(stacked) == 2:
            a, b = (reshape(x, (-1, x.shape[-1])) for x in stacked)
            return MatMul()(transpose(a), b)
        return reductions.sum(reshape(stacked[0], (-1, *term.shape)), 0)

    def at_input(index: int) -> Tensor | None:
        if index < len(loop.states):
            return backward.output(floats.index(index))
        if at_boundary[index] is None:
            return None
        if index < first_captured:
            return backward.output(at_boundary[index])
        first, *others = map(over_all_turns, terms[index - first_captured])
        return sum(others, first)

    return at_input


def _or_zeros(gradient: Tensor | None, like: Tensor) -> Tensor:
    return full(like.shape, 0.0) if gradient is None else gradient


def _terms(total: Tensor) -> list[Tensor]:
    if is_result_of(total, "add") and all(x.shape == total.shape for x in total.inputs):
        return [term for x in total.inputs for term in _terms(x)]
    if is_result_of(total, "select") and fill_value(total.inputs[2]) == 0:
        taken, term, _ = total.inputs
        if not taken.shape and len(_factors(term)) == 2:  # from a branch: it stays one product
            a, b = (where(taken, x, 0.0) for x in _factors(term))
            return [MatMul()(transpose(a), b)]
    return [total]


def _factors(term: Tensor) -> list[Tensor]:
    """What to stack to sum a term over the turns: (a, b) of aᵀb, a sum's rows, or the term."""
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
