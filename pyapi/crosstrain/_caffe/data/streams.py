"""A data layer's endless batches. Each follows from a seed and a position, so a run can resume."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe import fillers
from crosstrain._caffe.data.records import Records
from crosstrain._caffe.data.transform import Transform
from crosstrain._caffe.schema import Message
from crosstrain._graph.tensor import Placeholder, Shape, Tensor
from crosstrain._jobs.layouts import Layout
from crosstrain._jobs.text import JobError

if TYPE_CHECKING:
    from crosstrain._caffe.layers import Layer

Arrays = list[NDArray[Any]]
_SKIP, _ORDER, _CHANCES = 1, 2, 3  # what a generator is for; parameters take 0


class LabelLimit(NamedTuple):
    layer: str
    classes: int
    ignored: int | None


class Stream:
    batch_size = 1  # how far a step moves the position
    shapes: list[Shape]  # of a batch's arrays
    limits: Sequence[tuple[int, LabelLimit]] = ()  # each with the array that it is for

    def __init__(self, layer: Layer) -> None:
        self.name = layer.name
        self._seeds = layer.network.seed, layer.index

    def placeholders(self) -> list[Tensor]:
        return [Placeholder(shape) for shape in self.shapes]

    def batch(self, position: int) -> Arrays:
        raise NotImplementedError

    def _generator(self, purpose: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self._seeds[0], purpose, self._seeds[1], number])


class NoiseStream(Stream):
    def __init__(self, layer: Layer, tops: list[tuple[Message, Shape]]) -> None:
        super().__init__(layer)
        self._tops = [(filler, Layout.of_activations(shape)) for filler, shape in tops]
        self.shapes = [layout.inner_shape for _, layout in self._tops]

    def batch(self, position: int) -> Arrays:
        generator = self._generator(_CHANCES, position)
        return [to.array_in(fillers.fill(filler, to.shape, generator)) for filler, to in self._tops]


class RecordStream(Stream):
    def __init__(
        self,
        layer: Layer,
        records: Records,
        batch_size: int,
        shuffles: bool = False,
        most_skipped: int = 0,
    ) -> None:
        super().__init__(layer)
        self.records = records
        self.batch_size = batch_size
        first, *others = records.read([0])[0][: len(layer.top_names)]
        self.transform = Transform(layer, first)
        self._row_shapes = [self.transform.shape, *(other.shape for other in others)]
        self.shapes = [(batch_size, *shape) for shape in self._row_shapes]
        self._shuffles = shuffles
        self._skipped = int(self._generator(_SKIP, 0).integers(max(most_skipped, 1)))
        self._order: tuple[int, NDArray[np.int64]] | None = None  # of the latest epoch

    def indices(self, position: int, count: int) -> NDArray[np.int64]:
        start = position + self._skipped
        epochs, indices = np.divmod(np.arange(start, start + count), self.records.count)
        if self._shuffles:
            for epoch in range(epochs[0], epochs[-1] + 1):
                if self._order is None or self._order[0] != epoch:
                    self._order = epoch, self.records.shuffled(self._generator(_ORDER, epoch))
                part = slice(*np.searchsorted(epochs, [epoch, epoch + 1]))
                indices[part] = self._order[1][indices[part]]
        return indices

    def batch(self, position: int) -> Arrays:
        chances = None
        if self.transform.is_random:
            chances = self._generator(_CHANCES, position).random((self.batch_size, 3))
        return self.load(self.indices(position, self.batch_size).tolist(), chances)

    def load(self, indices: Sequence[int], chances: NDArray[Any] | None = None) -> Arrays:
        """The records, checked, and with the host's part of the transform done."""
        first, *others = list(zip(*self.records.read(indices), strict=True))[: len(self.shapes)]
        for index, x in zip(indices, first, strict=True):
            if objection := self.transform.objection(x):
                raise JobError(f"{self.records.name_of(index)}: {objection}")
        arrays = [self.transform.start(first, chances)]
        for column, shape in zip(others, self._row_shapes[1:], strict=True):
            for index, x in zip(indices, column, strict=True):
                if x.shape != shape:
                    raise JobError(
                        f"{self.records.name_of(index)}: expected the shape {shape} like the "
                        f"first record's, got {x.shape}."
                    )
            arrays.append(np.array(column))
        for place, limit in self.limits:
            self._check_labels(arrays[place].reshape(len(indices), -1), limit, indices)
        return arrays

    def _check_labels(self, rows: NDArray[Any], limit: LabelLimit, indices: Sequence[int]) -> None:
        is_valid = (rows >= 0) & (rows < limit.classes) & (rows == np.floor(rows))
        if limit.ignored is not None:
            is_valid |= rows == limit.ignored
        if not is_valid.all():
            row, column = np.argwhere(~is_valid)[0]
            raise JobError(
                f"{self.records.name_of(indices[row])} has the label {rows[row, column]:g}, but "
                f"layer '{limit.layer}' expects whole labels from 0 to {limit.classes - 1}. Number "
                "the classes from 0, and give each an output."
            )
