"""Runs a net over one data batch at a time, on the common runner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._convnet.network import Flow, Network
from crosstrain._convnet.weights import Optimizer
from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Total
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Device
from crosstrain._training.blocks import Block
from crosstrain._training.runner import Pass, Runner

_DTYPES = "float32", "int32"


class Trainer:
    """Its results have a row for each cost layer: the sums of the loss and of both errors."""

    def __init__(self, network: Network, mean: NDArray[Any], mini: int, device: Device) -> None:
        network.allocate(device.uses_host_memory)
        self.network = network
        self.optimizer = Optimizer(network.weights)
        self._mean = mean
        self._mini = mini
        self._totals = [[Total(name) for _ in range(3)] for name in network.cost_names]
        workspace = Workspace(device)
        self._training = Runner(self._train_step, workspace)
        self._testing = Runner(self._test_step, workspace)

    def block(self, images: NDArray[Any], labels: NDArray[Any]) -> Block:
        """For a test, the images have an axis of views."""
        views = images.shape[1] if images.ndim == 5 else 1
        return Block.of([images, labels], _DTYPES, max(self._mini // views, 1))

    def train(self, block: Block, progress: float) -> NDArray[np.float64]:
        self.optimizer.set_progress(progress)
        return self._run(self._training, block)

    def test(self, block: Block) -> NDArray[np.float64]:
        return self._run(self._testing, block)

    def _run(self, runner: Runner, block: Block) -> NDArray[np.float64]:
        for row in self._totals:
            for total in row:
                total.assign(0.0)
        trip = Pass(runner, [block])
        while trip.has_more():
            trip.advance()
        return np.array([[total.numpy() for total in row] for row in self._totals])

    def _train_step(self, batch: list[Tensor]) -> list[Tensor]:
        flow = self._forward(Flow(batch[0] - self._mean, batch[1], self.optimizer.steps))
        values = [weights.state["value"] for weights in self.optimizer.learners]
        self.optimizer.apply(gradients(flow.objective, values))
        return []

    def _test_step(self, batch: list[Tensor]) -> list[Tensor]:
        self._forward(Flow(ops.reshape(batch[0], (-1, *self._mean.shape)) - self._mean, batch[1]))
        return []

    def _forward(self, flow: Flow) -> Flow:
        self.network.run(flow)
        for totals, costs in zip(self._totals, flow.costs.values(), strict=True):
            for total, values in zip(totals, costs, strict=True):
                total.add(values)
        return flow
