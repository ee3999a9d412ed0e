"""The layers that take their state from data, before training."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from crosstrain._graph.host import is_text
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer

_INFINITE = -1  # as a data set's cardinality


class _Adapting(Layer):
    def adapt(self, data: Any, steps: int | None = None) -> None:
        """Take the layer's state from an array, a list, or batches of x or of (x, y).

        `steps` limits the number of batches, which an endless data set needs.
        """
        with self._naming_errors():
            self.reset_state()
            try:
                for batch in batches_of(data, steps):
                    self.update_state(batch)
                self.finalize_state()
            finally:
                self.reset_state()

    def reset_state(self) -> None:
        """Forget what `update_state` has seen. What the layer computes stays as it is."""
        raise NotImplementedError

    def update_state(self, data: Any) -> None:
        """Take in one batch, as `adapt` does."""
        raise NotImplementedError

    def finalize_state(self) -> None:
        """Use what `update_state` has seen from now on."""
        raise NotImplementedError


def batches_of(data: Any, steps: int | None) -> Iterator[Any]:
    """The inputs of each batch. Arrays, and lists of plain values, are one batch."""
    if steps is not None:
        steps = checks.count("adapt", "steps", steps)
    if isinstance(data, str | bytes):
        raise TypeError("expected many samples to adapt to, got one string. Put it in [ ].")
    data = _listed(data)
    is_plain = isinstance(data, list | tuple) and not any(map(_holds_arrays, data))
    if is_plain or isinstance(data, Mapping) or hasattr(data, "__array__"):
        yield data
        return
    if steps is None and hasattr(data, "cardinality") and int(data.cardinality()) == _INFINITE:
        raise ValueError("the data repeats for ever, so expected steps. Give it.")
    batches = data if hasattr(data, "__iter__") else (data[index] for index in range(len(data)))
    for batch in itertools.islice(batches, steps):
        yield batch[0] if _is_labelled(batch) else _listed(batch)


def _listed(data: Any) -> Any:
    return data.to_list() if hasattr(data, "row_splits") else data  # TensorFlow's ragged tensors


def _is_labelled(batch: Any) -> bool:
    """Whether it is (x, y), and not a batch whose rows are plain values."""
    if not isinstance(batch, list | tuple) or not batch:
        return False
    return _holds_arrays(batch) or (is_text(batch[0]) and _holds_arrays(batch[-1]))


def _holds_arrays(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and (isinstance(item[0], Mapping) or _holds_arrays(item[0]))
    return hasattr(item, "shape") and not isinstance(item, np.generic)
