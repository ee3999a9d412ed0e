"""Data sets that make each batch on demand."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from crosstrain._keras import checks
from crosstrain._training.prefetch import mapped_in_processes, mapped_in_threads


class PyDataset:
    """Subclasses define `__getitem__(index)`, which returns a batch, and `__len__`.

    A batch is x, (x, y) or (x, y, sample_weight). `workers` threads make batches ahead of their
    use, up to `max_queue_size` of them. With `use_multiprocessing` they are processes, which suit
    slow Python. Those get a copy of the data set for each pass, and should use NumPy, not `ops`.
    """

    workers = 1
    use_multiprocessing = False
    max_queue_size = 10

    def __init__(
        self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10
    ) -> None:
        self.workers = checks.count("PyDataset", "workers", workers, least=0)
        self.max_queue_size = checks.count("PyDataset", "max_queue_size", max_queue_size, least=0)
        self.use_multiprocessing = bool(use_multiprocessing)

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: expected a __getitem__() method.")

    @property
    def num_batches(self) -> int | None:
        """None stands for a data set without an end."""
        if not hasattr(self, "__len__"):
            raise NotImplementedError(f"{type(self).__name__}: expected __len__() or num_batches.")
        return len(self)

    def __iter__(self) -> Iterator[Any]:
        is_sized = hasattr(self, "__len__") or type(self).num_batches is not PyDataset.num_batches
        return self._batches(None if is_sized else itertools.count())

    def on_epoch_begin(self) -> None:
        """Called before each pass."""

    def on_epoch_end(self) -> None:
        """Called after each pass."""

    def _batches(self, indices: Iterable[int] | None) -> Iterator[Any]:
        if indices is None:
            count = self.num_batches
            indices = itertools.count() if count is None else range(count)
        has_processes = self.use_multiprocessing and self.workers
        mapped = mapped_in_processes if has_processes else mapped_in_threads
        return mapped(self.__getitem__, indices, self.workers, self.max_queue_size)
