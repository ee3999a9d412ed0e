"""Learning rates as functions of the step, which starts at 0. They run on the device."""

import math
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import ceil
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.config import Configurable


class LearningRateSchedule(Configurable):
    """Give one to an optimizer as its `learning_rate`. A subclass defines `__call__` with `ops`."""

    _kind = "optimizers.schedules"

    def __call__(self, step: Any) -> Any:
        """The rate at a step, which is an int32 tensor that counts from 0."""
        raise NotImplementedError(f"{type(self).__name__}: define __call__(step).")


class _Decay(LearningRateSchedule):
    def __init__(self, initial_learning_rate: float, decay_steps: float, name: str) -> None:
        self.initial_learning_rate = checks.number(
            self, "initial_learning_rate", initial_learning_rate, least=0
        )
        self.decay_steps = checks.positive(self, "decay_steps", decay_steps)
        self.name = name

    def _periods(self, step: Any, staircase: bool = False) -> Tensor:
        periods = ops.as_float(step) / self.decay_steps
        return ops.floor(periods) if staircase else periods


class ExponentialDecay(_Decay):
    """Multiplies the rate by `decay_rate` over each `decay_steps`; with `staircase`, in jumps.

    >>> float(keras.optimizers.schedules.ExponentialDecay(1.0, 100, 0.5)(200))
    0.25
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "ExponentialDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.decay_rate = checks.number(self, "decay_rate", decay_rate, least=0)
        self.staircase = staircase

    def __call__(self, step: Any) -> Tensor:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step, self.staircase)


class InverseTimeDecay(_Decay):
    """Divides the first rate by 1 + decay_rate · step / decay_steps; with `staircase`, in jumps."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "InverseTimeDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.decay_rate = checks.number(self, "decay_rate", decay_rate, least=0)
        self.staircase = staircase

    def __call__(self, step: Any) -> Tensor:
        slowing = 1.0 + self.decay_rate * self._periods(step, self.staircase)
        return self.initial_learning_rate / slowing


class PolynomialDecay(_Decay):
    """Falls to `end_learning_rate` in `decay_steps`, as a `power` of the share that is left.

    With `cycle`, it then starts again, each time from a lower rate.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        name: str = "PolynomialDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.end_learning_rate = checks.number(self, "end_learning_rate", end_learning_rate, 0)
        self.power = checks.number(self, "power", power, least=0)
        self.cycle = cycle

    def __call__(self, step: Any) -> Tensor:
        done = self._periods(step)
        done = done / ops.maximum(ceil(done), 1.0) if self.cycle else ops.minimum(done, 1.0)
        fall = self.initial_learning_rate - self.end_learning_rate
        return fall * (1.0 - done) ** self.power + self.end_learning_rate


def _half_cosine(done: Tensor) -> Tensor:
    return 0.5 + 0.5 * ops.cos(math.pi * done)


class CosineDecay(_Decay):
    """Falls along half a cosine in `decay_steps`, to `alpha` times the rate that it fell from.

    With a `warmup_target`, the rate first rises to that in a straight line, in `warmup_steps`.

    >>> rate = keras.optimizers.schedules.CosineDecay(0.0, 100, warmup_target=1.0, warmup_steps=10)
    >>> [round(rate(step), 3) for step in (5, 10, 60, 110)]
    [0.5, 1.0, 0.5, 0.0]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        alpha: float = 0.0,
        name: str = "CosineDecay",
        warmup_target: float | None = None,
        warmup_steps: float = 0,
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.alpha = checks.number(self, "alpha", alpha, least=0)
        self.warmup_target = warmup_target and checks.positive(self, "warmup_target", warmup_target)
        self.warmup_steps = checks.number(self, "warmup_steps", warmup_steps, least=0)

    def __call__(self, step: Any) -> Tensor:
        step, first = ops.as_float(step), self.initial_learning_rate
        if self.warmup_target is None:
            return first * self._decayed(step)
        rising = first + (self.warmup_target - first) * (step / (self.warmup_steps or 1))
        falling = self.warmup_target * self._decayed(step - self.warmup_steps)
        return ops.where(step < self.warmup_steps, rising, falling)

    def _decayed(self, step: Tensor) -> Tensor:
        return self.alpha + (1 - self.alpha) * _half_cosine(ops.minimum(self._periods(step), 1.0))


class CosineDecayRestarts(_Decay):
    """`CosineDecay` again and again, each time `t_mul` times as long and `m_mul` times as high."""

    def __init__(
        self,
        initial_learning_rate: float,
        first_decay_steps: float,
        t_mul: float = 2.0,
        m_mul: float = 1.0,
        alpha: float = 0.0,
        name: str = "SGDRDecay",
    ) -> None:
        self.first_decay_steps = checks.positive(self, "first_decay_steps", first_decay_steps)
        super().__init__(initial_learning_rate, first_decay_steps, name)
        self.t_mul = checks.positive(self, "t_mul", t_mul)
        self.m_mul = checks.number(self, "m_mul", m_mul, least=0)
        self.alpha = checks.number(self, "alpha", alpha, least=0)

    def __call__(self, step: Any) -> Tensor:
        time, growth = self._periods(step), self.t_mul
        if growth == 1:
            restarts = ops.floor(time)
            done = time - restarts
        else:
            # The nudge keeps a rounded logarithm from putting off a restart that is due.
            restarts = ops.floor(ops.log1p(time * (growth - 1)) * ((1 + 3e-7) / math.log(growth)))
            length = growth**restarts
            done = (time - (length - 1.0) / (growth - 1)) / length
        height = self.m_mul**restarts * _half_cosine(done)
        return self.initial_learning_rate * (self.alpha + (1 - self.alpha) * height)


class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` holds up to and including the step `boundaries[i]`."""

    def __init__(
        self, boundaries: Sequence[float], values: Sequence[float], name: str = "PiecewiseConstant"
    ) -> None:
        self.boundaries = [checks.number(self, "boundaries", x) for x in boundaries]
        self.values = [checks.number(self, "values", x, least=0) for x in values]
        self.name = name
        if len(values) != len(boundaries) + 1 or self.boundaries != sorted(self.boundaries):
            raise ValueError(
                "PiecewiseConstantDecay: expected rising boundaries, and one more value than "
                f"boundaries, got {list(boundaries)} and {list(values)}."
            )

    def __call__(self, step: Any) -> Tensor:
        rate = ops.as_float(self.values[0])
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = ops.where(ops.greater(step, math.floor(boundary)), value, rate)
        return rate
