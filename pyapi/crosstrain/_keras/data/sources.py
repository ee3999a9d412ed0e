"""Turns arrays, data sets and generators into passes for a runner."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from crosstrain._keras import tree
from crosstrain._keras.data.examples import Examples, is_sparse, unpack
from crosstrain._keras.data.py_dataset import PyDataset
from crosstrain._keras.engine.eager import is_array
from crosstrain._plan import conversions
from crosstrain._runtime.strided import StridedArray
from crosstrain._training.arrays import ArrayFeed
from crosstrain._training.blocks import Block
from crosstrain._training.prefetch import prefetched
from crosstrain._training.runner import Pass, Runner

RunnerFor = Callable[[Examples], Runner]


def is_stream(x: Any) -> bool:
    """Whether x gives batches, rather than being the samples themselves."""
    is_samples = isinstance(x, list | tuple | Mapping | str | bytes) or is_array(x)
    return isinstance(x, Iterable) and not is_samples and not is_sparse(x)


class Source:
    """Making one plans the step, and so finds any mistake in the data's shapes."""

    runner: Runner
    steps: int | None  # in one pass, if that is known
    extent: str  # its size, in words

    def start(
        self, shuffler: "np.random.Generator | None" = None, number: int = 0, skip: int = 0
    ) -> Pass:
        """Pass `number` over the data, without its first `skip` batches."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the data."""
        self.runner.stage.clear()


class ArraySource(Source):
    def __init__(
        self, examples: Examples, batch_size: int, runner_for: RunnerFor, reused: bool
    ) -> None:
        self.runner = runner_for(examples)
        self._feed = ArrayFeed(self.runner, examples.arrays, examples.dtypes, batch_size, reused)
        self.steps = self._feed.steps
        self.extent = f"{len(examples)} samples in batches of {self._feed.batch_size}"

    def start(
        self, shuffler: "np.random.Generator | None" = None, number: int = 0, skip: int = 0
    ) -> Pass:
        order = None
        if shuffler or skip:
            rows = shuffler.permutation(self._feed.rows) if shuffler else np.arange(self._feed.rows)
            order = rows[skip * self._feed.batch_size :].astype(np.int32)
        return Pass(self.runner, self._feed.blocks(order))


class StreamSource(Source):
    def __init__(
        self,
        batches: Iterable[Any],
        examples_of: Callable[[Any, Any, Any], Examples],
        runner_for: RunnerFor,
        where: str,
        batch_size: int | None = None,
    ) -> None:
        self._batches, self._where = batches, where
        self._checked = examples_of
        self._begun: Iterator[Any] | None = None  # the pass that the first batch was taken from
        self._ahead: Generator[Block, None, None] | None = None
        if isinstance(batches, PyDataset):
            self.steps = batches.num_batches
            first = list(batches._batches(range(self.steps != 0)))
        else:
            self.steps = _length(batches)
            rest = iter(batches)
            first = list(itertools.islice(rest, 1))
            self._begun = itertools.chain(first, rest)
        if not first:
            raise ValueError(
                f"{where}: expected at least one batch, got none. A generator works only once."
            )
        examples = self._examples_of(first[0])
        is_all_there_is = self.steps == 1 and len(examples) < (batch_size or 0)
        if batch_size not in (None, len(examples)) and not is_all_there_is:
            raise ValueError(
                f"{where}: x gives whole batches of {len(examples)}, so expected no other "
                f"batch_size, got {batch_size}. Remove it."
            )
        self.extent = f"{self.steps or 'some'} batches of {len(examples)}"
        self._outline = tree.outline(examples.nest)
        self.runner = runner_for(examples)
        block = Block.of(examples.arrays, examples.dtypes)
        self.runner.compiled(block.fields, block.rows).check_indices(block.arrays)

    def start(
        self, shuffler: "np.random.Generator | None" = None, number: int = 0, skip: int = 0
    ) -> Pass:
        if isinstance(self._batches, PyDataset):
            return Pass(self.runner, self._dataset_blocks(self._batches, shuffler, number, skip))
        if self._ahead is None:
            batches, self._begun = self._begun or iter(self._batches), None
            blocks = prefetched(map(self._block, itertools.islice(batches, skip, None)))
            if self.steps is not None or not isinstance(self._batches, Iterator):
                return Pass(self.runner, blocks)
            self._ahead = blocks
        # A generator cannot start again, so the batches read ahead of one pass begin the next.
        # The chain keeps a pass from closing them.
        return Pass(self.runner, itertools.chain(self._ahead))

    def close(self) -> None:
        if self._ahead is not None:
            self._ahead.close()
        super().close()

    def _dataset_blocks(
        self, dataset: PyDataset, shuffler: "np.random.Generator | None", number: int, skip: int
    ) -> Iterator[Block]:
        dataset.on_epoch_begin()
        order = dataset._order_of_pass(shuffler, number)
        indices = itertools.count(skip) if order is None else order[skip:]
        try:
            yield from prefetched(map(self._block, dataset._batches(indices)))
        finally:
            dataset.on_epoch_end()

    def _examples_of(self, batch: Any) -> Examples:
        return self._checked(*unpack(batch, self._where))

    def _block(self, batch: Any) -> Block:
        examples = self._examples_of(batch)
        if tree.outline(examples.nest) != self._outline:
            raise ValueError(
                f"{self._where}: expected each batch's (x, y, sample_weight) to be nested like "
                f"the first, {self._outline}, got {tree.outline(examples.nest)}."
            )
        block = Block.of(examples.arrays, examples.dtypes)
        # A generator may fill the same arrays again while this batch waits its turn.
        block.arrays = tuple(map(_unshared, block.arrays, examples.arrays))
        return block


def _unshared(stored: Any, given: Any) -> Any:
    if isinstance(stored, StridedArray):
        return conversions.copied(stored, stored.element, "A batch") if stored is given else stored
    return stored.copy() if np.may_share_memory(stored, given) else stored


def _length(batches: Any) -> int | None:
    try:
        return len(batches) if isinstance(batches, Sized) else None
    except TypeError:  # a DataLoader over a data set without a length
        return None
