"""Divides a data set in two."""

import numbers
from typing import Any

import numpy as np

from crosstrain._keras.data import elements
from crosstrain._keras.data.dataset import Dataset, Rows
from crosstrain._keras.data.trips import INFINITE
from crosstrain._keras.engine.eager import is_array
from crosstrain._training.randomness import host_generator, new_seed

_WHERE = "split_dataset"


def split_dataset(
    dataset: Any,
    left_size: float | None = None,
    right_size: float | None = None,
    shuffle: bool = False,
    seed: int | None = None,
) -> tuple[Dataset, Dataset]:
    """Two `data.Dataset`s without a sample in common: from the start, and from the end.

    `dataset` is an array, a tuple, list or dict of arrays of one length, or a data set, which is
    read into memory. One that is in batches gives batches. A size is a share, or a number of
    samples; one that is left out is the rest.

    >>> left, right = keras.utils.split_dataset(np.arange(10), 0.7)
    >>> [int(n) for n in right]
    [7, 8, 9]
    """
    fetch, count, batch_size = _samples_of(dataset)
    if left_size is None and right_size is None:
        raise ValueError(f"{_WHERE}: expected a left_size or a right_size, got neither.")
    left, right = _rows("left_size", left_size, count), _rows("right_size", right_size, count)
    if isinstance(left_size, float) and isinstance(right_size, float) and left and right:
        right = min(right, count - left) if left_size + right_size <= 1 else right
    left, right = left or count - right, right or count - left
    if min(left, right) < 1 or left + right > count:
        raise ValueError(f"{_WHERE}: {count} samples cannot give parts of {left} and {right}.")
    rows = np.arange(count)
    if shuffle:
        rows = host_generator(new_seed() if seed is None else seed).permutation(rows)

    def part(chosen: Any) -> Dataset:
        samples = Rows(fetch, len(chosen), order=lambda _: chosen)
        return samples.batch(batch_size) if batch_size else samples

    return part(rows[:left]), part(rows[count - right :])


def _samples_of(dataset: Any) -> tuple[Any, int, int | None]:
    """A function from numbers to a batch, how many samples there are, and the size of a batch."""
    if is_array(dataset) or isinstance(dataset, tuple | list | dict):
        is_several = isinstance(dataset, list) and all(map(is_array, dataset))
        arrays = elements.element_of(tuple(dataset) if is_several else dataset, _WHERE, True)
        return (lambda rows: elements.rows_of(arrays, rows)), elements.rows_in(arrays, _WHERE), None
    if hasattr(dataset, "cardinality") and int(dataset.cardinality()) == INFINITE:
        raise ValueError(f"{_WHERE}: the data set repeats for ever. Split it before repeat().")
    is_iterable = hasattr(dataset, "__iter__")
    given = dataset if is_iterable else (dataset[index] for index in range(len(dataset)))
    items, size = [elements.element_of(item, _WHERE) for item in given], None
    if items and (getattr(dataset, "_is_batched", False) or _batch_size_of(dataset)):
        size = elements.rows_in(items[0], _WHERE)
        items = [elements.rows_of(x, n) for x in items for n in range(elements.rows_in(x, _WHERE))]
    return (lambda rows: elements.stacked([items[row] for row in rows])), len(items), size


def _batch_size_of(dataset: Any) -> Any:
    """Of a DataLoader, or of a data set of tf.data that ends in `batch`."""
    return getattr(dataset, "batch_size", None) or getattr(dataset, "_batch_size", None)


def _rows(name: str, size: Any, count: int) -> int:
    if size is None:
        return 0
    is_number = isinstance(size, numbers.Integral)
    rows = int(size) if is_number else round(size * count)
    if not 0 < rows < count:
        raise ValueError(
            f"{_WHERE}: expected {name} to leave some of the {count} samples on each side, "
            f"got {size}."
        )
    return rows
