"""Rematerialisation: the backward pass computes a function's inner values again."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.ops.autodiff import backpropagate
from crosstrain._graph.ops.elementwise import Autocast
from crosstrain._graph.ops.leaves import Alias, Read
from crosstrain._graph.ops.views import Barrier
from crosstrain._graph.tensor import Node, Op, Spec, Tensor, ancestors, nodes_in_order


@dataclass(frozen=True, eq=False)
class Recomputed(Op):
    """Of a function's results, then all that it reads. Result i is input i."""

    results: tuple[Tensor, ...]
    sources: tuple[Tensor, ...]

    @property
    def may_expand(self) -> bool:
        return True

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[key].shape, inputs[key].dtype

    def expansion(self, node: Node, keys: Sequence[Any], supports: Any) -> list[Tensor]:
        return [node.inputs[key] for key in keys]

    def identity(self, keys: Sequence[Any]) -> Hashable:
        return Recomputed, *keys

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        sources = [Barrier()(x) for x in node.inputs[len(self.results) :]]
        copies = dict(zip(self.sources, sources, strict=True))
        for old in nodes_in_order(self.results, set(self.sources)):
            new = Node(old.op, [copies[x] for x in old.inputs])
            new.scope, new.condition = old.scope, old.condition
            copies.update({x: new.output(key) for key, x in old.outputs.items()})
        seeds = [(copies[self.results[key]], gradient) for key, gradient in gradients.items()]
        found = [None] * len(self.results) + backpropagate(seeds, sources, frozenset(sources))
        return [found[index] for index in indices]


class _Outside:
    """What a function reads: the tensors from before it began, and variables."""

    def __init__(self) -> None:
        self._start = Node(Alias(), ()).serial

    def __contains__(self, x: Any) -> bool:
        if not x.node or x.node.serial < self._start or isinstance(x.op, Read):
            return True
        return isinstance(x.op, Autocast) and x.inputs[0] in self


def recomputing() -> Callable[[Sequence[Tensor]], list[Tensor]]:
    """Call it before a function, and pass the function's results through what it returns."""
    outside = _Outside()

    def finish(results: Sequence[Tensor]) -> list[Tensor]:
        sources = tuple(x for x in ancestors(results, outside) if x in outside)
        node = Node(Recomputed(tuple(results), sources), (*map(Alias(), results), *sources))
        return [node.output(index) for index in range(len(results))]

    return finish
