"""Copies a graph, without aliases and with each distinct computation once."""

from collections.abc import Container, Sequence
from typing import Any

from crosstrain._graph.ops.views import Alias, Reshape, Transpose
from crosstrain._graph.tensor import Node, Op, Tensor, ancestors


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
        first = inputs[0].op if inputs and inputs[0] not in boundary else None
        if isinstance(op, Transpose) and isinstance(first, Transpose):
            op, inputs = Transpose(tuple(first.axes[a] for a in op.axes)), [*inputs[0].inputs]
        if _changes_nothing(op, inputs):
            copies[node.output()] = inputs[0]
            continue
        identity = (op, *map(id, inputs))
        if identity not in distinct:
            distinct[identity] = Node(op, inputs)
            distinct[identity].scope = node.scope
        for tensor in results[node]:
            copies[tensor] = distinct[identity].output(tensor.key)
    return copies


def _changes_nothing(op: Op, inputs: Sequence[Tensor]) -> bool:
    if isinstance(op, Reshape):
        return op.shape == inputs[0].shape
    if isinstance(op, Transpose):
        return op.axes == tuple(range(len(op.axes)))
    return isinstance(op, Alias)
