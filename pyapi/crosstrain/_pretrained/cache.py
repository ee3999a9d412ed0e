"""The keys and values of the tokens so far, which generation keeps on the device."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import untraced
from crosstrain._graph.variable import Variable
from crosstrain._keras.catalog import public_ops

_in_use: ContextVar["KeyValueCache | None"] = ContextVar("key_value_cache", default=None)
_slice_update = public_ops("ops")["slice_update"]


def cache_in_use() -> "KeyValueCache | None":
    return _in_use.get()


class KeyValueCache:
    """Prompts are padded on the left, so that every row writes to the same slot."""

    def __init__(self, rows: int, capacity: int) -> None:
        self.rows, self.capacity = rows, capacity
        self.filled = Variable(0, trainable=False, name="filled")
        self.starts = Variable(np.zeros((rows, 1), np.int32), trainable=False, name="starts")
        self._stores: dict[Any, Variable] = {}

    @contextlib.contextmanager
    def appending(self, steps: int) -> Iterator[None]:
        """Inside, a traced model takes its inputs to follow the cached tokens."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)
        self.filled.assign_add(steps)

    def positions(self, steps: int) -> Tensor:
        slots = self.filled + np.arange(steps, dtype=np.int32)[None]
        return ops.maximum(slots - self.starts, 0)

    def visible(self) -> Tensor:
        """Which keys are not padding, as a mask over (rows, heads, queries, keys)."""
        keys = np.arange(self.capacity, dtype=np.int32)
        return ops.reshape(self.starts, (self.rows, 1, 1, 1)) <= keys

    def extended(self, owner: Any, new: Tensor) -> Tensor:
        """All of the owner's slots, once `new` has been written after the filled ones."""
        if owner not in self._stores:
            with untraced():
                zeros = np.broadcast_to(0, (self.rows, self.capacity, *new.shape[2:]))
                self._stores[owner] = Variable(zeros, new.dtype, False, "cache")
        store = self._stores[owner]
        store.assign(_slice_update(store, (0, self.filled, 0, 0), new))
        return ops.as_tensor(store)
