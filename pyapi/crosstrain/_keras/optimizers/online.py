"""Optimizers from online learning, which derive the weights from running sums."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks
from crosstrain._keras.optimizers.optimizer import Optimizer
from crosstrain._keras.optimizers.rules import blend


class Ftrl(Optimizer):
    """Follow the regularised leader. With an L1 penalty, it makes wide linear models sparse.

    Args:
        learning_rate: a number or a schedule.
        learning_rate_power: the power of the sum of squared gradients in the rate; at most 0.
        initial_accumulator_value: where that sum starts.
        l1_regularization_strength: a weight stays 0 while its sum of gradients is below this.
        l2_regularization_strength: damps the steps.
        l2_shrinkage_regularization_strength: an L2 penalty, which is added to the gradient.
        beta: damps the first steps.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.learning_rate_power = checks.number(
            self, "learning_rate_power", learning_rate_power, most=0
        )
        self.initial_accumulator_value = checks.number(
            self, "initial_accumulator_value", initial_accumulator_value, least=0
        )
        self.l1_regularization_strength = checks.number(
            self, "l1_regularization_strength", l1_regularization_strength, least=0
        )
        self.l2_regularization_strength = checks.number(
            self, "l2_regularization_strength", l2_regularization_strength, least=0
        )
        self.l2_shrinkage_regularization_strength = checks.number(
            self, "l2_shrinkage_regularization_strength", l2_shrinkage_regularization_strength, 0
        )
        self.beta = checks.number(self, "beta", beta, least=0)

    def _first_slot_values(self) -> dict[str, float]:
        return {"accumulator": self.initial_accumulator_value, "linear": 0.0}

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        squares, linear = self._slots[variable]
        before = squares**-self.learning_rate_power / learning_rate
        after = (
            squares.assign_add(ops.square(gradient)) ** -self.learning_rate_power / learning_rate
        )
        pull = 2 * self.l2_shrinkage_regularization_strength - (after - before)
        linear.assign_add(gradient + pull * variable)
        curvature = after + self.beta / learning_rate + 2 * self.l2_regularization_strength
        threshold = self.l1_regularization_strength
        variable.assign((clip(linear, -threshold, threshold) - linear) / curvature)


class ScheduleFreeAdamW(Optimizer):
    """Averages its own iterates, in place of lowering the learning rate on a schedule.

    As in Keras, the model's weights lie between the last iterate and the average of them all.

    Args:
        learning_rate: a number.
        beta_1: the average's share in the weights.
        beta_2: the share of the mean squared gradient that a step keeps.
        epsilon: is added to the divisor.
        warmup_steps: over so many steps, the rate rises from zero.
    """

    def __init__(
        self,
        learning_rate: Any = 0.0025,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        warmup_steps: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = checks.number(self, "beta_1", checks.positive(self, "beta_1", beta_1), 0, 1)
        self.beta_2 = checks.below_one(self, "beta_2", beta_2)
        self.epsilon = checks.number(self, "epsilon", epsilon, least=0)
        self.warmup_steps = checks.count(self, "warmup_steps", warmup_steps, least=0)

    def _first_slot_values(self) -> dict[str, float]:
        return {"momentum": 0.0, "velocity": 0.0}

    def _new_slots(self, variable: Variable) -> tuple[Variable, ...]:
        iterate, squares = super()._new_slots(variable)
        return iterate.assign(variable), squares

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        iterate, squares = self._slots[variable]
        time, share = ops.as_float(self.iterations + 1), self.beta_1
        rate = learning_rate * ops.minimum(time / max(self.warmup_steps, 1), 1.0)
        average = (variable - (1 - share) * iterate) / share
        blend(squares, ops.square(gradient), self.beta_2)
        scale = ops.sqrt(squares / self._filled(self.beta_2)) + self.epsilon
        iterate.assign_sub(rate * gradient / scale)
        average += (iterate - average) / time
        variable.assign((1 - share) * iterate + share * average)
