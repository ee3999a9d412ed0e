"""Reading a batch from samples that lie outside the plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.tensor import Node, Op, Shape, Spec, Tensor

ARRAYS_PER_CALL = 4  # the kernel's kMaxBatchArrays, which the graph has no native code to ask for


class Samples(Tensor):
    """Any number of rows of one shape. Their address is given when the plan runs."""

    __slots__ = ("stored_dtype",)

    def __init__(self, row_shape: Shape, dtype: str, stored_dtype: str) -> None:
        super().__init__(row_shape, dtype)
        self.stored_dtype = stored_dtype  # float32, int32, or uint8 for loading as float32


@dataclass(frozen=True)
class LoadBatch(Op):
    """Of (cursor, order, *samples). Result i has rows order[cursor], ... of samples i."""

    rows: int

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return (self.rows, *inputs[2 + key].shape), inputs[2 + key].dtype

    def lower(self, node: Node, lowering: Lowering) -> None:
        cursor, order, *samples = map(lowering.view, node.inputs)
        arrays = [
            dict(
                samples=samples[key],
                batch=lowering.output(batch),
                width=samples[key].size,
                dtype=samples[key].storage.owner.stored_dtype,
            )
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
    rows: int, cursor: Tensor, order: Samples, samples: Sequence[Samples]
) -> list[Tensor]:
    batch = []
    for start in range(0, len(samples), ARRAYS_PER_CALL):
        group = samples[start : start + ARRAYS_PER_CALL]
        node = Node(LoadBatch(rows), (cursor, order, *group))
        batch += [node.output(key) for key in range(len(group))]
    return batch
