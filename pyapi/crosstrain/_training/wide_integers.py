"""Integers beyond int32 enter a graph as float32, unless it needs their last digits."""

from collections.abc import Iterable, Mapping

from crosstrain._graph.ops.elementwise import Elementwise
from crosstrain._graph.ops.leaves import Read, ViewOp
from crosstrain._graph.ops.views import Concatenate
from crosstrain._graph.tensor import Tensor, nodes_in_order

_NEEDING_EVERY_DIGIT = ("float_to_int", "floor", "mod")


def refuse_exact_uses(rounded: Mapping[Tensor, str], roots: Iterable[Tensor]) -> None:
    """`rounded` maps each tensor that holds such integers to its name in the error."""
    sources = dict(rounded)
    for node in nodes_in_order(roots) if rounded else ():
        where = next((sources[x] for x in node.inputs if x in sources), None)
        if where is None or any(isinstance(x.op, Read) for x in node.inputs):
            continue
        if isinstance(node.op, Elementwise) and node.op.instruction in _NEEDING_EVERY_DIGIT:
            user = f"'{node.scope}' uses them" if node.scope else "they are used"
            raise ValueError(
                f"{where}: expected values that fit int32, since {user} as whole numbers, got "
                "larger ones. Number them from 0, or if they may be rounded, convert them with "
                "astype('float32')."
            )
        if isinstance(node.op, Elementwise | ViewOp | Concatenate):
            sources.update((x, where) for x in node.outputs.values() if x.dtype == "float32")
