"""Runs one traced step over blocks of samples, many steps per native call."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.dtypes import DTYPES, size_of
from crosstrain._graph.ops.batches import Samples, load_batch
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import BatchStore, trace
from crosstrain._graph.variable import Variable
from crosstrain._plan.plan import Plan
from crosstrain._plan.profile import Profile, profile
from crosstrain._plan.segments import Segments
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Buffer
from crosstrain._training.blocks import Block, Field
from crosstrain._training.index_limits import IndexLimit, index_limits
from crosstrain._training.process_group import ALONE, ProcessGroup
from crosstrain._training.shard import Shard, sharding
from crosstrain._training.stage import Stage
from crosstrain._training.wide_integers import refuse_exact_uses

# How long native code runs before Python looks at Ctrl-C and the progress bar.
SLICE_SECONDS = 0.1
_MOST_PLANS = 256  # which share one arena
_OUTPUT_BYTES = 1 << 22  # collected between downloads, unless one step needs more

StepFunction = Callable[[list[Tensor]], Sequence[Tensor]]
Outputs = list[NDArray[Any]]


@dataclass
class CompiledStep:
    plan: Plan
    inputs: list[Samples]  # the fields, then the order
    outputs: list[Samples]
    limits: list[IndexLimit]
    shard: Shard
    changed: list[Variable]  # by each rank alike
    seconds: float = SLICE_SECONDS  # what a step took last time

    @property
    def most_steps(self) -> int:
        output_bytes = sum(map(_row_bytes, self.outputs))
        return max(_OUTPUT_BYTES // output_bytes, 1) if output_bytes else 2**30

    def check_indices(self, arrays: Sequence[NDArray[Any]]) -> None:
        for limit in self.limits:
            limit.check(arrays, self.plan.workspace)


def _row_bytes(samples: Samples) -> int:
    return samples.size * size_of(samples.dtype)


class Runner:
    """`step` is traced for each shape of batch. It changes variables, and may return tensors.

    Every rank of a process group is given the same blocks, and traces the step on its own shard.
    With `has_fixed_shard`, the step takes no other size, and the batch leads its random draws.
    """

    def __init__(
        self,
        step: StepFunction,
        workspace: Workspace,
        fuse: bool = True,
        process_group: ProcessGroup = ALONE,
        has_fixed_shard: bool = False,
    ) -> None:
        self.process_group = process_group
        self._has_fixed_shard = has_fixed_shard
        self.workspace = workspace
        self.stage = Stage(workspace)
        self._step = step
        self._fuses = fuse
        self._compiled: dict[tuple[tuple[Field, ...], int, Hashable], CompiledStep] = {}
        self.variant: Hashable = None  # whatever else decides what `step` traces
        self.before_tracing: Callable[[], None] = lambda: None  # may update `variant`
        self.after_tracing: Callable[[], Any] = lambda: None
        self._row = Variable(0, trainable=False, name="row")
        self._output_row = Variable(0, trainable=False, name="output_row")

    @property
    def cursors(self) -> tuple[Variable, Variable]:
        return self._row, self._output_row

    def compiled(self, fields: tuple[Field, ...], rows: int) -> CompiledStep:
        """The least recently used plan makes way for a new one."""
        with self.workspace.device.lock:
            if (fields, rows, self.variant) not in self._compiled:
                self.before_tracing()
            key = fields, rows, self.variant
            found = self._compiled.pop(key, None) or self._compile(fields, rows)
            self._compiled[key] = found
            if len(self._compiled) > _MOST_PLANS:
                del self._compiled[next(iter(self._compiled))]
        return found

    def forget_plans(self) -> None:
        """For when `step` would now trace something else."""
        self._compiled = {}

    def run(self, block: Block, row: int, most: int) -> tuple[int, int, Outputs]:
        """Run up to `most` steps from `row`, for about one slice of time.

        Returns the steps run, the rows used, and each output of the steps, stacked.
        """
        rows = min(block.batch_size, block.rows - row)
        with self.workspace.device.lock:
            compiled = self.compiled(block.fields, rows)
            if not block.checked:
                compiled.check_indices(block.arrays)
                block.checked = True
            affordable = math.ceil(SLICE_SECONDS / compiled.seconds)
            steps = min(most, (block.rows - row) // rows, compiled.most_steps, affordable)
            program, buffers = self._prepare(compiled, block, row)
            start = time.perf_counter()
            if self.process_group.size > 1:
                steps = self._run_on_all_ranks(compiled, program, steps, f"a batch of {rows}")
            else:
                program.run(steps)
                compiled.plan.wait()
            compiled.seconds = max((time.perf_counter() - start) / steps, 1e-7)
            outputs = [
                buffer.read((steps, *each.shape), DTYPES[each.dtype].numpy)
                for buffer, each in zip(buffers, compiled.outputs, strict=True)
            ]
        return steps, steps * rows, outputs

    def _run_on_all_ranks(
        self, compiled: CompiledStep, program: Segments, most: int, doing: str
    ) -> int:
        """Afterwards all ranks hold the same state, sums included. Returns the steps run."""
        process_group, sums = self.process_group, compiled.shard.sums
        steps = min(process_group.agree(doing, most))
        try:
            for variable in sums if process_group.rank else ():
                variable.assign(np.zeros(variable.shape))
            program.run(steps)
            compiled.plan.wait()
            process_group.add_up(sums)
            process_group.keep_equal(compiled.changed)
        except BaseException as error:
            process_group.abort(error)
        return steps

    def profile(self, block: Block) -> Profile:
        """Time the step on the block's first batch, and leave every variable as it was."""
        with self.workspace.device.lock:
            compiled = self.compiled(block.fields, min(block.batch_size, block.rows))
            return profile(compiled.plan, lambda: self._prepare(compiled, block, 0)[0])

    def _prepare(
        self, compiled: CompiledStep, block: Block, row: int
    ) -> tuple[Segments, list[Buffer]]:
        """The program, set to start at `row`, and where its outputs will lie."""
        addresses = dict(zip(compiled.inputs, self.stage.show(block), strict=True))
        buffers = [
            self.stage.buffer(("output", slot), compiled.most_steps * _row_bytes(each))
            for slot, each in enumerate(compiled.outputs)
        ]
        addresses.update(zip(compiled.outputs, (b.address for b in buffers), strict=True))
        program = compiled.plan.program(addresses)
        self._row.assign(row + compiled.shard.start)
        if buffers:
            self._output_row.assign(0)
        return program, buffers

    def _compile(self, fields: tuple[Field, ...], rows: int) -> CompiledStep:
        inputs = [Samples(field.row_shape, field.stored_dtype) for field in fields]
        order, dtypes = Samples((), "int32"), [field.dtype for field in fields]
        outputs = []
        shard = Shard(self.process_group, rows)
        if self.process_group.size > 1 and not self._has_fixed_shard:
            # A trace on the whole batch, only to see the shapes of its draws.
            with trace(), sharding(Shard(ALONE, rows, shard.draws)):
                self._step(load_batch(rows, self._row, order, inputs, dtypes))
        with trace() as effects, sharding(shard):
            batch = load_batch(shard.rows, self._row, order, inputs, dtypes)
            results = self._step(list(batch))
            changed = shard.settle(effects)
            for result in map(ops.as_tensor, results):
                outputs.append(Samples(result.shape, result.dtype))
                if result.size:
                    stacked = ops.expand_dims(result, 0)
                    effects.stores.append(BatchStore(outputs[-1], stacked, self._output_row))
            self._row.assign_add(rows)
            if outputs:
                self._output_row.assign_add(1)
        roots = effects.tensors
        limits = index_limits(roots, batch)
        rounded = {x: "The data" for x, f in zip(batch, fields, strict=True) if f.is_rounded}
        for limit in limits:  # its own check names the value
            rounded.pop(batch[limit.field], None)
        refuse_exact_uses(rounded, roots)
        plan = Plan([], effects, self.workspace, self._fuses)
        self.after_tracing()
        return CompiledStep(plan, [*inputs, order], outputs, limits, shard, changed)


