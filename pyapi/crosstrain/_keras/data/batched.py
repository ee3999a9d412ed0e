"""The base of the data sets that crosstrain makes: numbered samples, taken in batches."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import checks
from crosstrain._keras.data.py_dataset import PyDataset
from crosstrain._training.randomness import host_generator, new_seed


class BatchedDataset(PyDataset):
    """Its methods are the few of `tf.data`'s that scripts apply to such a data set."""

    def __init__(self, samples: int, batch_size: int, shuffle: bool, seed: int | None) -> None:
        self.batch_size, self._shuffles, self._seed = batch_size, shuffle, seed
        self._order = np.arange(samples)
        self._length = -(-samples // batch_size)
        self._functions: tuple[Callable[..., Any], ...] = ()
        self._iterations = 0

    def _batch_of(self, rows: NDArray[Any]) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        start = range(len(self))[index] * self.batch_size
        batch = self._batch_of(self._order[start : start + self.batch_size])
        for function in self._functions:
            batch = function(*batch) if isinstance(batch, tuple) else function(batch)
        return batch

    def __iter__(self) -> Iterator[Any]:
        self._iterations += 1
        view = copy.copy(self)  # so that two loops over one data set do not disturb each other
        return view._batches(view._order_of_pass(None, self._iterations - 1))

    def map(
        self, function: Callable[..., Any], num_parallel_calls: int | None = None
    ) -> "BatchedDataset":
        """The data set with `function(x, y)` applied to each batch."""
        workers = self.workers if num_parallel_calls is None else max(num_parallel_calls, 1)
        return self._with(_functions=(*self._functions, function), workers=workers)

    def take(self, count: int) -> "BatchedDataset":
        return self._with(_length=min(checks.count("take", "count", count), len(self)))

    def cache(self) -> "BatchedDataset":
        """The data set itself, unless it reads files."""
        return self

    def prefetch(self, buffer_size: int | None = None) -> "BatchedDataset":
        """The data set itself: training always reads ahead."""
        return self

    def _with(self, **attributes: Any) -> "BatchedDataset":
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def _order_of_pass(self, shuffler: "np.random.Generator | None", number: int) -> list[int]:
        if self._shuffles:
            if self._seed is not None or shuffler is None:
                shuffler = host_generator(new_seed() if self._seed is None else self._seed, number)
            self._order = shuffler.permutation(len(self._order))
        return list(range(len(self)))
