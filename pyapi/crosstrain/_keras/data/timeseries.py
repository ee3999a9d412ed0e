"""Sliding windows over a time series, as a data set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.foreign import host_array
from crosstrain._keras import checks
from crosstrain._keras.data.batched import Samples, check_format, dataset_of
from crosstrain._keras.data.dataset import Dataset

_WHERE = "timeseries_dataset_from_array"


@dataclass
class _Windows(Samples):
    _data: NDArray[Any]
    _targets: NDArray[Any] | None
    _starts: NDArray[Any]
    _offsets: NDArray[Any]

    def fetch(self, rows: NDArray[Any]) -> Any:
        starts = self._starts[rows]
        windows = self._data[starts[:, None] + self._offsets]
        return windows if self._targets is None else (windows, self._targets[starts])


def timeseries_dataset_from_array(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
    format: str = "tf",
) -> Dataset:
    """A `data.Dataset` of (windows, targets). `targets[i]` is of the window from `data[i]` on.

    Windows are (batch, sequence_length, ...), from the steps between `start_index` and `end_index`.
    A window starts at every `sequence_stride`-th step, and holds every `sampling_rate`-th one.

    >>> series = np.arange(6)
    >>> print(*keras.utils.timeseries_dataset_from_array(series, series[4:], 4)[0])
    [[0 1 2 3]
     [1 2 3 4]] [4 5]
    """
    check_format(_WHERE, format)
    length = checks.count(_WHERE, "sequence_length", sequence_length)
    stride = checks.count(_WHERE, "sequence_stride", sequence_stride)
    offsets = np.arange(length) * checks.count(_WHERE, "sampling_rate", sampling_rate)
    data, targets = (
        host_array(data, _WHERE),
        None if targets is None else host_array(targets, _WHERE),
    )
    start = checks.count(_WHERE, "start_index", start_index or 0, least=0)
    end = len(data) if end_index is None else checks.count(_WHERE, "end_index", end_index)
    if end > len(data):
        raise ValueError(f"{_WHERE}: expected an end_index of at most {len(data)}, got {end}.")
    stop = end - offsets[-1]
    starts = np.arange(start, stop if targets is None else min(stop, len(targets)), stride)
    if not len(starts):
        raise ValueError(
            f"{_WHERE}: no window of {offsets[-1] + 1} steps, with its target, fits between "
            f"{start} and {end}. Shorten the windows, or give more data."
        )
    windows = _Windows(data, targets, starts, offsets)
    return dataset_of(_WHERE, windows, len(starts), batch_size, shuffle, seed)
