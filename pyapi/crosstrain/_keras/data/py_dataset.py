"""Data sets that make each batch on demand."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from crosstrain._training.prefetch import mapped_in_threads


class PyDataset:
    """Subclasses define `__getitem__(index)`, which returns a batch, and `__len__`.

    A batch is x, (x, y) or (x, y, sample_weight). `workers` threads make batches ahead of their
    use, up to `max_queue_size` of them.
    """

    workers = 1
    max_queue_size = 10

    def __init__(
        self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10
    ) -> None:
        if use_multiprocessing:
            raise ValueError(
                "PyDataset: use_multiprocessing is not supported. Use workers=, which starts "
                "threads, or give fit() a PyTorch DataLoader."
            )
        self.workers, self.max_queue_size = workers, max_queue_size

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: expected a __getitem__() method.")

    @property
    def num_batches(self) -> int | None:
        """None stands for a data set without an end."""
        if not hasattr(self, "__len__"):
            raise NotImplementedError(f"{type(self).__name__}: expected __len__() or num_batches.")
        return len(self)

    def __iter__(self) -> Iterator[Any]:
        return self._batches(None)

    def on_epoch_begin(self) -> None:
        """Called before each pass."""

    def on_epoch_end(self) -> None:
        """Called after each pass."""

    def _batches(self, indices: Iterable[int] | None) -> Iterator[Any]:
        if indices is None:
            count = self.num_batches
            indices = itertools.count() if count is None else range(count)
        return mapped_in_threads(self.__getitem__, indices, self.workers, self.max_queue_size)
