"""Caffe's six solvers: clip, average over iter_size, add decay, then step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe.blobs import fits
from crosstrain._caffe.parameters import Parameter
from crosstrain._caffe.rates import rate_at
from crosstrain._caffe.schema import Message
from crosstrain._graph import ops
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Tensor, scope
from crosstrain._graph.variable import Variable
from crosstrain._training.loss_scaling import LossScale, only_if

# How many arrays of history each keeps for a parameter.
SOLVERS = {"SGD": 1, "Nesterov": 1, "AdaGrad": 1, "RMSProp": 1, "AdaDelta": 2, "Adam": 2}
_NATIVE = {"SGD": "momentum", "Nesterov": "nesterov", "Adam": "adam"}


class Optimizer:
    def __init__(self, solver: Message, parameters: Sequence[Parameter], scales_loss: bool) -> None:
        self.scaling = LossScale.fresh() if scales_loss else None
        self._solver = solver
        self._parameters = parameters
        self.learning = [parameter for parameter in parameters if parameter.spec.lr_mult]
        self.iteration = Variable(0, trainable=False, name="iteration")
        self._moments = {
            parameter: tuple(zeros_like(parameter) for _ in range(SOLVERS[solver.type]))
            for parameter in self.learning
        }
        # The kernels' velocity is added to the weights, and Caffe's is subtracted.
        self._sign = -1 if solver.type in ("SGD", "Nesterov") else 1

    def apply(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Trace one update. Returns the rate and, if it is clipped, the gradient's norm."""
        solver = self._solver
        with scope("solver"):
            rate = rate_at(solver, self.iteration)
            reports, share = [rate], ops.full((), 1 / solver.iter_size)
            factor = self.scaling.adapt(gradients) if self.scaling else None
            if factor is not None:
                gradients = [ops.where(factor == 0.0, 0.0, g * factor) for g in gradients]
            if solver.clip_gradients >= 0:
                norm = ops.sqrt(sum((ops.sum(ops.square(g)) for g in gradients), 0.0))
                limit = solver.clip_gradients
                share = share * ops.where(norm > limit, limit / norm, 1.0)
                reports.append(norm)
            with only_if(None if factor is None else factor != 0.0):
                for parameter, gradient in zip(self.learning, gradients, strict=True):
                    self._update(parameter, gradient * share, rate * parameter.spec.lr_mult)
            self.iteration.assign_add(1)
        return reports

    def _update(self, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        solver, value, moments = self._solver, parameter.variable, self._moments[parameter]
        if decay := solver.weight_decay * parameter.spec.decay_mult:
            is_l1 = solver.regularization_type == "L1"
            gradient = gradient + (ops.sign(value) if is_l1 else value) * decay
        if solver.type in _NATIVE:
            step = OptimizerStep(
                _NATIVE[solver.type], solver.momentum, solver.momentum2, solver.delta
            )
            step.apply(gradient, rate, self.iteration, [value, *moments])
        else:
            value.assign_sub(self._direction(gradient, *moments) * rate)

    def _direction(self, gradient: Tensor, squares: Variable, *steps: Variable) -> Tensor:
        solver, squared = self._solver, ops.square(gradient)
        if solver.type == "AdaGrad":
            squares.assign_add(squared)
        else:
            kept = solver.rms_decay if solver.type == "RMSProp" else solver.momentum
            squares.assign(squares * kept + squared * (1 - kept))
        if solver.type != "AdaDelta":
            return gradient / (ops.sqrt(squares) + solver.delta)
        direction = gradient * ops.sqrt((steps[0] + solver.delta) / (squares + solver.delta))
        steps[0].assign(steps[0] * kept + ops.square(direction) * (1 - kept))
        return direction

    def history(self) -> list[NDArray[Any]]:
        return [
            np.zeros(parameter.layout.shape, np.float32)
            if moment is None
            else parameter.layout.array_out(moment.numpy() * np.float32(self._sign))
            for parameter, moment in self._slots()
        ]

    def restore(self, history: Sequence[NDArray[Any]], iteration: int) -> None:
        slots = self._slots()
        if len(history) != len(slots):
            raise ValueError(
                f"expected {len(slots)} blobs of history for this net and {self._solver.type}, "
                f"got {len(history)}."
            )
        for (parameter, moment), array in zip(slots, history, strict=True):
            if not fits(array.shape, parameter.layout.shape):
                raise ValueError(
                    f"expected history of shape {parameter.layout.shape} for {parameter.name}, "
                    f"got {array.shape}."
                )
            if moment is not None:
                with np.errstate(invalid="ignore"):
                    moment.assign(parameter.layout.array_in(array) * np.float32(self._sign))
        self.iteration.assign(iteration)

    def _slots(self) -> list[tuple[Parameter, Variable | None]]:
        """In a snapshot's order. Frozen parameters have a place there too."""
        return [
            (parameter, self._moments[parameter][index] if parameter in self._moments else None)
            for index in range(SOLVERS[self._solver.type])
            for parameter in self._parameters
        ]


def zeros_like(parameter: Parameter) -> Variable:
    zeros = np.zeros(parameter.layout.inner_shape, np.float32)
    return Variable(zeros, trainable=False, name=f"state of {parameter.name}")
