"""Data sets that make each batch on demand."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np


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

    def _order_of_pass(
        self, shuffler: "np.random.Generator | None", number: int
    ) -> list[int] | None:
        """The batches to take in pass `number`. It follows from the arguments, so runs resume."""
        count = self.num_batches
        if count is None:
            return None
        return shuffler.permutation(count).tolist() if shuffler else list(range(count))

    def _batches(self, indices: Iterable[int] | None) -> Iterator[Any]:
        if indices is None:
            count = self.num_batches
            indices = itertools.count() if count is None else range(count)
        if self.workers <= 1:
            yield from map(self.__getitem__, indices)
            return
        from concurrent.futures import Future, ThreadPoolExecutor  # slow to import

        pool = ThreadPoolExecutor(self.workers, "crosstrain-dataset")
        pending: collections.deque[Future[Any]] = collections.deque()
        try:
            for index in indices:
                pending.append(pool.submit(self.__getitem__, index))
                if len(pending) > self.max_queue_size:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
