"""Runs a net over its data: forward only, or with updates. Both drive the common runner."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe.data.feed import Feed
from crosstrain._caffe.network import Flow, Network
from crosstrain._caffe.schema import Message
from crosstrain._caffe.updates import Optimizer, zeros_like
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import trace
from crosstrain._graph.variable import Variable
from crosstrain._jobs.layouts import channels_first
from crosstrain._jobs.text import JobError
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._training.process_group import ALONE, current_process_group
from crosstrain._training.runner import Outputs, Pass, Runner
from crosstrain._training.shard import whole_batch_gradients, whole_batch_mean


class Stretch(NamedTuple):
    """The results of some steps in a row, one row for each."""

    losses: NDArray[Any]
    outputs: Outputs
    rates: NDArray[Any] | None = None
    norms: NDArray[Any] | None = None


class Forward:
    def __init__(self, network: Network, feed: Feed, workspace: Workspace) -> None:
        self._current = process_group = current_process_group() if feed.ranks > 1 else ALONE
        for layer in network.layers:
            if layer.spec.type == "Input":
                raise layer.error(
                    "an Input layer has no data to read. Use a Data, ImageData or HDF5Data layer, "
                    "or feed this net through crosstrain.caffe.Net."
                )
        self.network = network
        self.feed = feed
        self._runner = Runner(
            self._step, workspace, process_group=process_group, has_fixed_shard=True
        )
        self._draw = Variable(0, trainable=False, name="draw")

    def stretches(self, steps: range) -> Iterator[Stretch]:
        with self._pass(steps) as trip:
            while trip.has_more():
                for losses, *outputs in trip.advance():
                    yield Stretch(losses, outputs)

    @contextlib.contextmanager
    def _pass(self, steps: range) -> Iterator[Pass]:
        self._draw.assign(steps.start % 2**31)
        with contextlib.closing(Pass(self._runner, self.feed.blocks(steps))) as trip:
            try:
                yield trip
            except IndexError as error:  # a kernel met a label that the net itself computed
                raise JobError(f"{self.network.place}: layer {error}") from None

    def _step(self, batch: list[Tensor]) -> list[Tensor]:
        network = self.network
        seed = ops.full((), network.seed % 2**31, "int32")
        flow = network.run(Flow({}, self.feed.sorted(batch), seed, self._draw))
        loss = flow.loss
        flow.update_statistics()
        reports = self._learn(loss)
        loss = whole_batch_mean(loss)  # so that all ranks stop together if it is not finite
        self._draw.assign_add(1)
        outputs = (ops.cast(flow.blobs[name], "float32") for name in network.outputs)
        return [loss, *map(channels_first, outputs), *reports]

    def _learn(self, loss: Tensor) -> list[Tensor]:
        return []


class Trial(Forward):
    """The training net's loss on one batch, on this rank alone. It changes no statistics."""

    def __init__(self, network: Network, feed: Feed, step: int, workspace: Workspace) -> None:
        """It reads the batch at once, before the training's thread is busy with the streams."""
        own = Feed(network.streams, workspace.device, 0)
        own.offsets = {stream: feed.position(stream, step) for stream in feed.streams}
        super().__init__(network, own, workspace)
        (self._block,) = own.blocks(range(1))

    def loss(self) -> float:
        _, _, (losses,) = self._runner.run(self._block, 0, 1)
        return float(losses[0])

    def _step(self, batch: list[Tensor]) -> list[Tensor]:
        with trace():  # whose effects are dropped
            return super()._step(batch)[:1]


class Training(Forward):
    """With an iter_size, each step adds to sums of gradients, and another plan applies them."""

    def __init__(self, network: Network, feed: Feed, workspace: Workspace, solver: Message) -> None:
        super().__init__(network, feed, workspace)
        self.optimizer = Optimizer(solver, network.parameters, network.compute_dtype == "float16")
        self._passes: int = solver.iter_size
        self._sums = list(map(zeros_like, self.optimizer.learning)) if self._passes > 1 else []
        self._update: Plan | None = None
        if self._passes > 1:
            with trace() as effects:
                reports = self.optimizer.apply(self._sums)
                for total in self._sums:
                    total.assign(ops.full(total.shape, 0.0))
            self._update = Plan(reports, effects, workspace)

    @contextlib.contextmanager
    def running(self, iterations: range) -> Iterator[None]:
        steps = range(iterations.start * self._passes, iterations.stop * self._passes)
        with self._pass(steps) as self._trip:
            yield

    def advance(self, most: int) -> list[Stretch]:
        """At least one iteration, and at most `most`."""
        count = len(self.network.outputs)
        if self._update is None:
            return [
                Stretch(losses, rest[:count], *rest[count:])
                for losses, *rest in self._trip.advance(most)
            ]
        last, results = self._trip.steps_done + self._passes, []
        while self._trip.steps_done < last:
            results += self._trip.advance(last - self._trip.steps_done)
        loss = np.concatenate([each[0] for each in results]).mean(keepdims=True, dtype=np.float64)
        outputs = [output[-1:] for output in results[-1][1:]]
        reports = self._update()
        self._current.keep_equal([parameter.variable for parameter in self.optimizer.learning])
        return [Stretch(loss, outputs, *(report[None] for report in reports))]

    def _learn(self, loss: Tensor) -> list[Tensor]:
        variables = [parameter.variable for parameter in self.optimizer.learning]
        state = [parameter.variable for parameter in self.network.parameters]
        if scaling := self.optimizer.scaling:
            loss = loss * scaling.scale
        summed = whole_batch_gradients(loss, variables, state)
        found = [
            ops.full(variable.shape, 0.0) if gradient is None else gradient
            for variable, gradient in zip(variables, summed, strict=True)
        ]
        if self._passes == 1:
            return self.optimizer.apply(found)
        for total, gradient in zip(self._sums, found, strict=True):
            total.assign_add(gradient)
        return []


def named_values(network: Network, outputs: Outputs) -> Iterator[tuple[str, float, float]]:
    """The name, value and loss weight of every element of one step's outputs."""
    for name, output in zip(network.outputs, outputs, strict=True):
        for value in np.ravel(output).tolist():
            yield name, value, network.loss_weights[name]


class Means:
    """Of the loss and the outputs, over the stretches added."""

    def __init__(self) -> None:
        self._steps = 0
        self._sums: list[Any] = []

    def add(self, stretch: Stretch) -> None:
        with np.errstate(invalid="ignore"):
            sums = [each.sum(0, np.float64) for each in (stretch.losses, *stretch.outputs)]
            self._sums = list(map(np.add, self._sums, sums)) if self._steps else sums
        self._steps += len(stretch.losses)

    @property
    def loss(self) -> float:
        return self._sums[0] / self._steps

    @property
    def outputs(self) -> Outputs:
        return [total / self._steps for total in self._sums[1:]]
