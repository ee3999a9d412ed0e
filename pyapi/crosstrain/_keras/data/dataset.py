"""Pipelines of data, with the methods of `tf.data.Dataset` that Keras's scripts use."""

from __future__ import annotations

import builtins
import copy
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import checks, tree
from crosstrain._keras.data import elements, stages
from crosstrain._keras.data.trips import AUTOTUNE, INFINITE, UNKNOWN, Trip
from crosstrain._training.prefetch import mapped_in_threads, prefetched
from crosstrain._training.randomness import new_seed

Stage = Callable[[Iterator[Any], Trip], Iterable[Any]]


class ElementSpec(NamedTuple):
    shape: tuple[int | None, ...]
    dtype: str


class Dataset:
    """A sequence of elements, which are arrays or strings, or tuples or dicts of them.

    Make one with `from_tensor_slices` or the like, or with a loader in `utils`. Each method returns
    a new data set, and nothing is read until one is looped over or given to `fit`, which reads
    ahead in a thread. Functions given to it are plain Python, and get NumPy arrays.

    >>> data = keras.data.Dataset.from_tensor_slices((np.arange(5), list("abcde")))
    >>> for numbers, letters in data.map(lambda n, s: (2 * n, s.upper())).batch(3):
    ...     print(numbers, letters)
    [0 2 4] ['A' 'B' 'C']
    [6 8] ['D' 'E']
    """

    class_names: list[str] | None = None  # these two are of a data set that comes from a folder
    file_paths: list[str] | None = None
    _is_batched = False
    # If its last stage gives one element for each: the data set before it, and that stage.
    _origin: tuple[Dataset, Stage] | None = None

    def __init__(self, one_pass: Callable[[Trip], Iterable[Any]], count: int = UNKNOWN) -> None:
        self._one_pass, self._count = one_pass, count
        self._passes = 0

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """The rows of an array, or of a tuple or a dict of arrays of one length."""
        arrays = elements.element_of(tensors, "from_tensor_slices", stacks=True)
        count = elements.rows_in(arrays, "from_tensor_slices")
        return Rows(lambda rows: elements.rows_of(arrays, rows), count)

    @staticmethod
    def from_tensors(tensors: Any) -> Dataset:
        """A data set of this one element."""
        element = elements.element_of(tensors, "from_tensors", stacks=True)
        return Dataset(lambda _: [copy.deepcopy(element)], 1)

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]], *, args: Any = (), output_signature: Any = None
    ) -> Dataset:
        """What `generator(*args)` yields, which is called for each pass.

        `output_signature` is optional. It is nested like an element, and each entry's `dtype` is
        what that array is converted to.
        """
        if not callable(generator):
            raise TypeError(
                "from_generator: expected a function that makes the generator, so that each pass "
                "can start afresh. Remove the (), or write lambda: before it."
            )

        def converted(value: Any) -> Any:
            element = copy.deepcopy(elements.element_of(value, "from_generator"))
            return element if output_signature is None else _cast(element, output_signature)

        return Dataset(lambda _: map(converted, generator(*args)))

    @staticmethod
    def range(*arguments: int) -> Dataset:
        """The numbers of Python's `range`."""
        numbers = builtins.range(*arguments)
        return Rows(lambda rows: numbers.start + rows * numbers.step, len(numbers))

    def zip(*datasets: Any) -> Dataset:
        """Elements nested like the data sets, which come in a tuple, a dict, or one by one."""
        nest = datasets[0] if len(datasets) == 1 else datasets
        nest = tuple(nest) if isinstance(nest, list) else nest
        parts = [_checked("zip", part) for part in tree.flatten(nest)]

        def one_pass(trip: Trip) -> Iterator[Any]:
            passes = [part._elements(trip.upstream(n)) for n, part in enumerate(parts)]
            return (tree.pack(nest, items) for items in builtins.zip(*passes, strict=False))

        counts = [part._count for part in parts if part._count != INFINITE]
        zipped = Dataset(one_pass, min(counts, default=INFINITE))
        zipped._is_batched = all(part._is_batched for part in parts)
        return zipped

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Each element as the function returns it. A tuple's items are its arguments.

        It may use NumPy, `ops` and layers. `num_parallel_calls` is a number of threads, or
        `AUTOTUNE`. The order is always kept, which either value of `deterministic` allows.
        """
        workers = stages.worker_count("map", num_parallel_calls)

        def mapped(element: Any) -> Any:
            result = stages.applied(map_func, element)
            if result is None:
                raise TypeError("map: expected the function to return an element, got None.")
            return elements.element_of(result, "map")

        return self._mapped(mapped, workers)

    def filter(self, predicate: Callable[..., Any]) -> Dataset:
        """The elements for which the function is true."""
        return self._then(lambda items, _: (x for x in items if stages.applied(predicate, x)))

    def flat_map(self, map_func: Callable[..., Dataset]) -> Dataset:
        """The elements of the data sets that the function makes, one from each element."""

        def one_pass(items: Iterator[Any], trip: Trip) -> Iterator[Any]:
            for number, item in builtins.enumerate(items):
                part = _checked("flat_map", stages.applied(map_func, item))
                yield from part._elements(trip.upstream(1).repetition(number))

        return self._then(one_pass)

    def batch(
        self, batch_size: int, drop_remainder: bool = False, num_parallel_calls: int | None = None
    ) -> Dataset:
        """So many elements stacked along a new first axis. The last batch may be smaller."""
        workers = stages.worker_count("batch", num_parallel_calls)
        return self._groups(batch_size, drop_remainder)._mapped(elements.stacked, workers)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> Dataset:
        """As `batch`, with each axis filled at its end: by default with 0, to the longest."""
        groups, padding = self._groups(batch_size, drop_remainder), (padded_shapes, padding_values)
        return groups._mapped(lambda group: elements.stacked(group, padding), 1)

    def unbatch(self) -> Dataset:
        """The rows of each element."""

        def rows(batches: Iterator[Any], _: Trip) -> Iterator[Any]:
            for batch in batches:
                for row in builtins.range(elements.rows_in(batch, "unbatch")):
                    yield elements.rows_of(batch, row)

        unbatched = self._then(rows, INFINITE if self._count == INFINITE else UNKNOWN)
        unbatched._is_batched = False
        return unbatched

    def shuffle(
        self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> Dataset:
        """Each element is drawn from the next `buffer_size`. A full shuffle needs them all."""
        size = checks.count("shuffle", "buffer_size", _plain(buffer_size))
        if seed is not None or not reshuffle_each_iteration:
            seed = new_seed() if seed is None else checks.integer("shuffle", "seed", seed)
        return self._shuffled(size, lambda trip: trip.generator(seed, reshuffle_each_iteration))

    def take(self, count: int) -> Dataset:
        """The first `count` elements; with -1, all."""
        count = checks.count("take", "count", _plain(count), least=-1)
        return self._sliced(0, None if count < 0 else count)

    def skip(self, count: int) -> Dataset:
        """The elements after the first `count`; with -1, none."""
        count = checks.count("skip", "count", _plain(count), least=-1)
        return self._sliced(0, 0) if count < 0 else self._sliced(count, None)

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Every `num_shards`-th element, from the one at `index` on."""
        step = checks.count("shard", "num_shards", num_shards)
        checks.number("shard", "index", checks.integer("shard", "index", index), 0, step - 1)
        return self._sliced(index, None, step)

    def repeat(self, count: int | None = None) -> Dataset:
        """The elements `count` times over, or for ever. A shuffle before this differs each time."""
        times = None if count in (None, -1) else checks.count("repeat", "count", count, least=0)

        def one_pass(trip: Trip) -> Iterator[Any]:
            return stages.repeated(lambda n: self._elements(trip.upstream().repetition(n)), times)

        if 0 in (times, self._count):
            return self._sliced(0, 0)
        finite = self._count * (times or 1) if self._count > 0 else self._count
        return self._like(one_pass, INFINITE if times is None else finite)

    def concatenate(self, dataset: Dataset) -> Dataset:
        """These elements, and then the other data set's."""
        parts = self, _checked("concatenate", dataset)
        counts = [part._count for part in parts]
        return self._like(
            lambda trip: (x for n in (0, 1) for x in parts[n]._elements(trip.upstream(n))),
            INFINITE if INFINITE in counts else UNKNOWN if UNKNOWN in counts else sum(counts),
        )

    def enumerate(self, start: int = 0) -> Dataset:
        """Pairs of a number and an element."""
        return self._then(
            lambda items, _: ((np.int64(n), x) for n, x in builtins.enumerate(items, start)),
            self._count,
        )

    def cache(self, filename: str = "") -> Dataset:
        """Keep the elements in memory once a pass has read them all. Shuffle after this."""
        if filename:
            raise ValueError("cache: only memory is supported. Remove the file's name.")
        memory = stages.Memory(lambda element: tree.map_leaves(copy.copy, element))
        return self._like(
            lambda trip: memory.through(lambda: self._elements(trip.upstream())), self._count
        )

    def prefetch(self, buffer_size: int | None = AUTOTUNE) -> Dataset:
        """Make up to so many elements ahead of their use, in a thread."""
        is_automatic = buffer_size in (None, AUTOTUNE)
        depth = 2 if is_automatic else checks.count("prefetch", "buffer_size", buffer_size, least=0)
        return self._one_for_each(
            lambda items, trip: prefetched(items, depth) if depth and not trip.is_glance else items
        )

    def apply(self, transformation_func: Callable[[Dataset], Any]) -> Any:
        """The function's result for this data set."""
        return transformation_func(self)

    def cardinality(self) -> Any:
        """The number of elements, or `INFINITE_CARDINALITY`, or `UNKNOWN_CARDINALITY`."""
        return elements.shown(np.int64(self._count))

    @property
    def element_spec(self) -> Any:
        """The first element's shapes and dtypes, with None for the size of a batch."""

        def spec(leaf: Any) -> ElementSpec | None:
            shape, dtype = np.shape(leaf), np.asarray(leaf).dtype
            shape = (None, *shape[1:]) if self._is_batched and shape else shape
            name = "string" if dtype.kind in "OU" else dtype.name
            return None if leaf is None else ElementSpec(shape, name)

        for element in self._elements(Trip(0, (0,), is_glance=True)):
            return tree.map_leaves(spec, element)
        raise ValueError("element_spec: the data set is empty.")

    def as_numpy_iterator(self) -> Iterator[Any]:
        """One pass, with plain NumPy arrays. Its `next` gives the following element."""
        self._passes += 1
        return self._elements(Trip(new_seed(), (self._passes - 1,)))

    def __iter__(self) -> Iterator[Any]:
        return (elements.shown(element) for element in self.as_numpy_iterator())

    def __len__(self) -> int:
        if self._count < 0:
            how = "infinite" if self._count == INFINITE else "unknown until it has been read"
            raise TypeError(f"The data set's length is {how}.")
        return self._count

    def __getitem__(self, index: int) -> Any:
        """The element that is there in one pass. Those before it may have to be read."""
        start = builtins.range(len(self))[index] if index < 0 else index
        for element in self._sliced(start, start + 1):
            return element
        raise IndexError(f"The data set has no element {index}.")

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        count = {INFINITE: "endless", UNKNOWN: "some"}.get(self._count, self._count)
        return f"<Dataset of {count} {'batches' if self._is_batched else 'elements'}>"

    def _elements(self, trip: Trip) -> Generator[Any, None, None]:
        yield from self._one_pass(trip)

    def _like(self, one_pass: Callable[[Trip], Iterable[Any]], count: int) -> Dataset:
        return self._passing_on(Dataset(one_pass, count))

    def _passing_on(self, other: Any) -> Any:
        other.class_names, other.file_paths = self.class_names, self.file_paths
        other._is_batched = self._is_batched
        return other

    def _one_for_each(self, stage: Stage) -> Dataset:
        made = self._then(stage, self._count)
        made._origin = self, stage
        return made

    def _then(self, stage: Stage, count: int = UNKNOWN) -> Dataset:
        return self._like(lambda trip: stage(self._elements(trip.upstream()), trip), count)

    def _mapped(self, function: Callable[[Any], Any], workers: int) -> Dataset:
        def stage(items: Iterator[Any], trip: Trip) -> Iterator[Any]:
            return mapped_in_threads(function, items, 1 if trip.is_glance else workers, 2 * workers)

        return self._one_for_each(stage)

    def _groups(self, size: int, drops_remainder: bool) -> Dataset:
        size, count = checks.count("batch", "batch_size", _plain(size)), self._count
        if count > 0:
            count = count // size if drops_remainder else -(-count // size)
        groups = self._then(lambda items, _: stages.grouped(items, size, drops_remainder), count)
        groups._is_batched = True
        return groups

    def _shuffled(self, size: int, generator: Callable[[Trip], np.random.Generator]) -> Dataset:
        return self._then(
            lambda items, trip: (
                items if trip.is_glance else stages.shuffled(items, size, generator(trip))
            ),
            self._count,
        )

    def _sliced(self, start: int, stop: int | None, step: int = 1) -> Dataset:
        if self._origin:  # so that nothing is decoded only to be dropped
            source, stage = self._origin
            return self._passing_on(source._sliced(start, stop, step)._one_for_each(stage))
        count = self._count
        if count >= 0 or (stop is not None and (count == INFINITE or not stop)):
            count = len(builtins.range(count if count >= 0 else stop or 0)[start:stop:step])
        return self._then(lambda items, _: itertools.islice(items, start, stop, step), count)


