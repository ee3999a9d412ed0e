"""The optimizer that wraps another for training in float16."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks
from crosstrain._keras.names import automatic_name
from crosstrain._keras.optimizers.optimizer import Optimizer
from crosstrain._training.loss_scaling import FIRST_SCALE, GROWTH_STEPS, LossScale

_BASE = inspect.signature(Optimizer).parameters


class LossScaleOptimizer(Optimizer):
    """Multiplies the loss by a scale, and divides the gradients by it for another optimizer.

    A step whose gradients are not finite is skipped on the device, and halves the scale. `compile`
    adds this wrapper under "mixed_float16". In a step of your own, take the gradients of
    `optimizer.scale_loss(loss)`.

    Args:
        inner_optimizer: makes the updates. Its attributes, such as the learning rate, show here.
        initial_scale: the first scale.
        dynamic_growth_steps: after so many finite steps in a row, the scale doubles.
    """

    def __init__(
        self,
        inner_optimizer: Optimizer,
        initial_scale: float = FIRST_SCALE,
        dynamic_growth_steps: int = GROWTH_STEPS,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not kwargs.pop("dynamic", True):
            raise ValueError(
                "LossScaleOptimizer: its scale is always dynamic. For a fixed one, set "
                "`loss_scale_factor` on a plain optimizer."
            )
        # Keras's files list the base class's arguments, at their defaults.
        stated = [k for k, x in kwargs.items() if k not in _BASE or x != _BASE[k].default]
        if stated:
            raise ValueError(
                f"LossScaleOptimizer: it takes no {stated}. Give them to the inner one."
            )
        if not isinstance(inner_optimizer, Optimizer) or isinstance(inner_optimizer, type(self)):
            raise TypeError(
                f"LossScaleOptimizer: expected a plain optimizer, got {inner_optimizer!r}."
            )
        self.name = name or automatic_name(type(self).__name__)
        self.inner_optimizer = inner_optimizer
        inner_optimizer.loss_scale_factor = None  # this scale takes its place
        self.initial_scale = checks.positive(self, "initial_scale", initial_scale)
        self.dynamic_growth_steps = checks.count(self, "dynamic_growth_steps", dynamic_growth_steps)
        self.step_counter = self._new_variable(0, "int32", "step_counter")
        self.dynamic_scale = self._new_variable(self.initial_scale, "float32", "dynamic_scale")
        self._scaling = LossScale(self.step_counter, self.dynamic_scale)
        # `compile` clears it, since a step of the user's may not know of this wrapper.
        self._gets_scaled_gradients = True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "inner_optimizer" not in vars(self):
            raise AttributeError(name)
        return getattr(self.inner_optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        inner = vars(self).get("inner_optimizer")
        if inner and name in vars(inner) and name not in (*vars(self), "_arguments"):
            setattr(inner, name, value)
        else:
            super().__setattr__(name, value)

    @property
    def variables(self) -> list[Variable]:
        return [*self.inner_optimizer.variables, self.step_counter, self.dynamic_scale]

    @property
    def _rules(self) -> list[Optimizer]:
        return self.inner_optimizer._rules

    @property
    def _settings(self) -> dict[str, Any]:
        return dict(self.inner_optimizer._settings, dynamic_growth_steps=self.dynamic_growth_steps)

    def build(self, variables: Sequence[Variable]) -> None:
        self.inner_optimizer.build(variables)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        self.inner_optimizer.exclude_from_weight_decay(var_list, var_names)

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        self.inner_optimizer.finalize_variable_values(var_list)

    def scale_loss(self, loss: Any) -> Any:
        self._gets_scaled_gradients = True
        return loss * self.dynamic_scale

    def _step(self, pairs: list[tuple[Tensor, Variable]], scale: Tensor | None = None) -> None:
        factor = self._scaling.adapt((x for x, _ in pairs), self.dynamic_growth_steps)
        self.inner_optimizer._step(
            pairs, factor if self._gets_scaled_gradients else ops.sign(factor)
        )
