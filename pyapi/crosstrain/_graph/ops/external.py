"""An op that users compute themselves, in Python or with their own kernels."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.leaves import full
from crosstrain._graph.tensor import Node, Op, Spec, Tensor
from crosstrain._graph.view import View

# From the gradients at the results, the results and the inputs, the gradient at each input.
Rule = Callable[[list[Tensor]], Sequence[Tensor | None]]


@dataclass(frozen=True, eq=False)
class External(Op):
    """`function` is given the inputs' memory, then the results'. Results are keyed by position."""

    name: str
    specs: tuple[Spec, ...]
    function: Callable[..., None]
    rule: Rule | None
    definition: Hashable = None  # equal for ops that do the same, where that can be told

    def identity(self, keys: Sequence[Any]) -> Hashable:
        return self.definition or self, self.specs, *keys

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.specs[key]

    def results(self, node: Node) -> list[Tensor]:
        return [node.output(key) for key in range(len(self.specs))]

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        if self.rule is None:
            raise NotImplementedError(
                f"{node.scope or 'gradients'}: the custom op '{self.name}' has no backward "
                "function. Give it one, or put ops.stop_gradient around its result."
            )
        given = [
            gradients[key] if key in gradients else full(shape, 0)
            for key, (shape, _) in enumerate(self.specs)
        ]
        found = self.rule([*given, *self.results(node), *node.inputs])
        return [found[index] for index in indices]

    def lower(self, node: Node, lowering: Lowering) -> None:
        reads, wanted = [lowering.dense(x) for x in node.inputs], lowering.wanted(node)
        writes = [
            lowering.output(wanted[key]) if key in wanted else View.dense(*spec)
            for key, spec in enumerate(self.specs)
        ]
        lowering.host(self.name, self.function, reads, writes)
