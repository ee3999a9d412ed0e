"""Where a tensor's elements lie in memory. Every element is 32 bits wide."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.tensor import Shape

ELEMENT_BYTES = 4


@dataclass(eq=False, slots=True)
class Storage:
    """A run of elements. Without an owner it is temporary, and lies in the plan's arena."""

    size: int
    owner: Any = None  # a variable, an array of constants, outside samples or a fault word
    alias: View | None = None  # set when it turns out that it can lie inside another storage

    @property
    def root(self) -> Storage:
        return self.alias.storage.root if self.alias else self


@dataclass(frozen=True, slots=True)
class View:
    storage: Storage
    shape: Shape
    strides: Shape
    offset: int = 0
    advance: int = 0  # added to the offset on each turn of a loop

    @staticmethod
    def dense(shape: Shape, owner: Any = None) -> View:
        """A view of a new storage."""
        return View(Storage(math.prod(shape), owner), shape, dense_strides(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        expected = 1
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if extent > 1 and stride != expected:
                return False
            expected *= extent
        return True

    @property
    def fills_temporary(self) -> bool:
        """Whether this is the whole of a temporary storage, in order."""
        storage = self.storage
        is_temporary = storage.owner is None and storage.alias is None
        return is_temporary and self.size == storage.size and self.is_dense

    def restrided(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> View:
        return View(self.storage, tuple(shape), tuple(strides), self.offset + shift, self.advance)

    def transposed(self, axes: Sequence[int]) -> View:
        return self.restrided([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        kept = [s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)]
        return self.restrided(shape, [0] * (len(shape) - len(kept)) + kept)

    def sliced(self, ranges: Sequence[range]) -> View:
        pairs = list(zip(ranges, self.strides, strict=True))
        shift = sum(part.start * stride for part, stride in pairs)
        return self.restrided([len(part) for part in ranges], [p.step * s for p, s in pairs], shift)

    def narrowed(self, axis: int, start: int, length: int) -> View:
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return self.restrided(shape, self.strides, start * self.strides[axis])

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in another shape, or None where that needs a copy."""
        extents, (run_strides,) = collapse(self.shape, [self.strides])
        runs = list(zip(extents, run_strides, strict=True))
        strides = []
        left, stride = runs.pop()
        for extent in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return self.restrided(shape, strides[::-1])


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def collapse(shape: Shape, strides: Sequence[Shape]) -> tuple[list[int], list[list[int]]]:
    """Merge the neighbouring axes that all the arrays walk as one. At least one axis is left."""
    extents: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, extent in enumerate(shape):
        if extent == 1:
            continue
        pairs = list(zip(merged, strides, strict=True))
        if extents and all(new[-1] == old[axis] * extent for new, old in pairs):
            extents[-1] *= extent
            for new, old in pairs:
                new[-1] = old[axis]
        else:
            extents.append(extent)
            for new, old in pairs:
                new.append(old[axis])
    return (extents, merged) if extents else ([1], [[1] for _ in strides])
