"""Feeds arrays to a runner: whole if they fit the device, and otherwise in chunks."""

import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain import _system
from crosstrain._runtime.strided import StridedArray
from crosstrain._training.blocks import Block, Field
from crosstrain._training.prefetch import prefetched
from crosstrain._training.runner import Runner

_CHUNK_BYTES = 1 << 23
_LARGEST_CONVERSION = 1 << 30  # a larger array is converted chunk by chunk, on each pass
# Shuffling on the host is slower than a GPU trains a small model, so this much is uploaded whole.
_LARGEST_FOR_ONE_PASS = 1 << 30
_WINDOW_BYTES = 1 << 23  # of a mapped file, resident at one time


class ArrayFeed:
    """Arrays of equal length. Making one plans the step and checks the data, but runs nothing.

    If any lies on the device already, all are used whole.
    """

    def __init__(
        self,
        runner: Runner,
        arrays: Sequence[NDArray[Any]],
        dtypes: Sequence[str | None],
        batch_size: int,
        reused: bool,
    ) -> None:
        self.rows = len(arrays[0])
        if self.rows >= 2**31:
            raise ValueError(
                f"Expected fewer than 2^31 samples, got {self.rows}. Give them as a PyDataset."
            )
        self.batch_size = min(batch_size, self.rows)
        self.fields = tuple(map(Field.of, arrays, dtypes))
        self._arrays = tuple(arrays)
        compiled = runner.compiled(self.fields, self.batch_size)
        compiled.check_indices(arrays)

        device = runner.workspace.device
        row_bytes = sum(field.row_bytes for field in self.fields) + 4  # and its place in the order
        room = 2**62
        if not device.uses_host_memory:
            with device.lock:
                compiled.plan.reserve()
                # The other half is for the kernels' scratch memory, and for other plans.
                room = device.native.free_memory() // 2
        batches = min(_CHUNK_BYTES, room // 2) // (row_bytes * self.batch_size)
        self._chunk_rows = max(batches, 1) * self.batch_size
        if any(isinstance(array, StridedArray) for array in arrays):
            self._is_whole, self._arrays = True, self._stored(arrays)
            return
        to_convert = sum(
            field.row_bytes * self.rows
            for field, array in zip(self.fields, arrays, strict=True)
            if array.dtype != field.stored_dtype or not array.flags.c_contiguous
        )
        self._is_whole = self.rows <= self._chunk_rows or (
            (reused or device.uses_host_memory or row_bytes * self.rows <= _LARGEST_FOR_ONE_PASS)
            and row_bytes * self.rows <= room
            and to_convert <= (_LARGEST_CONVERSION if reused else _CHUNK_BYTES)
            and not any(_mapping_of(array) for array in arrays)
        )
        if self._is_whole:
            self._arrays = self._stored(self._arrays)

    @property
    def steps(self) -> int:
        return -(-self.rows // self.batch_size)

    def blocks(self, order: NDArray[np.int32] | None = None) -> Iterator[Block]:
        """The samples in `order`, which may leave some out; by default all, as they lie."""
        if self._is_whole:
            block = Block(
                self.fields, self._arrays, self.batch_size, order, lasting=True, checked=True
            )
            return iter([block])
        return prefetched(self._chunks(order), depth=1)

    def _chunks(self, order: NDArray[np.int32] | None) -> Iterator[Block]:
        rows = np.arange(self.rows) if order is None else order
        for start in range(0, len(rows), self._chunk_rows):
            chunk = [_take(array, rows[start : start + self._chunk_rows]) for array in self._arrays]
            yield Block(self.fields, self._stored(chunk), self.batch_size, checked=True)

    def _stored(self, arrays: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], ...]:
        return tuple(field.stored(array) for field, array in zip(self.fields, arrays, strict=True))


def _mapping_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def _take(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    mapping = _mapping_of(array)
    # Dropping the pages of a private or anonymous mapping would lose its contents.
    if mapping is None or getattr(array, "mode", None) not in ("r", "r+", "w+"):
        return array[rows]
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)
    first_row = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    windows = (first_row + rows.astype(np.int64) * array.strides[0]) // _WINDOW_BYTES
    by_window = np.argsort(windows, kind="stable")
    for places in np.split(by_window, np.flatnonzero(np.diff(windows[by_window])) + 1):
        taken[places] = array[rows[places]]
        # The system keeps the pages cached, but they stop counting as this process's memory. It
        # maps a page's neighbours along with it, so the windows on both sides go too.
        start = max(int(windows[places[0]]) - 1, 0) * _WINDOW_BYTES
        _system.drop_pages(mapping, start, 3 * _WINDOW_BYTES + abs(array.strides[0]))
    return taken
