"""The base class of optimizers: clipping, decay, accumulation, constraints and averaging."""

import dataclasses
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import untraced
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks, initializers
from crosstrain._keras.config import is_ours, nested_config
from crosstrain._keras.engine.signatures import parameters_of, takes_any_keyword
from crosstrain._keras.engine.stateless import StatelessScope, paired
from crosstrain._keras.names import automatic_name, refuse_arguments
from crosstrain._keras.optimizers.schedules import LearningRateSchedule
from crosstrain._keras.optimizers.state import OptimizerState, path_of
from crosstrain._plan.eager import as_one_step
from crosstrain._training.loss_scaling import only_if

_Pairs = list[tuple[Tensor, Variable]]


class Optimizer(OptimizerState):
    """Turns gradients into changes of variables. Every optimizer takes these arguments.

    A subclass extends `build` to make its state, and defines `update_step`.

    Args:
        learning_rate: a number, a `LearningRateSchedule`, or a function without arguments.
        weight_decay: each step shrinks the weights by this share, times the learning rate.
        clipnorm: the greatest norm of each variable's gradient.
        clipvalue: the greatest size of a gradient's element.
        global_clipnorm: the greatest norm of all the gradients together.
        use_ema: whether to keep moving averages of the weights, which `fit` leaves in their place.
        ema_momentum: the share of an average that a step keeps.
        ema_overwrite_frequency: after every so many steps, the averages replace the weights.
        loss_scale_factor: multiplies the loss, and divides the gradients again.
        gradient_accumulation_steps: it updates once in so many steps, with their mean gradient.
        name: by default, made from the class's.
    """

    _kind = "optimizers"

    def __init__(
        self,
        learning_rate: Any,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        where = type(self).__name__
        if "lr" in kwargs:
            raise TypeError(f"{where}: got the unknown argument 'lr'. It is called learning_rate.")
        refuse_arguments(where, kwargs)
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError(f"{where}: expected only one of clipnorm, clipvalue, global_clipnorm.")
        self.name = name or automatic_name(where)
        self.weight_decay = weight_decay and checks.number(self, "weight_decay", weight_decay, 0)
        self.clipnorm = clipnorm and checks.positive(self, "clipnorm", clipnorm)
        self.clipvalue = clipvalue and checks.positive(self, "clipvalue", clipvalue)
        self.global_clipnorm = global_clipnorm and checks.positive(
            self, "global_clipnorm", global_clipnorm
        )
        self.loss_scale_factor = loss_scale_factor and checks.positive(
            self, "loss_scale_factor", loss_scale_factor
        )
        self.use_ema = use_ema
        self.ema_momentum = checks.number(self, "ema_momentum", ema_momentum, 0, 1)
        self.ema_overwrite_frequency = ema_overwrite_frequency and checks.count(
            self, "ema_overwrite_frequency", ema_overwrite_frequency
        )
        self.gradient_accumulation_steps = gradient_accumulation_steps and checks.count(
            self, "gradient_accumulation_steps", gradient_accumulation_steps, least=2
        )

        self.built = False
        self._iterations = self._new_variable(0, "int32", "iteration")  # calls of `apply`
        self._learning_rate: Any = learning_rate
        if not callable(learning_rate):
            rate = self._checked_rate(learning_rate)
            self._learning_rate = self._new_variable(rate, "float32", "learning_rate")
        self._state: list[Variable] = []
        self._indices: dict[Variable, int] = {}
        self._slots: dict[Variable, tuple[Variable, ...]] = {}
        self._averages: dict[Variable, Variable] = {}
        self._accumulators: dict[Variable, Variable] = {}
        self._undecayed: set[Variable] = set()
        self._undecayed_names: list[str] = []

    @property
    def _rules(self) -> list["Optimizer"]:
        """The optimizers that make its updates, each with a learning rate of its own."""
        return [self]

    @property
    def _trained(self) -> list[Variable]:
        """The variables that it was built for."""
        return list(self._indices)

    @property
    def _settings(self) -> dict[str, Any]:
        """What a traced step holds as constants."""
        numbers = {k: x for k, x in vars(self).items() if isinstance(x, int | float)}
        return numbers | dict(built=None, schedule=callable(rate := self._learning_rate) and rate)

    @property
    def iterations(self) -> Tensor:
        """How many updates have been made."""
        if not self.gradient_accumulation_steps:
            return self._iterations
        return self._iterations // self.gradient_accumulation_steps

    @property
    def learning_rate(self) -> Any:
        """A variable, which can be set; or under a schedule, its present value."""
        rate = self._learning_rate
        if isinstance(rate, Variable):
            return rate
        value = (
            rate(ops.as_tensor(self._iterations))
            if isinstance(rate, LearningRateSchedule)
            else rate()
        )
        return ops.reshape(ops.as_float(value), ())

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value):
            self._learning_rate = value
        elif callable(self._learning_rate):
            raise TypeError(
                f"{type(self).__name__}: a number cannot replace a schedule. For ReduceLROnPlateau "
                "or LearningRateScheduler, give the optimizer a number from the start."
            )
        else:
            self._learning_rate.assign(self._checked_rate(value))

    def _checked_rate(self, value: Any) -> float:
        if isinstance(value, Tensor | np.ndarray) and not value.shape:
            value = float(value)
        return checks.number(self, "learning_rate", value, least=0)

    def build(self, variables: Sequence[Variable]) -> None:
        """Make the state for these variables. `apply` does so when it is first called."""
        if self.built:
            return
        self._indices = {variable: index for index, variable in enumerate(variables)}
        for variable in variables:
            if self.use_ema:
                self._averages[variable] = self.add_variable_from_reference(variable, "average")
        for variable in variables:
            if self.gradient_accumulation_steps:
                accumulator = self.add_variable_from_reference(variable, "gradient_accumulator")
                self._accumulators[variable] = accumulator
        for variable in variables:
            self._slots[variable] = self._new_slots(variable)
        self.built = True

    def _new_slots(self, variable: Variable) -> tuple[Variable, ...]:
        return tuple(
            self.add_variable_from_reference(variable, name, initializers.Constant(value))
            for name, value in self._first_slot_values().items()
        )

    def _first_slot_values(self) -> dict[str, float]:
        """What the optimizer keeps for each element of each variable."""
        return {}

    def _get_variable_index(self, variable: Variable) -> int:
        return self._indices[variable]

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spare these variables, and those whose name has one of these regular expressions."""
        if self.built:
            raise ValueError("exclude_from_weight_decay: call it before the optimizer is built.")
        self._undecayed, self._undecayed_names = set(var_list or ()), list(var_names or ())

    def _decay_of(self, variable: Variable) -> float:
        is_named = any(re.search(pattern, variable.name) for pattern in self._undecayed_names)
        return 0.0 if is_named or variable in self._undecayed else self._decay_rate(variable) or 0.0

    def _decay_rate(self, variable: Variable) -> float | None:
        return self.weight_decay

    def _filled(self, beta: float) -> Tensor:
        """The weight that an average which began at zero has given to values so far."""
        return 1.0 - ops.power(beta, ops.as_float(self.iterations + 1))

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        """Assign one variable's new value, and that of the state for it. It is traced."""
        raise NotImplementedError(
            f"{type(self).__name__}: define update_step(gradient, variable, learning_rate)."
        )

    def assign(self, variable: Variable, value: Any) -> None:
        """As `variable.assign(value)`."""
        variable.assign(value)

    def assign_add(self, variable: Variable, value: Any) -> None:
        """As `variable.assign_add(value)`."""
        variable.assign_add(value)

    def assign_sub(self, variable: Variable, value: Any) -> None:
        """As `variable.assign_sub(value)`."""
        variable.assign_sub(value)

    def _native_step(self) -> OptimizerStep | None:
        """The same update as `update_step`, if the kernels know it."""
        return None

    def _begin_step(self) -> None:
        """Advance the state that all variables share."""

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Tensor:
        """`apply`, for pairs of a gradient and its variable. Returns the count of calls."""
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self._iterations

    def scale_loss(self, loss: Any) -> Any:
        """The loss to take gradients of. `apply` undoes its scale."""
        return loss * self.loss_scale_factor if self.loss_scale_factor else loss

    def apply(
        self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None
    ) -> None:
        """Update the variables: now, or inside a trace, each time that the step runs.

        `grads` has a tensor or None for each variable; by default, for each that it was built for.

        >>> x = keras.Variable(1.0)
        >>> keras.optimizers.SGD(0.25).apply([2.0], [x])
        >>> float(x)
        0.5
        """
        if not len(grads):
            return
        variables = list(self._indices if trainable_variables is None else trainable_variables)
        if variables and not self.built:
            with untraced():
                self.build(variables)
        with as_one_step():
            self._step(self._paired(grads, variables))

    def stateless_apply(
        self,
        optimizer_variables: Sequence[Any],
        grads: Sequence[Any],
        trainable_variables: Sequence[Any],
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`apply` as a pure function of values, for the variables that it was built for.

        Returns the new values of those, and of its own `variables`. It changes none of them.
        """
        if not self.built:
            raise ValueError(f"{self.name}: it has no state yet. Call build(variables) first.")
        with StatelessScope(
            paired(self.name, "optimizer_variables", self.variables, optimizer_variables)
            + paired(self.name, "trainable_variables", self._trained, trainable_variables)
        ) as scope:
            self.apply(grads)
        return scope._values_of(self._trained), scope._values_of(self.variables)

    def _unscaled(self, pairs: _Pairs) -> _Pairs:
        if not self.loss_scale_factor:
            return pairs
        return [(g if _is_overwritten(x) else g / self.loss_scale_factor, x) for g, x in pairs]

    def _overwrite(self, pairs: _Pairs) -> None:
        """Of gradients that accumulate, such a variable takes the greatest, as a scale needs."""
        steps = self.gradient_accumulation_steps
        for gradient, variable in pairs:
            if steps:
                is_due, peak = (self._iterations + 1) % steps == 0, self._accumulators[variable]
                greatest = ops.maximum(peak, gradient)
                peak.assign(ops.where(is_due, 0.0, greatest))
                gradient = ops.where(is_due, greatest, variable)
            variable.assign(gradient)

    def _step(self, pairs: _Pairs, scale: Tensor | None = None) -> None:
        """`scale` multiplies the gradients, and as 0 leaves everything as it is."""
        overwritten = [pair for pair in pairs if _is_overwritten(pair[1])]
        pairs = self._unscaled([pair for pair in pairs if not _is_overwritten(pair[1])])
        is_clipped = self.clipvalue or self.clipnorm or self.global_clipnorm
        kernel_skips = scale is not None and self._kernel_step() and not is_clipped
        if scale is not None and kernel_skips:
            self._update(pairs, scale)
        elif scale is not None:
            pairs = [(g * scale, variable) for g, variable in pairs]
        with only_if(None if scale is None else scale != 0.0):
            self._overwrite(overwritten)
            if self.gradient_accumulation_steps:
                self._accumulate(pairs, self.gradient_accumulation_steps)
            elif not kernel_skips:
                self._update(pairs)
            self._average()
            for _, variable in pairs:
                if constraint := getattr(variable, "constraint", None):
                    variable.assign(constraint(ops.as_tensor(variable)))
            self._iterations.assign_add(1)

    def _paired(self, gradients: Sequence[Any], variables: Sequence[Variable]) -> _Pairs:
        where, pairs, idle = type(self).__name__, [], []
        if len(gradients) != len(variables):
            raise ValueError(
                f"{where}: expected a gradient for each of {len(variables)} variables, "
                f"got {len(gradients)}."
            )
        for gradient, variable in zip(gradients, variables, strict=True):
            if variable not in self._indices:
                raise ValueError(
                    f"{where}: it was built without the variable '{path_of(variable)}'. For other "
                    "variables, or after unfreezing layers, use a new optimizer."
                )
            if gradient is None:
                idle.append(path_of(variable))
                continue
            pairs.append((ops.cast(gradient, "float32"), variable))
            if pairs[-1][0].shape != variable.shape:
                raise ValueError(
                    f"{where}: expected a gradient of shape {variable.shape} for "
                    f"'{path_of(variable)}', got {pairs[-1][0].shape}."
                )
        if not pairs:
            raise ValueError(
                f"{where}: the loss depends on none of the variables. Look for an op without a "
                "gradient, such as argmax, round or a cast to int32, between them."
            )
        if idle:
            warnings.warn(f"The loss does not depend on {', '.join(idle)}.", stacklevel=3)
        return pairs

    def _update(self, pairs: _Pairs, *scale: Tensor) -> None:
        rate, steps_done = ops.as_tensor(self.learning_rate), ops.as_tensor(self.iterations)
        step = self._kernel_step()
        self._begin_step()
        for gradient, variable in self._clipped(pairs):
            decay = self._decay_of(variable)
            if step and variable.size:
                state = variable, *self._slots[variable]
                dataclasses.replace(step, weight_decay=decay, is_scaled=bool(scale)).apply(
                    gradient, rate, steps_done, state, *scale
                )
                continue
            if decay:
                variable.assign_sub(variable * (decay * rate))
            self.update_step(gradient, variable, rate)

    def _kernel_step(self) -> OptimizerStep | None:
        # With accumulation a select follows, and that fuses better with elementwise ops.
        is_native = is_ours(self.update_step) and not self.gradient_accumulation_steps
        return self._native_step() if is_native else None

    def _clipped(self, pairs: _Pairs) -> _Pairs:
        if self.clipvalue:
            return [(clip(g, -self.clipvalue, self.clipvalue), variable) for g, variable in pairs]
        limit = self.clipnorm or self.global_clipnorm
        if not limit or not pairs:
            return pairs
        squares = [ops.sum(ops.square(gradient)) for gradient, _ in pairs]
        if self.global_clipnorm:
            squares = [sum(squares[1:], squares[0])] * len(pairs)
        scales = {square: limit / ops.maximum(ops.sqrt(square), limit) for square in squares}
        return [(g * scales[s], variable) for (g, variable), s in zip(pairs, squares, strict=True)]

    def _accumulate(self, pairs: _Pairs, steps: int) -> None:
        is_due = (self._iterations + 1) % steps == 0
        totals = [(self._accumulators[variable] + g, variable) for g, variable in pairs]
        with only_if(is_due):
            self._update([(total / steps, variable) for total, variable in totals])
        for total, variable in totals:
            self._accumulators[variable].assign(ops.where(is_due, 0.0, total))

    def _average(self) -> None:
        if not self.use_ema:
            return
        momentum = ops.where(self.iterations == 0, 0.0, self.ema_momentum)
        for variable, average in self._averages.items():
            average.assign(momentum * average + (1.0 - momentum) * variable)
            if self.ema_overwrite_frequency:
                is_due = (self.iterations + 1) % self.ema_overwrite_frequency == 0
                variable.assign(ops.where(is_due, average, variable))

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """With `use_ema`, replace the variables by their averages, as `fit` does at its end."""
        for variable in var_list:
            if variable in self._averages and int(self._iterations):
                variable.assign(self._averages[variable].numpy())

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if "learning_rate" in config:
            rate = self._learning_rate
            config["learning_rate"] = nested_config(rate) if callable(rate) else float(rate)
        if "name" in parameters_of(init := type(self).__init__) or takes_any_keyword(init):
            config["name"] = self.name
        return config


def _is_overwritten(variable: Variable) -> bool:
    return getattr(variable, "overwrite_with_gradient", False)
