"""The steps of a pipeline that are more than a line, as functions of iterators."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from crosstrain import _system
from crosstrain._keras import checks
from crosstrain._keras.data.elements import shown
from crosstrain._keras.data.trips import AUTOTUNE

_Item = TypeVar("_Item")
_MOST_WORKERS = 8  # beyond which Python's lock leaves nothing to gain


def worker_count(where: str, asked: int | None) -> int:
    if asked == AUTOTUNE:
        return min(len(_system.usable_cores()), _MOST_WORKERS)
    return 1 if asked is None else checks.count(where, "num_parallel_calls", asked)


def applied(function: Callable[..., Any], element: Any) -> Any:
    """A plain tuple's items are the function's arguments."""
    return function(*shown(element)) if type(element) is tuple else function(shown(element))


def shuffled(
    items: Iterable[_Item], size: int, generator: "np.random.Generator"
) -> Iterator[_Item]:
    """Each is drawn from the next `size` that are left."""
    remaining = iter(items)
    buffer = list(itertools.islice(remaining, size))
    draws = (n for _ in itertools.count() for n in generator.integers(size, size=1024).tolist())
    for item, place in zip(remaining, draws, strict=False):
        yield buffer[place]
        buffer[place] = item
    yield from map(buffer.__getitem__, generator.permutation(len(buffer)).tolist())


def grouped(items: Iterable[_Item], size: int, drops_remainder: bool) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while group := list(itertools.islice(remaining, size)):
        if len(group) == size or not drops_remainder:
            yield group


def repeated(one_pass: Callable[[int], Iterator[_Item]], count: int | None) -> Iterator[_Item]:
    for number in itertools.count() if count is None else range(count):
        is_empty = True
        for item in one_pass(number):
            is_empty = False
            yield item
        if is_empty:  # or it would spin for ever
            return


class Memory:
    """Keeps the elements of the first pass that reaches its end."""

    def __init__(self, copy: Callable[[Any], Any]) -> None:
        self._copy = copy  # so that what changes an element in place leaves the kept one alone
        self._kept: list[Any] | None = None

    def through(self, items: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        if self._kept is not None:
            yield from map(self._copy, self._kept)
            return
        kept = []
        for item in items():
            kept.append(self._copy(item))
            yield item
        self._kept = kept
