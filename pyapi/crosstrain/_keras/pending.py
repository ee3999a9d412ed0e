"""Metrics' results inside a step. The host computes them from the totals when it needs the logs."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.ops.leaves import Alias
from crosstrain._graph.tensor import Placeholder, Shape, Tensor
from crosstrain._graph.trace import untraced
from crosstrain._keras.tape import catch_up

Readers = dict[Tensor, Callable[[], Any]]

_readers: ContextVar[Readers | None] = ContextVar("readers", default=None)


class Pending(Placeholder):
    """A result that the device cannot compute."""

    __slots__ = ()


@contextlib.contextmanager
def noting_results() -> Iterator[Readers]:
    """Gives, for each tensor that is a metric's result, the way to read it later."""
    readers: Readers = {}
    token = _readers.set(readers)
    try:
        yield readers
    finally:
        _readers.reset(token)


def is_noting_results() -> bool:
    return _readers.get() is not None


def pending(name: str, read: Callable[[], Any], shape: Shape = ()) -> Tensor:
    return _noted(Pending(shape, "float32", name), read)


def traced_result(metric: Any, compute: Callable[[Any], Any]) -> Any:
    """What `metric.result()` gives inside a trace. `compute` is the method that its class wrote."""
    if catch_up():
        with untraced():
            return metric.result()
    if not is_noting_results():
        return compute(metric)
    try:
        found, is_on_device = compute(metric), True
    except TypeError:  # it reads values
        with untraced(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of having seen no data yet
            found, is_on_device = metric.result(), False

    def entry(value: Any, read: Callable[[], Any]) -> Tensor:
        x = ops.as_tensor(value)
        return _noted(Alias()(x), read) if is_on_device else pending(metric.name, read, x.shape)

    def reader(key: str) -> Callable[[], Any]:
        return lambda: metric.result()[key]

    if isinstance(found, dict):
        return {key: entry(value, reader(key)) for key, value in found.items()}
    return entry(found, metric.result)


def _noted(tensor: Tensor, read: Callable[[], Any]) -> Tensor:
    readers = _readers.get()
    assert readers is not None
    readers[tensor] = read
    return tensor
