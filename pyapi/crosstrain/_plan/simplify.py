"""Copies a graph: without aliases, with each computation once, and in ops that the backend has."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crosstrain._graph.ops.leaves import Alias
from crosstrain._graph.ops.views import Reshape, Transpose
from crosstrain._graph.structure import results_by_node
from crosstrain._graph.tensor import Node, Op, Tensor, ancestors, predicated, scope
from crosstrain._graph.trace import trace


def simplify(
    roots: Sequence[Tensor], replacements: Mapping[Tensor, Tensor], supports: Callable[[str], bool]
) -> dict[Tensor, Tensor]:
    """The copy of each tensor that the roots need. A copied node has only the results in use."""
    copies = dict(replacements)
    distinct: dict[Any, Node] = {}

    def copy(wanted: Sequence[Tensor]) -> None:
        tensors = ancestors(wanted, copies)
        copies.update({x: x for x in tensors if x.node is None and x not in copies})
        for node, results in results_by_node(tensors, copies).items():
            found = _copied(node, [x.key for x in results])
            copies.update(zip(results, found, strict=True))

    def _copied(node: Node, keys: list[Any]) -> list[Tensor]:
        op, inputs = _merged(node.op, [copies[x] for x in node.inputs])
        if _changes_nothing(op, inputs):
            return inputs[:1]
        identity = (op, *map(id, inputs))
        if identity not in distinct:
            distinct[identity] = Node(op, inputs)
            distinct[identity].scope = node.scope
        new = distinct[identity]
        if op.may_expand:
            with scope(node.scope):
                expansion = op.expansion(new, keys, supports)
            if expansion is not None:
                copies.update({x: x for x in inputs})
                copy(expansion)
                return [copies[x] for x in expansion]
        return [new.output(key) for key in keys]

    with trace(), predicated(None):  # so that an expansion reads no value
        copy(roots)
    return copies


def _merged(op: Op, inputs: list[Tensor]) -> tuple[Op, list[Tensor]]:
    first = inputs[0].op if inputs else None
    if isinstance(op, Reshape) and isinstance(first, Reshape):
        return op, [*inputs[0].inputs]
    if isinstance(op, Transpose) and isinstance(first, Transpose):
        return Transpose(tuple(first.axes[a] for a in op.axes)), [*inputs[0].inputs]
    return op, inputs


def _changes_nothing(op: Op, inputs: Sequence[Tensor]) -> bool:
    if isinstance(op, Reshape):
        return op.shape == inputs[0].shape
    if isinstance(op, Transpose):
        return op.axes == tuple(range(len(op.axes)))
    return isinstance(op, Alias)
