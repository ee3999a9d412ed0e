"""Reverse-mode differentiation: gradients are more graph."""

from collections.abc import Mapping, Sequence

from crosstrain._graph.ops.elementwise import add, if_taken
from crosstrain._graph.ops.leaves import full
from crosstrain._graph.tensor import (
    Node,
    Tensor,
    current_condition,
    dependents,
    nodes_in_order,
    predicated,
    scope,
)


def gradients(loss: Tensor, sources: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradient of the sum of `loss` at each source, or None where it has no effect."""
    return backpropagate([(loss, full(loss.shape, 1.0))], sources)


def backpropagate(
    seeds: Sequence[tuple[Tensor, Tensor]],
    sources: Sequence[Tensor],
    boundary: frozenset[Tensor] = frozenset(),
) -> list[Tensor | None]:
    """Carry each (tensor, its gradient) back to the sources, but not beyond the boundary."""
    nodes = nodes_in_order((tensor for tensor, _ in seeds), boundary)
    active = dependents(sources, nodes)
    found: dict[Tensor, Tensor] = {}
    outside = current_condition()

    def accumulate(tensor: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None:
            assert gradient.shape == tensor.shape, (tensor.op, gradient.shape, tensor.shape)
            found[tensor] = add(found[tensor], gradient) if tensor in found else gradient

    for tensor, gradient in seeds:
        accumulate(tensor, gradient)
    for node in reversed(nodes):
        known: Mapping[object, Tensor] = {
            key: found[t] for key, t in node.outputs.items() if t in found and t not in boundary
        }
        indices = [i for i, t in enumerate(node.inputs) if t in active and t.dtype == "float32"]
        if known and indices:
            with scope(node.scope):
                with predicated(outside if node.condition is None else node.condition):
                    results = node.op.gradients(node, indices, known)
                    if current_condition() is not outside:
                        results = _leaving_branch(node, indices, results, boundary)
                for index, result in zip(indices, results, strict=True):
                    accumulate(node.inputs[index], result)
    return [found.get(source) for source in sources]


def _leaving_branch(
    node: Node,
    indices: Sequence[int],
    results: Sequence[Tensor | None],
    boundary: frozenset[Tensor],
) -> list[Tensor | None]:
    """What an untaken branch computes may be NaN, so the gradients that leave it are zeroed."""

    def is_inside(x: Tensor) -> bool:
        return x not in boundary and x.node is not None and x.node.condition is node.condition

    return [
        result if result is None or is_inside(node.inputs[index]) else if_taken(result)
        for index, result in zip(indices, results, strict=True)
    ]
