"""The kinds of data that come in batches, behind one interface."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple

from crosstrain._keras import tree
from crosstrain._keras.data.dataset import Dataset
from crosstrain._keras.data.py_dataset import PyDataset
from crosstrain._keras.data.trips import INFINITE, Trip
from crosstrain._training.randomness import host_generator


class Order(NamedTuple):
    """Which pass over the data to make. The same one gives the same batches, so runs resume."""

    seed: int = 0
    number: int = 0
    skip: int = 0  # batches, at its start
    shuffles: bool = False

    def permutation(self, count: int) -> Any:
        return host_generator(self.seed, self.number).permutation(count)


class Stream:
    steps: int | None = None  # in one pass, if that is known
    is_endless = False
    can_restart = True
    may_need_batching = False

    def first(self) -> list[Any]:
        """The first batch, if there is one. It is not lost to the first pass."""
        raise NotImplementedError

    def batches(self, order: Order) -> Iterator[Any]:
        raise NotImplementedError

    def during_pass(self) -> contextlib.AbstractContextManager[None]:
        """Entered by the thread that trains, while another may be reading ahead."""
        return contextlib.nullcontext()


class OfDataset(Stream):
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, count = dataset, int(dataset.cardinality())
        self.steps, self.is_endless = count if count >= 0 else None, count == INFINITE
        self.may_need_batching = not dataset._is_batched

    def first(self) -> list[Any]:
        with contextlib.closing(self._dataset._elements(Trip(0, (0,), is_glance=True))) as elements:
            return list(itertools.islice(elements, 1))

    def batches(self, order: Order) -> Iterator[Any]:
        with contextlib.closing(self._dataset._elements(Trip(order.seed, (order.number,)))) as each:
            yield from itertools.islice(each, order.skip, None)


class OfPyDataset(Stream):
    def __init__(self, dataset: PyDataset) -> None:
        self._dataset, self.steps = dataset, dataset.num_batches

    def first(self) -> list[Any]:
        return [] if self.steps == 0 else [self._dataset[0]]

    def batches(self, order: Order) -> Iterator[Any]:
        count = self._dataset.num_batches  # which `on_epoch_end` may have changed
        if count is None:
            return self._dataset._batches(itertools.count(order.skip))
        indices = order.permutation(count).tolist() if order.shuffles else range(count)
        return self._dataset._batches(indices[order.skip :])

    @contextlib.contextmanager
    def during_pass(self) -> Iterator[None]:
        self._dataset.on_epoch_begin()
        try:
            yield
        finally:
            self._dataset.on_epoch_end()


class OfIterable(Stream):
    """Such as PyTorch's DataLoader, or a data set of tf.data. Each shuffles in its own way."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self._batches = batches
        self._begun: Iterator[Any] | None = None  # the pass that the first batch was taken from
        with contextlib.suppress(TypeError):  # both raise it for a length that they do not know
            self.steps = len(batches) if isinstance(batches, Sized) else None
        if cardinality := getattr(batches, "cardinality", None):
            self.is_endless = int(cardinality()) == INFINITE

    def first(self) -> list[Any]:
        rest = iter(self._batches)
        first = list(itertools.islice(rest, 1))
        # A DataLoader with persistent workers has one iterator, which a validation would restart.
        if not getattr(self._batches, "persistent_workers", False):
            self._begun = itertools.chain(first, rest)
        self.may_need_batching = any(getattr(x, "shape", None) == () for x in tree.flatten(first))
        return first

    def batches(self, order: Order) -> Iterator[Any]:
        batches, self._begun = self._begun or iter(self._batches), None
        return itertools.islice(batches, order.skip, None)


class OfIterator(OfIterable):
    """Such as a generator. One with a length is taken to start again by itself."""

    def __init__(self, batches: Iterator[Any]) -> None:
        super().__init__(batches)
        self.can_restart = self.steps is not None
