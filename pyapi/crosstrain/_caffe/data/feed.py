"""Joins a net's streams into blocks for the runner."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe.data.streams import RecordStream, Stream
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.sizes import host_memory
from crosstrain._runtime.device import Device
from crosstrain._training.blocks import Block, Field
from crosstrain._training.prefetch import prefetched

_CHUNK_ELEMENTS = 1 << 22
_LARGEST_RESIDENT = 1 << 30
_RECORDS_AT_A_TIME = 1024
_INDICES_AT_A_TIME = 1 << 18


class Feed:
    """Step n of each stream starts at its offset, plus n batches for each rank.

    `expected_steps` is how many will be asked for in all. If they cover much of a small data set
    that needs no random transform, it is read once and stays on the device.
    """

    def __init__(
        self, streams: Sequence[Stream], device: Device, expected_steps: int, ranks: int = 1
    ) -> None:
        self.ranks = ranks
        self.streams = streams
        self.offsets = dict.fromkeys(streams, 0)
        # Streams may differ in batch size, so a block's row is an equal share of each batch.
        self._rows = math.gcd(*((*shape, 1)[0] for s in streams for shape in s.shapes)) or 1
        self._keeps = len(streams) == 1 and _is_worth_keeping(
            streams[0], device, expected_steps * ranks
        )
        self._resident: tuple[NDArray[Any], ...] | None = None

    def position(self, stream: Stream, step: int, rank: int = 0) -> int:
        return self.offsets[stream] + (step * self.ranks + rank) * stream.batch_size

    def sorted(self, batch: Sequence[Tensor]) -> dict[Stream, list[Tensor]]:
        """The runner's tensors, by stream and in their true shapes."""
        tensors = iter(batch)
        return {s: [ops.reshape(next(tensors), shape) for shape in s.shapes] for s in self.streams}

    def blocks(self, steps: range) -> Iterator[Block]:
        if not self.streams:
            parts = _parts(steps, _INDICES_AT_A_TIME)
            return (
                Block((), (), self.ranks, np.arange(len(part) * self.ranks, dtype=np.int32))
                for part in parts
            )
        return self._reordered(steps) if self._keeps else prefetched(self._streamed(steps))

    def _streamed(self, steps: range) -> Iterator[Block]:
        shapes = [shape for stream in self.streams for shape in stream.shapes]
        most = min(max(_CHUNK_ELEMENTS // sum(map(math.prod, shapes)), 1), 64)
        for part in _parts(steps, most):
            batches = [
                [array for s in self.streams for array in s.batch(self.position(s, step, rank))]
                for step in part
                for rank in range(self.ranks)
            ]
            arrays = [
                np.stack(column).reshape(len(batches) * self._rows, -1)
                for column in zip(*batches, strict=True)
            ]
            block = Block.of(arrays, ["float32"] * len(arrays), self._rows * self.ranks)
            block.checked = True
            yield block

    def _reordered(self, steps: range) -> Iterator[Block]:
        (stream,) = self.streams
        assert isinstance(stream, RecordStream)
        if self._resident is None:
            self._resident = _load_whole(stream)
        fields = tuple(Field.of(array, "float32") for array in self._resident)
        rows = self._rows * self.ranks
        for part in _parts(steps, max(_INDICES_AT_A_TIME // rows, 1)):
            indices = stream.indices(self.position(stream, part.start), len(part) * rows)
            order = indices.astype(np.int32)
            yield Block(fields, self._resident, rows, order, lasting=True, checked=True)


def _is_worth_keeping(stream: Stream, device: Device, steps: int) -> bool:
    if not isinstance(stream, RecordStream) or stream.transform.is_random:
        return False
    first, *others = (math.prod(shape[1:]) for shape in stream.shapes)
    size = (first * stream.transform.dtype.itemsize + 4 * sum(others)) * stream.records.count
    room = host_memory() if device.uses_host_memory else device.native.free_memory()
    is_read_twice = steps * stream.batch_size >= 2 * stream.records.count
    return is_read_twice and size <= min(_LARGEST_RESIDENT, room // 8)


def _load_whole(stream: RecordStream) -> tuple[NDArray[Any], ...]:
    count = stream.records.count
    whole: list[NDArray[Any]] = []
    for part in _parts(range(count), _RECORDS_AT_A_TIME):
        arrays = stream.load(part)
        whole = whole or [np.empty((count, *a.shape[1:]), a.dtype) for a in arrays]
        for target, array in zip(whole, arrays, strict=True):
            target[part.start : part.stop] = array
    return tuple(whole)


def _parts(whole: range, size: int) -> Iterator[range]:
    return (whole[start : start + size] for start in range(0, len(whole), size))
