"""Where a tensor's elements lie in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.dtypes import size_of
from crosstrain._graph.tensor import Shape


@dataclass(eq=False, slots=True)
class Storage:
    """A run of bytes. Without an owner it is temporary, and lies in the plan's arena."""

    nbytes: int
    owner: Any = None  # a variable, an array of constants, outside samples or a fault word
    alias: View | None = None  # set when it turns out that it can lie inside another storage
    is_aligned: bool = False  # whether a kernel relies on its starting on 16 bytes

    @property
    def root(self) -> Storage:
        return self.alias.storage.root if self.alias else self


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one is slow to make
class View:
    storage: Storage
    dtype: str
    shape: Shape
    strides: Shape  # in elements, like the offset
    offset: int = 0
    advance: int = 0  # added to the offset on each iteration of a loop

    @staticmethod
    def dense(shape: Shape, dtype: str, owner: Any = None) -> View:
        """A view of a new storage."""
        return View(
            Storage(math.prod(shape) * size_of(dtype), owner), dtype, shape, dense_strides(shape)
        )

    @staticmethod
    def pitched(shape: Shape, dtype: str, pitch: int) -> View:
        """A view of a new storage, whose rows lie `pitch` apart."""
        return View.dense((*shape[:-1], pitch), dtype).narrowed(len(shape) - 1, 0, shape[-1])

    @staticmethod
    def whole(storage: Storage) -> View:
        return View(storage, "uint8", (storage.nbytes,), (1,))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * size_of(self.dtype)

    @property
    def start(self) -> tuple[int, int]:
        """Its first element's byte in the root storage, and how far each iteration moves that."""
        size, alias = size_of(self.dtype), self.storage.alias
        first, advance = alias.start if alias else (0, 0)
        return first + self.offset * size, advance + self.advance * size

    @property
    def reach(self) -> tuple[int, int]:
        """How many elements of memory lie before its first, and how many it reaches over."""
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return -sum(min(span, 0) for span in spans), sum(map(abs, spans)) + 1

    @property
    def is_dense(self) -> bool:
        expected = 1
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if extent > 1 and stride != expected:
                return False
            expected *= extent
        return True

    @property
    def has_aligned_rows(self) -> bool:
        """Whether each row is contiguous, and starts on a multiple of 8 elements."""
        steps = [stride for n, stride in zip(self.shape[:-1], self.strides, strict=False) if n > 1]
        starts = (each // size_of(self.dtype) for each in self.start)
        return self.strides[-1] == 1 and not any(x % 8 for x in (*steps, *starts))

    @property
    def fills_temporary(self) -> bool:
        """Whether this is the whole of a temporary storage, in order."""
        storage = self.storage
        is_temporary = storage.owner is None and storage.alias is None
        return is_temporary and self.nbytes == storage.nbytes and self.is_dense

    def in_root(self) -> View:
        """The same memory, as a view of the root storage."""
        if self.storage.alias is None:
            return self
        first, advance = (each // size_of(self.dtype) for each in self.start)
        return View(self.storage.root, self.dtype, self.shape, self.strides, first, advance)

    def is_same_memory(self, other: View) -> bool:
        """Whether both are dense, and hold the same elements."""
        a, b = ((x.storage.root, x.dtype, x.start, x.size) for x in (self, other))
        return a == b and self.is_dense and other.is_dense

    def overlaps(self, other: View) -> bool:
        """Whether they may share a byte, on any one iteration of a loop."""
        if self.storage.root is not other.storage.root:
            return False
        if self is other or self._is_all_of_root() or other._is_all_of_root():
            return True
        if self.start[1] != other.start[1]:
            return True
        (first, end), (other_first, other_end) = self._bytes(), other._bytes()
        return first < other_end and other_first < end

    def _is_all_of_root(self) -> bool:
        storage = self.storage
        return storage.alias is None and not self.offset and self.nbytes >= storage.nbytes

    def _bytes(self) -> tuple[int, int]:
        (before, span), size = self.reach, size_of(self.dtype)
        first = self.start[0] - before * size
        return first, first + span * size

    def restrided(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> View:
        offset = self.offset + shift
        return View(self.storage, self.dtype, tuple(shape), tuple(strides), offset, self.advance)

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
