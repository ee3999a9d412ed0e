"""Copies a graph, without aliases and with each distinct computation once."""

from collections.abc import Container, Sequence
from typing import Any

from crosstrain._graph.ops.views import Alias, Reshape
from crosstrain._graph.tensor import Node, Tensor, ancestors


def simplify(roots: Sequence[Tensor], boundary: Container[Tensor] = ()) -> dict[Tensor, Tensor]:
    """The copy of each tensor that the roots need. A copied node has only the results in use."""
    copies: dict[Tensor, Tensor] = {}
    results: dict[Node, list[Tensor]] = {}
    for tensor in ancestors(roots, boundary):
        if tensor.node is None or tensor in boundary:
            copies[tensor] = tensor
        else:
            results.setdefault(tensor.node, []).append(tensor)

    distinct: dict[Any, Node] = {}
    for node in sorted(results, key=lambda node: node.serial):
        op, inputs = node.op, [copies[x] for x in node.inputs]
        if isinstance(op, Reshape) and inputs[0] not in boundary:
            inputs = list(inputs[0].inputs) if isinstance(inputs[0].op, Reshape) else inputs
        if isinstance(op, Alias) or (isinstance(op, Reshape) and op.shape == inputs[0].shape):
            copies[node.output()] = inputs[0]
            continue
        identity = (op, *map(id, inputs))
        if identity not in distinct:
            distinct[identity] = Node(op, inputs)
            distinct[identity].scope = node.scope
        for tensor in results[node]:
            copies[tensor] = distinct[identity].output(tensor.key)
    return copies
