"""What the loaders in `utils` return: numbered samples, in batches."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import checks
from crosstrain._keras.data.dataset import Dataset, Rows
from crosstrain._keras.data.trips import Trip

Fetch = Callable[[NDArray[Any]], Any]


class Samples:
    """`fetch` makes a batch of the samples with these numbers."""

    workers = 1

    def fetch(self, rows: NDArray[Any]) -> Any:
        raise NotImplementedError

    def cached(self) -> "Samples":
        """The same samples, kept in memory once they are read."""
        return self


def check_format(where: str, name: str) -> None:
    """Keras's two libraries for pipelines. A `Dataset` stands in for either."""
    checks.choice(where, "format", name, ("tf", "grain"))


def dataset_of(
    where: str, samples: Samples, count: int, batch_size: int | None, shuffle: bool, seed: Any
) -> Dataset:
    seed = None if seed is None else checks.integer(where, "seed", seed)
    size = None if batch_size is None else checks.count(where, "batch_size", batch_size)
    return _Loaded(samples, np.arange(count), size, shuffle, seed)


class _Loaded(Dataset):
    """Shuffled anew for each pass, also after `cache`; yet `take` and `skip` never overlap."""

    def __init__(
        self, samples: Samples, rows: NDArray[Any], size: int | None, shuffle: bool, seed: Any
    ) -> None:
        def order(trip: Trip) -> NDArray[Any]:
            return trip.generator(seed).permutation(rows) if shuffle else rows

        self._samples, self._rows, self._how = samples, rows, (size, shuffle, seed)
        each = Rows(samples.fetch, len(rows), samples.workers, order)
        whole = each if size is None else each.batch(size)
        super().__init__(whole._one_pass, whole._count)
        self._is_batched = size is not None

    def cache(self, filename: str = "") -> Dataset:
        super().cache(filename)  # which checks it
        return self._passing_on(_Loaded(self._samples.cached(), self._rows, *self._how))

    def _sliced(self, start: int, stop: int | None, step: int = 1) -> Dataset:
        size, shuffle, seed = self._how
        rows = Trip(0, ()).generator(seed).permutation(self._rows) if shuffle else self._rows
        is_kept = np.zeros(self._count, bool)
        is_kept[start:stop:step] = True
        kept = rows[is_kept.repeat(size or 1)[: len(rows)]]
        return self._passing_on(_Loaded(self._samples, kept, *self._how))
