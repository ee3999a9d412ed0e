"""Reading a batch from samples that lie outside the plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.leaves import as_tensor
from crosstrain._graph.tensor import Node, Op, Spec, Tensor

ARRAYS_PER_CALL = 4  # the kernel's kMaxBatchArrays, which the graph has no native code to ask for


class Samples(Tensor):
    """Any number of rows of one shape. Their address is given when the plan runs."""

    __slots__ = ()


@dataclass(frozen=True)
class LoadBatch(Op):
    """Of (cursor, order, *samples). Result i has rows order[cursor], ... of samples i."""

    rows: int
    dtypes: tuple[str, ...]

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return (self.rows, *inputs[2 + key].shape), self.dtypes[key]

    def lower(self, node: Node, lowering: Lowering) -> None:
        cursor, order, *samples = map(lowering.view, node.inputs)
        arrays = [
            dict(samples=samples[key], batch=lowering.output(batch), width=samples[key].size)
            for key, batch in lowering.wanted(node).items()
        ]
        lowering.emit(
            "load_batch",
            order=order,
            cursor=cursor,
            rows=self.rows,
            count=len(arrays),
            arrays=arrays,
        )


def load_batch(
    rows: int, cursor: Tensor, order: Samples, samples: Sequence[Samples], dtypes: Sequence[str]
) -> list[Tensor]:
    """Each batch has its dtype, which may be wider than that of its samples."""
    batch = []
    for start in range(0, len(samples), ARRAYS_PER_CALL):
        group = slice(start, start + ARRAYS_PER_CALL)
        op = LoadBatch(rows, tuple(dtypes[group]))
        node = Node(op, (as_tensor(cursor), order, *samples[group]))
        batch += [node.output(key) for key in range(len(op.dtypes))]
    return batch
