"""The base class of optimizers: clipping, decay, accumulation, constraints and averaging."""

import dataclasses
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import untraced
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks, initializers
from crosstrain._keras.config import Configurable, is_ours
from crosstrain._keras.names import refuse_arguments, snake_case
from crosstrain._keras.optimizers.schedules import LearningRateSchedule
from crosstrain._plan.eager import as_one_step
from crosstrain._training.loss_scaling import only_if

_Pairs = list[tuple[Tensor, Variable]]


class Optimizer(Configurable):
    """A subclass extends `build`, and defines `update_step(gradient, variable, learning_rate)`."""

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
        self.name = name or snake_case(where)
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
        self._iterations = Variable(0, "int32", False, "iteration")  # calls of `apply`
        self._learning_rate: Any = learning_rate
        if not callable(learning_rate):
            rate = self._checked_rate(learning_rate)
            self._learning_rate = Variable(rate, "float32", False, "learning_rate")
        self._state: list[Variable] = []
        self._indices: dict[Variable, int] = {}
        self._slots: dict[Variable, tuple[Variable, ...]] = {}
        self._averages: dict[Variable, Variable] = {}
        self._accumulators: dict[Variable, Variable] = {}
        self._undecayed: set[Variable] = set()
        self._undecayed_names: list[str] = []

    @property
    def variables(self) -> list[Variable]:
        rate = [self._learning_rate] if isinstance(self._learning_rate, Variable) else []
        return [self._iterations, *rate, *self._state]

    @property
    def _trained(self) -> list[Variable]:
        """The variables that it was built for."""
        return list(self._indices)

    @property
    def _settings(self) -> dict[str, float]:
        """The numbers that a traced step holds as constants."""
        return {k: x for k, x in vars(self).items() if isinstance(x, int | float) and k != "built"}

    @property
    def iterations(self) -> Tensor:
        """How many updates have been made."""
        if not self.gradient_accumulation_steps:
            return self._iterations
        return self._iterations // self.gradient_accumulation_steps

    @property
    def learning_rate(self) -> Any:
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
        if callable(value) or callable(self._learning_rate):
            raise TypeError(
                f"{type(self).__name__}: a schedule can neither replace the learning rate nor be "
                "replaced. For ReduceLROnPlateau or LearningRateScheduler, give the optimizer a "
                "number; for another schedule, compile with a new optimizer."
            )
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
            self._slots[variable] = tuple(
                self.add_variable_from_reference(variable, name, initializers.Constant(value))
                for name, value in self._first_slot_values().items()
            )
        self.built = True

    def _first_slot_values(self) -> dict[str, float]:
        """What the optimizer keeps for each element of each variable."""
        return {}

    def add_variable(
        self, shape: Any, initializer: Any = "zeros", dtype: Any = None, *, name: str | None = None
    ) -> Variable:
        dtype = standard_dtype(dtype or "float32")
        with untraced():
            value = initializers.get(initializer)(shape, dtype=dtype)
            self._state.append(Variable(value, dtype, False, name or "variable"))
        return self._state[-1]

    def add_variable_from_reference(
        self, reference_variable: Variable, name: str | None = None, initializer: Any = "zeros"
    ) -> Variable:
        name = f"{_path(reference_variable).replace('/', '_')}_{name or 'var'}"
        return self.add_variable(reference_variable.shape, initializer, name=name)

    def _get_variable_index(self, variable: Variable) -> int:
        return self._indices[variable]

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """`var_names` are regular expressions, searched for in each variable's name."""
        if self.built:
            raise ValueError("exclude_from_weight_decay: call it before the optimizer is built.")
        self._undecayed, self._undecayed_names = set(var_list or ()), list(var_names or ())

    def _decay_of(self, variable: Variable) -> float:
        is_named = any(re.search(pattern, variable.name) for pattern in self._undecayed_names)
        return 0.0 if is_named or variable in self._undecayed else self.weight_decay or 0.0

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        raise NotImplementedError(
            f"{type(self).__name__}: define update_step(gradient, variable, learning_rate)."
        )

    def assign(self, variable: Variable, value: Any) -> None:
        variable.assign(value)

    def assign_add(self, variable: Variable, value: Any) -> None:
        variable.assign_add(value)

    def assign_sub(self, variable: Variable, value: Any) -> None:
        variable.assign_sub(value)

    def _native_step(self) -> OptimizerStep | None:
        """The same update as `update_step`, if the kernels know it."""
        return None

    def _begin_step(self) -> None:
        """Advance the state that all variables share."""

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Tensor:
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self._iterations

    def scale_loss(self, loss: Any) -> Any:
        """The loss to take gradients of. `apply` undoes its scale."""
        return loss * self.loss_scale_factor if self.loss_scale_factor else loss

    def apply(
        self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None
    ) -> None:
        """Update the variables: now, or inside a trace, each time that the step runs."""
        if not len(grads):
            return
        variables = list(self._indices if trainable_variables is None else trainable_variables)
        if variables and not self.built:
            with untraced():
                self.build(variables)
        with as_one_step():
            self._step(self._paired(grads, variables))

    def _step(self, pairs: _Pairs, scale: Tensor | None = None) -> None:
        """`scale` multiplies the gradients, and as 0 leaves everything as it is."""
        if self.loss_scale_factor:
            pairs = [(g / self.loss_scale_factor, variable) for g, variable in pairs]
        is_clipped = self.clipvalue or self.clipnorm or self.global_clipnorm
        kernel_skips = scale is not None and self._kernel_step() and not is_clipped
        if scale is not None and kernel_skips:
            self._update(pairs, scale)
        elif scale is not None:
            pairs = [(g * scale, variable) for g, variable in pairs]
        with only_if(None if scale is None else scale != 0.0):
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
                    f"{where}: it was built without the variable '{_path(variable)}'. For other "
                    "variables, or after unfreezing layers, use a new optimizer."
                )
            if gradient is None:
                idle.append(_path(variable))
                continue
            pairs.append((ops.cast(gradient, "float32"), variable))
            if pairs[-1][0].shape != variable.shape:
                raise ValueError(
                    f"{where}: expected a gradient of shape {variable.shape} for "
                    f"'{_path(variable)}', got {pairs[-1][0].shape}."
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
        if not limit:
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
        if "learning_rate" in config and isinstance(self._learning_rate, Variable):
            config["learning_rate"] = float(self._learning_rate)
        return config


def _path(variable: Variable) -> str:
    return getattr(variable, "path", variable.name)
