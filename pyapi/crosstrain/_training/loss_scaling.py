"""Dynamic loss scaling, which keeps float16's small gradients from rounding to zero."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import current_effects
from crosstrain._graph.variable import Variable

FIRST_SCALE, GROWTH_STEPS = 2.0**15, 2000
_LEAST_SCALE, _MOST_SCALE = 2.0**-24, 2.0**64


@dataclass(frozen=True, eq=False)
class LossScale:
    """It halves after a step whose gradients overflow, and doubles after many that do not."""

    finite_steps: Variable
    scale: Variable

    @staticmethod
    def fresh() -> "LossScale":
        return LossScale(
            Variable(0, "int32", False, "step_counter"),
            Variable(FIRST_SCALE, "float32", False, "dynamic_scale"),
        )

    def adapt(self, gradients: Iterable[Tensor], growth_steps: int = GROWTH_STEPS) -> Tensor:
        """Returns the factor that undoes the scale, or 0 for a step that must be skipped."""
        is_finite = ops.absolute(sum(map(ops.sum, gradients))) < math.inf
        factor = ops.where(is_finite, 1.0 / self.scale, 0.0)
        grows = is_finite & (self.finite_steps + 1 >= growth_steps)
        scale = self.scale * ops.where(is_finite, ops.where(grows, 2.0, 1.0), 0.5)
        self.scale.assign(ops.minimum(ops.maximum(scale, _LEAST_SCALE), _MOST_SCALE))
        self.finite_steps.assign(ops.where(is_finite & ~grows, self.finite_steps + 1, 0))
        return factor


@contextlib.contextmanager
def only_if(condition: Tensor | None) -> Iterator[None]:
    """A plan has no branches, so the assignments inside are always computed, and kept if due."""
    effects = current_effects()
    assert effects
    before = dict(effects.assignments)
    yield
    for variable, value in list(effects.assignments.items()) if condition is not None else ():
        if value is not (old := before.get(variable, variable)):
            del effects.assignments[variable]  # so that `old` is read as it was
            variable.assign(ops.where(condition, value, old))