class Rows(Dataset):
    """Samples that can be fetched by number, so it is the numbers that are shuffled and grouped.

    `fetch` takes an array of numbers, and returns a batch. `workers` threads call it.
    """

    def __init__(
        self,
        fetch: Callable[[NDArray[Any]], Any],
        count: int,
        workers: int = 1,
        order: Callable[[Trip], NDArray[Any]] | None = None,
    ) -> None:
        super().__init__(self._one_by_one, count)
        self._fetch, self._workers = fetch, workers
        self._order = order or (lambda _: np.arange(count))

    def batch(
        self, batch_size: int, drop_remainder: bool = False, num_parallel_calls: int | None = None
    ) -> Dataset:
        """So many samples stacked along a new first axis. The last batch may be smaller."""
        count = len(self._groups(batch_size, drop_remainder))
        size = int(batch_size)

        def numbers(trip: Trip) -> Iterator[NDArray[Any]]:
            order = self._order(trip)
            return (order[n * size : (n + 1) * size] for n in range(count))

        groups = self._like(numbers, count)
        groups._is_batched = True
        workers = max(self._workers, stages.worker_count("batch", num_parallel_calls))
        return groups._mapped(self._fetch, workers)

    def _one_by_one(self, trip: Trip) -> Iterator[Any]:
        return self.batch(1 if trip.is_glance else 16).unbatch()._elements(trip)

    def _shuffled(self, size: int, generator: Callable[[Trip], np.random.Generator]) -> Dataset:
        def order(trip: Trip) -> NDArray[Any]:
            rows = self._order(trip.upstream())
            if size >= len(rows):
                return generator(trip).permutation(rows)
            return np.fromiter(stages.shuffled(rows.tolist(), size, generator(trip)), np.int64)

        return self._passing_on(Rows(self._fetch, self._count, self._workers, order))

    def _sliced(self, start: int, stop: int | None, step: int = 1) -> Dataset:
        count = len(range(self._count)[start:stop:step])

        def order(trip: Trip) -> NDArray[Any]:
            return self._order(trip.upstream())[start:stop:step]

        return self._passing_on(Rows(self._fetch, count, self._workers, order))


def _checked(where: str, dataset: Any) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"{where}: expected a Dataset, got {type(dataset).__name__}. Make one with "
            "Dataset.from_tensor_slices() or from_generator()."
        )
    return dataset


def _plain(count: Any) -> Any:
    """As from arithmetic on `cardinality()`."""
    return count.item() if isinstance(count, np.ndarray) and not count.ndim else count


def _cast(element: Any, signature: Any) -> Any:
    if isinstance(element, dict):
        return {key: _cast(item, signature[key]) for key, item in element.items()}
    if isinstance(element, tuple):
        return tuple(map(_cast, element, signature))
    name = getattr(signature.dtype, "name", signature.dtype)
    return element if name == "string" else np.asarray(element, name)
