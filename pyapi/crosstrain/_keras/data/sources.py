"""Turns arrays and streams of batches into passes for a runner."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from crosstrain._keras import tree
from crosstrain._keras.data.examples import Examples
from crosstrain._keras.data.streams import Order, Stream
from crosstrain._keras.runs.run import ModelRunner
from crosstrain._plan import conversions
from crosstrain._runtime.strided import StridedArray
from crosstrain._training.arrays import ArrayFeed
from crosstrain._training.blocks import Block
from crosstrain._training.prefetch import prefetched
from crosstrain._training.runner import Pass

Checker = Callable[[Any, Any, Any], Examples]  # of x, y and sample_weight
RunnerFor = Callable[[Examples, int], ModelRunner]  # and the size of a batch


class Source:
    """Making one plans the step, and so finds any mistake in the data's shapes."""

    runner: ModelRunner
    steps: int | None  # in one pass, if that is known
    extent: str  # its size, in words

    def start(self, order: Order) -> Pass:
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the data."""
        self.runner.stage.clear()


class ArraySource(Source):
    def __init__(
        self, examples: Examples, batch_size: int, runner_for: RunnerFor, reused: bool
    ) -> None:
        self.runner = runner_for(examples, batch_size)
        arrays, dtypes = self.runner.step.fields_of(examples)
        self._feed = ArrayFeed(self.runner, arrays, dtypes, batch_size, reused)
        self.steps = self._feed.steps
        self.extent = f"{len(examples)} samples in batches of {self._feed.batch_size}"

    def start(self, order: Order) -> Pass:
        feed, rows = self._feed, None
        if order.shuffles or order.skip:
            every = order.permutation(feed.rows) if order.shuffles else np.arange(feed.rows)
            rows = every[order.skip * feed.batch_size :].astype(np.int32)
        return Pass(self.runner, feed.blocks(rows))


class StreamSource(Source):
    def __init__(
        self,
        stream: Stream,
        examples_of: Callable[[Any], Examples],
        runner_for: RunnerFor,
        where: str,
        batch_size: int | None = None,
    ) -> None:
        self._stream, self._examples_of, self._where = stream, examples_of, where
        self._ahead: Generator[Block, None, None] | None = None
        self.steps = stream.steps
        if not (first := stream.first()):
            raise ValueError(
                f"{where}: expected at least one batch, got none. A generator works only once."
            )
        examples = examples_of(first[0])
        is_all_there_is = self.steps == 1 and len(examples) < (batch_size or 0)
        if batch_size not in (None, len(examples)) and not is_all_there_is:
            warnings.warn(
                f"{where}: x gives whole batches of {len(examples)}, so batch_size={batch_size} "
                "has no effect. Remove it.",
                stacklevel=6,
            )
        self.extent = f"{self.steps or 'some'} batches of {len(examples)}"
        self._outline = tree.outline(examples.nest)
        self.runner = runner_for(examples, len(examples))
        block = Block.of(*self.runner.step.fields_of(examples))
        self.runner.compiled(block.fields, block.rows).check_indices(block.arrays)

    def start(self, order: Order) -> Pass:
        if self._stream.can_restart:
            return Pass(self.runner, self._blocks(order))
        # The batches read ahead of one pass begin the next. The chain keeps it from closing them.
        self._ahead = self._ahead or self._blocks(order)
        return Pass(self.runner, itertools.chain(self._ahead))

    def close(self) -> None:
        if self._ahead is not None:
            self._ahead.close()
        super().close()

    def _blocks(self, order: Order) -> Generator[Block, None, None]:
        with self._stream.during_pass():
            batches = self._stream.batches(order)
            try:
                yield from prefetched(map(self._block, batches))
            finally:
                _stop_workers(batches)

    def _block(self, batch: Any) -> Block:
        examples = self._examples_of(batch)
        if tree.outline(examples.nest) != self._outline:
            raise ValueError(
                f"{self._where}: expected each batch's (x, y, sample_weight) to be nested like "
                f"the first, {self._outline}, got {tree.outline(examples.nest)}."
            )
        arrays, dtypes = self.runner.step.fields_of(examples)
        block = Block.of(arrays, dtypes)
        # A generator may fill the same arrays again while this batch waits its turn.
        block.arrays = tuple(map(_unshared, block.arrays, arrays))
        return block


def _stop_workers(batches: Iterator[Any]) -> None:
    if isinstance(batches, Generator):
        with contextlib.suppress(ValueError):  # it is stuck, in the thread that reads ahead
            batches.close()


def _unshared(stored: Any, given: Any) -> Any:
    if isinstance(stored, StridedArray):
        return conversions.copied(stored, stored.element, "A batch") if stored is given else stored
    return stored.copy() if np.may_share_memory(stored, given) else stored
