"""A matrix of weights or biases, and its update: inc = mom·inc - eps·(gradient + wc·w)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crosstrain._convnet.schedules import Schedule
from crosstrain._graph import ops
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Tensor, scope
from crosstrain._graph.variable import Variable
from crosstrain._jobs.layouts import Layout


class Learning(NamedTuple):
    schedule: Schedule
    momentum: float
    decay: float = 0.0
    period: int = 1  # in minibatches
    constraint: Callable[[Tensor], Tensor] | None = None


@dataclass(eq=False)
class Weights:
    layer: str
    role: str  # "weights[N]" or "biases"
    layout: Layout
    learning: Learning
    deviation: float = 0.0
    start: float = 0.0
    state: dict[str, Variable] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape)

    def allocate(self, generator: np.random.Generator) -> None:
        zeros = np.zeros(self.layout.inner_shape, np.float32)
        value = zeros + self.start
        if self.deviation:
            noise = generator.standard_normal(self.layout.shape, np.float32)
            value = self.layout.array_in(noise * self.deviation)
        arrays = {"value": value, "increment": zeros}
        if self.learning.period > 1:
            arrays["gradients"] = zeros
        self.state = {
            part: Variable(array, name=f"{self.layer}/{self.role}/{part}")
            for part, array in arrays.items()
        }


class Optimizer:
    def __init__(self, weights: Sequence[Weights]) -> None:
        self.learners = [each for each in weights if each.learning.schedule.base]
        self.steps = Variable(0, trainable=False, name="steps")
        self._rates = {each.learning.schedule: Variable(0.0, name="eps") for each in self.learners}

    def set_progress(self, progress: float) -> None:
        for schedule, rate in self._rates.items():
            rate.assign(schedule.at(progress))

    def apply(self, gradients: Sequence[Tensor | None]) -> None:
        for weights, gradient in zip(self.learners, gradients, strict=True):
            learning, value = weights.learning, weights.state["value"]
            gradient = ops.full(value.shape, 0.0) if gradient is None else gradient
            rate = self._rates[learning.schedule]
            with scope(weights.layer):
                if learning.period > 1 or learning.constraint:
                    self._compose(weights, gradient, rate)
                    continue
                if learning.decay:
                    gradient = gradient + value * learning.decay
            state = value, weights.state["increment"]
            OptimizerStep("momentum", learning.momentum).apply(gradient, rate, self.steps, state)
        self.steps.assign_add(1)

    def _compose(self, weights: Weights, gradient: Tensor, rate: Tensor) -> None:
        """What the update kernel cannot do."""
        learning, state = weights.learning, weights.state
        if learning.period > 1:
            is_due = (self.steps + 1) % learning.period == 0
            total = state["gradients"] + gradient
            state["gradients"].assign(ops.where(is_due, 0.0, total))
            gradient = total / learning.period
        gradient = gradient + state["value"] * learning.decay
        increment = state["increment"] * learning.momentum - gradient * rate
        value = state["value"] + increment
        if learning.constraint:
            value = learning.constraint(value)
        for part, new in (("increment", increment), ("value", value)):
            state[part].assign(ops.where(is_due, new, state[part]) if learning.period > 1 else new)
