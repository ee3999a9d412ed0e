"""The optimizers that have a kernel, in Keras 3's forms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.elementwise import as_float, cast, expm1, log, sqrt, square, where
from crosstrain._graph.ops.leaves import as_tensor
from crosstrain._graph.tensor import Node, Op, Spec, Tensor

MOMENTS = "first_moment", "second_moment"


@dataclass(frozen=True)
class OptimizerStep(Op):
    """Of (gradient, learning rate, steps done, value, *moments). Its results are the new value and
    moments. The planner makes them in place, and in the gradient's GEMM, where it may.

    The result under a 16-bit dtype's name is the new value, rounded to that.
    """

    optimizer: str  # sgd, momentum, nesterov or adam
    beta1: float = 0.0  # also SGD's momentum
    beta2: float = 0.0
    epsilon: float = 0.0
    weight_decay: float = 0.0
    is_scaled: bool = (
        False  # by a last input, which multiplies the gradient, or as 0 skips the step
    )
    optional_kernel = "update"

    def apply(
        self, gradient: Tensor, rate: Any, steps_done: Any, state: Sequence[Any], *scale: Tensor
    ) -> None:
        """Assign the results to `state`: a variable, then its moments."""
        node = Node(self, [as_tensor(x) for x in (gradient, rate, steps_done, *state, *scale)])
        for key, variable in enumerate(state):
            variable.assign(node.output(key))

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        if isinstance(key, str):
            return inputs[3].shape, key
        return inputs[3 + key].shape, inputs[3 + key].dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        if isinstance(key, str):
            return cast(self.plain(0, *inputs), key)
        if self.is_scaled:
            gradient, *others, scale = inputs
            new = replace(self, is_scaled=False).plain(key, gradient * scale, *others)
            return where(scale == 0.0, inputs[3 + key], new)
        gradient, rate, steps_done, value, *moments = (cast(x, "float32") for x in inputs)
        step = -rate * gradient
        if self.optimizer == "adam":
            moments[0] += (gradient - moments[0]) * (1 - self.beta1)
            moments[1] += (square(gradient) - moments[1]) * (1 - self.beta2)
            first, second = (
                -expm1((as_float(steps_done) + 1.0) * log(beta))
                for beta in (self.beta1, self.beta2)
            )
            step = -(rate * sqrt(second) / first) * moments[0] / (sqrt(moments[1]) + self.epsilon)
        elif moments:
            moments[0] = moments[0] * self.beta1 + step
            step = moments[0] * self.beta1 + step if self.optimizer == "nesterov" else moments[0]
        value = value - value * (rate * self.weight_decay) if self.weight_decay else value
        return cast([value + step, *moments][key], inputs[3 + key].dtype)

    def lower(self, node: Node, lowering: Lowering) -> None:
        gradient, rate, steps_done = map(lowering.dense, node.inputs[:3])
        scale = lowering.dense(node.inputs[-1]) if self.is_scaled else None
        kept = node.inputs[3 : len(node.inputs) - self.is_scaled]
        value, *moments = state = [lowering.modifiable(x) for x in kept]
        rule = dict(vars(self), learning_rate=rate, steps_done=steps_done)
        rule.update(one_minus_beta1=1 - self.beta1, one_minus_beta2=1 - self.beta2)
        del rule["is_scaled"]
        parameter: dict[str, Any] = dict(zip(MOMENTS, moments, strict=False), size=value.size)
        parameter.update(value=value, gradient=gradient)
        for key, result in lowering.wanted(node).items():
            if isinstance(key, int):
                lowering.bind(result, state[key])
            else:
                parameter["narrow"] = lowering.output(result)
        lowering.emit("update", rule=rule, gradient_scale=scale, count=1, parameters=[parameter])
