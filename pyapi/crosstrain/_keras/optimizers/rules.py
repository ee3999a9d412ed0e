"""The optimizers, in Keras 3's forms. Further keyword arguments go to `Optimizer`."""

from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks
from crosstrain._keras.optimizers.optimizer import Optimizer


def blend(average: Variable, value: Tensor, keep: float) -> None:
    average.assign_add((value - average) * (1 - keep))


class SGD(Optimizer):
    """Gradient descent. Further keyword arguments are those of `Optimizer`.

    Args:
        learning_rate: a number or a schedule.
        momentum: the share of the last step that the next one keeps.
        nesterov: whether the momentum looks one step ahead.

    >>> x, optimizer = keras.Variable(0.0), keras.optimizers.SGD(1.0, momentum=0.5)
    >>> for _ in range(2):
    ...     optimizer.apply([-1.0], [x])
    >>> float(x)
    2.5
    """

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum = checks.number(self, "momentum", momentum, 0, 1)
        self.nesterov = nesterov

    def _first_slot_values(self) -> dict[str, float]:
        return {"momentum": 0.0} if self.momentum else {}

    def _native_step(self) -> OptimizerStep:
        kind = "sgd" if not self.momentum else "nesterov" if self.nesterov else "momentum"
        return OptimizerStep(kind, self.momentum)

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        step = -learning_rate * gradient
        for velocity in self._slots[variable]:
            velocity.assign(self.momentum * velocity + step)
            step = self.momentum * velocity + step if self.nesterov else velocity
        variable.assign_add(step)


