"""Sums over the ranks of a job. A sum is started and finished apart, so work can go between."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.views import reshape, split_sizes
from crosstrain._graph.tensor import Node, Op, Spec, Tensor

_BUCKET_SIZE = 1 << 20  # elements: large enough to hide a network's latency


class Reducer(Protocol):
    """Sums a device array in place. Every rank makes the same calls in the same order."""

    def start(self, array: Any) -> None: ...

    def finish(self, array: Any) -> None: ...

    def sum_now(self, array: Any) -> None: ...


# Without equality these ops are never merged, which could happen on one rank and not on another.
@dataclass(frozen=True, eq=False)
class _Sum(Op):
    """Its result is its inputs' elements, in one float32 row. With `waits`, it is ready at once."""

    reducer: Reducer
    waits: bool

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return (sum(x.size for x in inputs),), "float32"

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return reshape(all_reduce(gradients[None], self.reducer), node.inputs[0].shape)

    def lower(self, node: Node, lowering: Lowering) -> None:
        row = lowering.gathered(node.inputs)
        if self.waits:
            lowering.host("all-reduce", self.reducer.sum_now, [], [row])
        else:
            lowering.host("start an all-reduce", self.reducer.start, [], [row])
        lowering.bind(node.output(), row)


@dataclass(frozen=True, eq=False)
class _Finish(Op):
    reducer: Reducer

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, "float32"

    def lower(self, node: Node, lowering: Lowering) -> None:
        row = lowering.view(node.inputs[0])
        lowering.host("finish an all-reduce", self.reducer.finish, [], [row])
        lowering.bind(node.output(), row)


def all_reduce(x: Tensor, reducer: Reducer) -> Tensor:
    return reshape(_Sum(reducer, waits=True)(x), x.shape)


def all_reduce_in_buckets(tensors: Sequence[Tensor], reducer: Reducer) -> list[Tensor]:
    """Each bucket starts once its tensors exist, so give them in the order that they are made."""
    buckets: list[list[Tensor]] = []
    for tensor in tensors:
        if not buckets or sum(x.size for x in buckets[-1]) >= _BUCKET_SIZE:
            buckets.append([])
        buckets[-1].append(tensor)
    started, earliest = [], 0.0
    for bucket in buckets:
        node = Node(_Sum(reducer, waits=False), bucket)
        # Nodes run in the order of their serials, so a fraction puts it just after its inputs.
        ready = max([earliest, *(x.node.serial for x in bucket if x.node)])
        node.serial = earliest = ready + 1 / (len(buckets) + 1)
        started.append(node.output())
    sums = []
    for bucket, row in zip(buckets, started, strict=True):
        parts = split_sizes(_Finish(reducer)(row), [x.size for x in bucket], 0)
        sums += [reshape(part, x.shape) for part, x in zip(parts, bucket, strict=True)]
    return sums
