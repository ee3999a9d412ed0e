"""A value whose gradient is given by hand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.ops.leaves import Alias, as_tensor
from crosstrain._graph.tensor import Node, Tensor

Rule = Callable[[Tensor], Sequence[Tensor | None]]


@dataclass(frozen=True, eq=False)
class CustomGradient(Alias):
    """Of (value, *sources). Like any alias, it costs nothing."""

    rule: Rule

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        found = [None, *self.rule(gradients[None])]
        return [found[index] for index in indices]


def custom_gradient(value: Tensor, sources: Sequence[Tensor], rule: Rule) -> Tensor:
    """`value`, whose gradient g goes to `sources` as `rule(g)`, and nowhere else."""
    return CustomGradient(rule)(*map(as_tensor, (value, *sources)))
