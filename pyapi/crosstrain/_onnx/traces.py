"""The graph has static shapes, so a function is traced at several batch sizes to free one axis.

The traces are the same graph but for the numbers that follow the batch. Two sizes fix such a
number as `per_sample · batch + constant`, and the third shows that it really is one.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from crosstrain._graph.ops.loops import Loop
from crosstrain._graph.tensor import Tensor

# Primes that are unlikely to be the extent of another axis.
BATCH_SIZES = 251, 263, 269


class Extent(NamedTuple):
    per_sample: int
    constant: int


class Inexpressible(Exception):
    """Its text says what ONNX cannot do. Whoever catches it knows the layer."""


def refusal(tensor: Tensor, what: object) -> ValueError:
    scope = tensor.node.scope if tensor.node else ""
    return ValueError(f"export: {f'layer {scope!r}' if scope else 'the model'} uses {what}.")


class Traces:
    """Knows the counterparts of each tensor of the first trace."""

    def __init__(self, roots: Iterable[tuple[Tensor, ...]]) -> None:
        self._versions: dict[Tensor, tuple[Tensor, ...]] = {}
        stack = list(roots)
        while stack:
            versions = stack.pop()
            first = versions[0]
            if first in self._versions:
                continue
            self._versions[first] = versions
            if len({(type(x.op), x.ndim, len(_parts(x))) for x in versions}) > 1:
                raise refusal(first, "other ops at each batch size. Give its Input a batch_size")
            stack += zip(*map(_parts, versions), strict=True)

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._versions

    def each(self, tensor: Tensor, read: Callable[[Any], Any]) -> list[Any]:
        return [read(version) for version in self._versions[tensor]]

    def fixed(self, tensor: Tensor, read: Callable[[Any], Any]) -> Any:
        first, *others = self.each(tensor, read)
        if any(other != first for other in others):
            raise varying()
        return first

    def extents(self, tensor: Tensor, read: Callable[[Any], Sequence[int]]) -> list[Extent]:
        return [_extent(values) for values in zip(*self.each(tensor, read), strict=True)]

    def shape(self, tensor: Tensor) -> list[Extent]:
        return self.extents(tensor, lambda version: version.shape)


def varying() -> Inexpressible:
    return Inexpressible(
        "a number that Python computes from the batch size. Compute it with ops, or give the "
        "Input a batch_size"
    )


def _extent(values: Sequence[int]) -> Extent:
    if len(set(values)) == 1:
        return Extent(0, values[0])
    slope = (values[1] - values[0]) // (BATCH_SIZES[1] - BATCH_SIZES[0])
    constant = values[0] - slope * BATCH_SIZES[0]
    if list(values) != [slope * size + constant for size in BATCH_SIZES]:
        raise varying()
    return Extent(slope, constant)


def _parts(tensor: Tensor) -> tuple[Tensor, ...]:
    if not isinstance(tensor.op, Loop):
        return tensor.inputs
    stacked = [tensor.key] if isinstance(tensor.key, Tensor) else []
    return (*tensor.inputs, *tensor.op.boundary, *tensor.op.next_states, *stacked)
