"""Describes a graph by what it computes, so that a later trace can reuse an earlier one's plan."""

from collections.abc import Callable, Container, Hashable, Sequence

from crosstrain._graph.tensor import Node, Tensor, ancestors


def results_by_node(
    tensors: Sequence[Tensor], boundary: Container[Tensor]
) -> dict[Node, list[Tensor]]:
    """The nodes that made them, in order, each with those of its results that are among them."""
    found: dict[Node, list[Tensor]] = {}
    for tensor in tensors:
        if tensor.node and tensor not in boundary:
            found.setdefault(tensor.node, []).append(tensor)
    return dict(sorted(found.items(), key=lambda pair: pair[0].serial))


def structure(
    roots: Sequence[Tensor], boundary: Container[Tensor], describe: Callable[[Tensor], Hashable]
) -> Hashable:
    """`describe` is asked once for each leaf, in an order that equal graphs share."""
    tensors = ancestors(roots, boundary)
    numbers = {tensor: number for number, tensor in enumerate(tensors)}
    leaves = [(numbers[x], describe(x)) for x in tensors if not x.node or x in boundary]
    nodes = [
        (
            node.op.identity([x.key for x in results]),
            node.scope,
            *map(numbers.get, (*node.inputs, *results)),
        )
        for node, results in results_by_node(tensors, boundary).items()
    ]
    return *leaves, *nodes, *map(numbers.get, roots)
