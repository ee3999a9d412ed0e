"""Checks on values that only the device sees."""

from dataclasses import dataclass

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops import reductions
from crosstrain._graph.ops.elementwise import as_float, cast
from crosstrain._graph.ops.indexing import Gather
from crosstrain._graph.ops.leaves import full
from crosstrain._graph.tensor import Node, Tensor, scope


@dataclass(frozen=True)
class _Assert(Gather):
    """A read of a table of one element, at index 1 if the check failed, which sets a fault word."""

    message: str

    def lower(self, node: Node, lowering: Lowering) -> None:
        table, indices = map(lowering.dense, node.inputs)
        rows, fault = lowering.output(node.output()), lowering.fault(self.message)
        sizes = dict.fromkeys(("outer", "extent", "count", "inner"), 1)
        lowering.emit("gather", None, table=table, rows=rows, indices=indices, fault=fault, **sizes)


def refusing(x: Tensor, is_bad: Tensor, where: str, message: str) -> Tensor:
    """The numbers x. A plan that computes them raises the error if any of `is_bad` is true."""
    if not is_bad.size:
        return x
    index = cast(reductions.max(as_float(is_bad)), "int32")
    with scope(where):
        zero = _Assert(0, message)(full((1,), 0, x.dtype), index)
    return x + zero