class _TwoMoments(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = checks.number(self, "beta_1", beta_1, 0, 1)
        self.beta_2 = checks.number(self, "beta_2", beta_2, 0, 1)
        if 1 in (beta_1, beta_2):
            raise ValueError(f"{type(self).__name__}: expected beta_1 and beta_2 below 1.")
        self.epsilon = checks.number(self, "epsilon", epsilon, least=0)

    def _first_slot_values(self) -> dict[str, float]:
        return {"momentum": 0.0, "velocity": 0.0}

    def _moments(self, gradient: Tensor, variable: Variable) -> tuple[Variable, Variable]:
        first, second = self._slots[variable][:2]
        blend(first, gradient, self.beta_1)
        blend(second, ops.square(gradient), self.beta_2)
        return first, second


class Adam(_TwoMoments):
    """Divides the gradient's average by its root mean square. It also takes `Optimizer`'s keywords.

    Args:
        learning_rate: a number or a schedule.
        beta_1: the share of the gradient's average that a step keeps.
        beta_2: likewise for the squared gradient's.
        epsilon: is added to the divisor.
        amsgrad: whether it divides by the greatest root mean square so far.

    >>> x = keras.Variable([1.0, 1.0])
    >>> keras.optimizers.Adam(0.5).apply([np.array([100.0, -1.0])], [x])
    >>> x.numpy().round(3).tolist()
    [0.5, 1.5]
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self.amsgrad = amsgrad

    def _first_slot_values(self) -> dict[str, float]:
        return super()._first_slot_values() | ({"velocity_hat": 0.0} if self.amsgrad else {})

    def _native_step(self) -> OptimizerStep | None:
        return (
            None if self.amsgrad else OptimizerStep("adam", self.beta_1, self.beta_2, self.epsilon)
        )

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        first, second = self._moments(gradient, variable)
        for peak in self._slots[variable][2:]:
            second = peak.assign(ops.maximum(peak, second))
        rate = learning_rate * ops.sqrt(self._filled(self.beta_2)) / self._filled(self.beta_1)
        variable.assign_sub(rate * first / (ops.sqrt(second) + self.epsilon))


class AdamW(Adam):
    """Adam, with a weight decay that does not pass through the averages.

    Each step shrinks the weights by the share `weight_decay` times the learning rate. The other
    arguments are `Adam`'s.

    >>> optimizer = keras.optimizers.AdamW(3e-4, weight_decay=0.1)
    >>> optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        decay = checks.number(self, "weight_decay", weight_decay, least=0)
        super().__init__(
            learning_rate, beta_1, beta_2, epsilon, amsgrad, weight_decay=decay, **kwargs
        )


class Adamax(_TwoMoments):
    """Adam, with the gradient's fading peak as the divisor.

    Args:
        learning_rate: a number or a schedule.
        beta_1: the share of the gradient's average that a step keeps.
        beta_2: likewise for the peak.
        epsilon: is added to the divisor.
    """

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        first, peak = self._slots[variable]
        blend(first, gradient, self.beta_1)
        peak.assign(ops.maximum(self.beta_2 * peak, abs(gradient)))
        rate = learning_rate / self._filled(self.beta_1)
        variable.assign_sub(rate * first / (peak + self.epsilon))


class Nadam(_TwoMoments):
    """Adam with Nesterov's momentum.

    Args:
        learning_rate: a number or a schedule.
        beta_1: the share of the gradient's average that a step keeps.
        beta_2: likewise for the squared gradient's.
        epsilon: is added to the divisor.
    """

    def build(self, variables: Sequence[Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._momentum_product = self.add_variable((), "ones", name="momentum_product")

    def _momentum(self, steps_ahead: int) -> Tensor:
        return self.beta_1 * (1.0 - 0.5 * 0.96 ** ops.as_float(self.iterations + steps_ahead))

    def _begin_step(self) -> None:
        self._momentum_product.assign(self._momentum_product * self._momentum(1))

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        first, second = self._moments(gradient, variable)
        now, following, product = self._momentum(1), self._momentum(2), self._momentum_product
        ahead = first * (following / (1.0 - product * following))
        ahead += gradient * ((1.0 - now) / (1.0 - product))
        scale = ops.sqrt(second / self._filled(self.beta_2)) + self.epsilon
        variable.assign_sub(learning_rate * ahead / scale)


class Lamb(_TwoMoments):
    """Adam's direction, scaled to each weight's own norm. It suits very large batches.

    Args:
        learning_rate: a number or a schedule.
        beta_1: the share of the gradient's average that a step keeps.
        beta_2: likewise for the squared gradient's.
        epsilon: is added to the divisor.
    """

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        first, second = self._moments(gradient, variable)
        scale = ops.sqrt(second / self._filled(self.beta_2)) + self.epsilon
        direction = first / self._filled(self.beta_1) / scale
        size, length = (ops.sqrt(ops.sum(ops.square(x))) for x in (variable, direction))
        trust = ops.where((size > 0.0) & (length > 0.0), size / length, 1.0)
        variable.assign_sub(trust * learning_rate * direction)


class Lion(Optimizer):
    """Steps along the momentum's sign. It wants a rate several times lower than Adam's.

    Args:
        learning_rate: a number or a schedule.
        beta_1: the momentum's share in the direction; the rest is the gradient.
        beta_2: the share of the momentum that a step keeps.
    """

    def __init__(
        self, learning_rate: Any = 0.001, beta_1: float = 0.9, beta_2: float = 0.99, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = checks.number(self, "beta_1", checks.positive(self, "beta_1", beta_1), 0, 1)
        self.beta_2 = checks.number(self, "beta_2", beta_2, 0, 1)

    def _first_slot_values(self) -> dict[str, float]:
        return {"momentum": 0.0}

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        (momentum,) = self._slots[variable]
        direction = ops.sign(self.beta_1 * momentum + (1 - self.beta_1) * gradient)
        variable.assign_sub(learning_rate * direction)
        blend(momentum, gradient, self.beta_2)


class RMSprop(Optimizer):
    """Divides the gradient by its moving root mean square.

    Args:
        learning_rate: a number or a schedule.
        rho: the share of the mean square that a step keeps.
        momentum: the share of the last step that the next one keeps.
        epsilon: is added under the root.
        centered: whether it divides by the standard deviation instead.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho = checks.number(self, "rho", rho, 0, 1)
        self.momentum = checks.number(self, "momentum", momentum, 0, 1)
        self.epsilon = checks.positive(self, "epsilon", epsilon)
        self.centered = centered

    def _first_slot_values(self) -> dict[str, float]:
        kept = {"velocity": True, "momentum": self.momentum, "average_gradient": self.centered}
        return {name: 0.0 for name, is_kept in kept.items() if is_kept}

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        slots = self._slots[variable]
        blend(slots[0], ops.square(gradient), self.rho)
        spread: Tensor = slots[0]
        if self.centered:
            blend(slots[-1], gradient, self.rho)
            spread -= ops.square(slots[-1])
        step = learning_rate * gradient / ops.sqrt(spread + self.epsilon)
        if self.momentum:
            step = slots[1].assign(self.momentum * slots[1] + step)
        variable.assign_sub(step)


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far.

    Args:
        learning_rate: a number or a schedule.
        initial_accumulator_value: where that sum starts.
        epsilon: is added under the root.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.initial_accumulator_value = checks.number(
            self, "initial_accumulator_value", initial_accumulator_value, least=0
        )
        self.epsilon = checks.number(self, "epsilon", epsilon, least=0)

    def _first_slot_values(self) -> dict[str, float]:
        return {"accumulator": self.initial_accumulator_value}

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        squares = self._slots[variable][0].assign_add(ops.square(gradient))
        variable.assign_sub(learning_rate * gradient / ops.sqrt(squares + self.epsilon))


class Adadelta(Optimizer):
    """Scales the gradient by the root mean square of its steps, over its own.

    Args:
        learning_rate: a number or a schedule. The original method has 1.
        rho: the share of both mean squares that a step keeps.
        epsilon: is added under both roots.
    """

    def __init__(
        self, learning_rate: Any = 0.001, rho: float = 0.95, epsilon: float = 1e-7, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho = checks.number(self, "rho", rho, 0, 1)
        self.epsilon = checks.number(self, "epsilon", epsilon, least=0)

    def _first_slot_values(self) -> dict[str, float]:
        return {"accumulated_grad": 0.0, "accumulated_delta_var": 0.0}

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        gradients, steps = self._slots[variable]
        blend(gradients, ops.square(gradient), self.rho)
        step = gradient * ops.sqrt((steps + self.epsilon) / (gradients + self.epsilon))
        blend(steps, ops.square(step), self.rho)
        variable.assign_sub(learning_rate * step)