class Pass:
    """One trip through some blocks, which the caller takes a stretch at a time."""

    def __init__(self, runner: Runner, blocks: Iterable[Block]) -> None:
        self.steps_done = 0
        self.rows_done = 0
        self.runner = runner
        self._blocks = iter(blocks)
        self._block: Block | None = None
        self._row = 0

    def has_more(self) -> bool:
        while self._block is None or self._row == self._block.rows:
            self._block, self._row = next(self._blocks, None), 0
            if self._block is None:
                return False
        return True

    def advance(self, most: int | None = None) -> list[Outputs]:
        """Run whole steps for about one slice of time: at least one, and at most `most`.

        Returns what `Runner.run` collected, for each of its calls.
        """
        deadline = time.perf_counter() + SLICE_SECONDS / 2
        last = self.steps_done + (2**62 if most is None else most)
        collected = []
        while self.steps_done < last and self.has_more():
            assert self._block
            steps, rows, outputs = self.runner.run(self._block, self._row, last - self.steps_done)
            self.steps_done += steps
            self.rows_done += rows
            self._row += rows
            collected.append(outputs)
            # Ranks must return together, and their clocks differ.
            if self.runner.process_group.size > 1 or time.perf_counter() > deadline:
                break
        return collected

    def next_batch(self) -> Block:
        """A copy of the batch that would run next."""
        self.has_more()
        assert self._block
        return self._block.batch_at(self._row)

    def close(self) -> None:
        """Stop whatever prepares the blocks."""
        self._block = None
        if close := getattr(self._blocks, "close", None):
            close()
