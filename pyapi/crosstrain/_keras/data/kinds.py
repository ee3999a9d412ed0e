"""Recognises what `fit`, `evaluate` or `predict` was given. Nothing after this asks again."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.host import is_text
from crosstrain._keras.data import streams
from crosstrain._keras.data.dataset import Dataset
from crosstrain._keras.data.examples import Examples, is_sparse
from crosstrain._keras.data.packing import unpack
from crosstrain._keras.data.py_dataset import PyDataset
from crosstrain._keras.data.sources import ArraySource, Checker, RunnerFor, Source, StreamSource
from crosstrain._keras.engine.eager import is_array

DEFAULT_BATCH_SIZE = 32


@dataclass
class Arrays:
    """Samples, which are yet to be put in batches."""

    where: str
    nest: tuple[Any, Any, Any]
    is_batched = False
    is_endless = False

    def source(
        self, checked: Checker, runner_for: RunnerFor, size: int | None, reused: bool, _: bool
    ) -> Source:
        return ArraySource(checked(*self.nest), size or DEFAULT_BATCH_SIZE, runner_for, reused)

    def split(self, checked: Checker, share: float) -> tuple["Arrays", "Arrays"]:
        """The samples before the last `share` of them, and those."""
        examples = checked(*self.nest)
        cut = math.floor(len(examples) * (1 - share))
        if cut in (0, len(examples)):
            raise ValueError(
                f"{self.where}: validation_split={share} of {len(examples)} samples leaves one "
                "side empty."
            )
        held_out = Arrays(f"{self.where}: validation_data", examples[cut:].nest)
        return Arrays(self.where, examples[:cut].nest), held_out


@dataclass
class Batches:
    where: str
    stream: streams.Stream
    is_batched = True

    @property
    def is_endless(self) -> bool:
        return self.stream.is_endless

    def source(
        self, checked: Checker, runner_for: RunnerFor, size: int | None, _: bool, is_stock: bool
    ) -> Source:
        def examples_of(batch: Any) -> Examples:
            is_sequence = isinstance(batch, tuple | list)
            if is_sequence and is_text(batch):
                return checked(batch, None, None)
            if is_stock or not is_sequence or len(batch) <= 3:
                return checked(*unpack(batch, self.where))
            examples = checked(batch, None, None)
            examples.is_one_tuple = True
            return examples

        try:
            return StreamSource(self.stream, examples_of, runner_for, self.where, size)
        except (ValueError, TypeError) as error:
            if self.stream.may_need_batching:
                error.add_note("The data set gives one element at a time. Does it lack batch()?")
            raise

    def split(self, checked: Checker, share: float) -> tuple[Arrays, Arrays]:
        raise ValueError(
            f"{self.where}: validation_split needs arrays, got batches. Use validation_data."
        )


Data = Arrays | Batches


def recognised(where: str, x: Any, y: Any = None, sample_weight: Any = None) -> Data:
    stream = _stream_of(x)
    if stream is None:
        return Arrays(where, (x, y, sample_weight))
    for name, value in dict(y=y, sample_weight=sample_weight).items():
        if value is not None:
            raise ValueError(f"{where}: x gives whole batches, so expected no {name}. Remove it.")
    return Batches(where, stream)


def recognised_whole(where: str, data: Any) -> Data:
    """Of batches, or of a tuple (x, y) or (x, y, sample_weight)."""
    stream = _stream_of(data)
    return Batches(where, stream) if stream else recognised(where, *unpack(data, where))


def _stream_of(x: Any) -> streams.Stream | None:
    if isinstance(x, Dataset):
        return streams.OfDataset(x)
    if isinstance(x, PyDataset):
        return streams.OfPyDataset(x)
    is_samples = isinstance(x, list | tuple | Mapping | str | bytes) or is_array(x) or is_sparse(x)
    if is_samples or not isinstance(x, Iterable):
        return None
    return streams.OfIterator(x) if isinstance(x, Iterator) else streams.OfIterable(x)
