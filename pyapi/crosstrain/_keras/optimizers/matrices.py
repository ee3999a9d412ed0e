"""Optimizers that treat a weight as a matrix, and not only element by element."""

import math
import re
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks
from crosstrain._keras.optimizers.optimizer import Optimizer
from crosstrain._keras.optimizers.rules import blend
from crosstrain._keras.optimizers.state import path_of


def _rms(x: Tensor) -> Tensor:
    return ops.sqrt(ops.mean(ops.square(x)))


class Adafactor(Optimizer):
    """Divides by a second moment that is factored into a matrix's rows and columns.

    Args:
        learning_rate: the step, as a share of the weight's root mean square. It is at most 1/√t.
        beta_2_decay: at step t, the moments take the share t to this power of a new gradient.
        epsilon_1: is added to the squared gradient.
        epsilon_2: the least root mean square that a weight counts as having.
        clip_threshold: the largest root mean square of a step's direction.
        relative_step: kept for Keras's configs. As there, the bound of 1/√t holds either way.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_2_decay: float = -0.8,
        epsilon_1: float = 1e-30,
        epsilon_2: float = 1e-3,
        clip_threshold: float = 1.0,
        relative_step: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_2_decay = checks.number(self, "beta_2_decay", beta_2_decay, most=0)
        self.epsilon_1 = checks.number(self, "epsilon_1", epsilon_1, least=0)
        self.epsilon_2 = checks.number(self, "epsilon_2", epsilon_2, least=0)
        self.clip_threshold = checks.positive(self, "clip_threshold", clip_threshold)
        self.relative_step = relative_step

    def _new_slots(self, variable: Variable) -> tuple[Variable, ...]:
        """Those that Keras's files hold, though a matrix needs only the first two."""
        shape, path = variable.shape, path_of(variable).replace("/", "_")
        factors = [shape[:-1], (*shape[:-2], shape[-1])] if variable.ndim > 1 else []
        made = [self.add_variable(each, name=f"{path}_factor") for each in factors]
        return *made, self.add_variable_from_reference(variable, "velocity")

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        *factors, moment = self._slots[variable]
        time = ops.as_float(self.iterations + 1)
        share, squares = time**self.beta_2_decay, ops.square(gradient) + self.epsilon_1
        if factors:
            rows, columns = (
                factor.assign((1.0 - share) * factor + share * ops.mean(squares, axis))
                for factor, axis in zip(factors, (-1, -2), strict=True)
            )
            relative = rows / ops.mean(rows, -1, keepdims=True)
            moment.assign(ops.expand_dims(relative, -1) * ops.expand_dims(columns, -2))
        else:
            moment.assign((1.0 - share) * moment + share * squares)
        direction = gradient / ops.sqrt(moment)
        direction /= ops.maximum(_rms(direction) / self.clip_threshold, 1.0)
        rate = ops.minimum(learning_rate, 1.0 / ops.sqrt(time))
        variable.assign_sub(ops.maximum(_rms(variable), self.epsilon_2) * rate * direction)


class Muon(Optimizer):
    """Steps along the orthogonalised momentum for matrices, and like AdamW for all other weights.

    Args:
        learning_rate: a number or a schedule.
        adam_beta_1: AdamW's `beta_1`.
        adam_beta_2: AdamW's `beta_2`.
        adam_weight_decay: AdamW's `weight_decay`.
        epsilon: AdamW's `epsilon`.
        weight_decay: that of the matrices.
        exclude_layers: regular expressions. A weight whose path has one goes to AdamW; usually,
            the last layer's.
        exclude_embeddings: likewise for paths with "embedding".
        muon_a: with `muon_b` and `muon_c`, the Newton-Schulz polynomial's coefficients.
        adam_lr_ratio: AdamW's learning rate, as a multiple of `learning_rate`.
        momentum: the share of the matrices' momentum that a step keeps.
        ns_steps: how many Newton-Schulz iterations a step makes.
        nesterov: whether the momentum looks one step ahead.
        rms_rate: the root mean square that the direction is scaled to; None leaves it orthogonal.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        adam_beta_1: float = 0.9,
        adam_beta_2: float = 0.999,
        adam_weight_decay: float | None = 0.004,
        epsilon: float = 1e-7,
        weight_decay: float | None = 0.004,
        *,
        exclude_layers: Sequence[str] | None = None,
        exclude_embeddings: bool = True,
        muon_a: float = 3.4445,
        muon_b: float = -4.775,
        muon_c: float = 2.0315,
        adam_lr_ratio: float = 1.0,
        momentum: float = 0.95,
        ns_steps: int = 5,
        nesterov: bool = True,
        rms_rate: float | None = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, weight_decay, **kwargs)
        self.adam_beta_1 = checks.below_one(self, "adam_beta_1", adam_beta_1)
        self.adam_beta_2 = checks.below_one(self, "adam_beta_2", adam_beta_2)
        self.adam_weight_decay = adam_weight_decay and checks.number(
            self, "adam_weight_decay", adam_weight_decay, least=0
        )
        self.epsilon = checks.number(self, "epsilon", epsilon, least=0)
        is_one = isinstance(exclude_layers, str)
        self.exclude_layers = [str(exclude_layers)] if is_one else list(exclude_layers or ())
        self.exclude_embeddings, self.nesterov = exclude_embeddings, nesterov
        self.muon_a = checks.number(self, "muon_a", muon_a)
        self.muon_b = checks.number(self, "muon_b", muon_b)
        self.muon_c = checks.number(self, "muon_c", muon_c)
        self.adam_lr_ratio = checks.number(self, "adam_lr_ratio", adam_lr_ratio, least=0)
        self.momentum = checks.number(self, "momentum", momentum, 0, 1)
        self.ns_steps = checks.count(self, "ns_steps", ns_steps, least=0)
        self.rms_rate = None if rms_rate is None else checks.positive(self, "rms_rate", rms_rate)

    def _is_for_adam(self, variable: Variable) -> bool:
        patterns = self.exclude_layers + ["(?i)embedding"] * bool(self.exclude_embeddings)
        return variable.ndim != 2 or any(re.search(x, path_of(variable)) for x in patterns)

    def _new_slots(self, variable: Variable) -> tuple[Variable, ...]:
        names = ["momentum", "velocity"][: 1 + self._is_for_adam(variable)]
        return tuple(self.add_variable_from_reference(variable, name) for name in names)

    def _decay_rate(self, variable: Variable) -> float | None:
        return self.adam_weight_decay if len(self._slots[variable]) > 1 else self.weight_decay

    def zeropower_via_newtonschulz5(self, x: Any, steps: int) -> Tensor:
        """The matrix with the same singular vectors, and singular values that are all near 1."""
        x = ops.as_float(x)
        if x.ndim != 2:
            raise ValueError(f"Muon: expected a matrix, got the shape {x.shape}.")
        is_tall = x.shape[0] > x.shape[1]  # then the other Gram matrix is the smaller one
        x = x.T if is_tall else x
        x /= ops.sqrt(ops.sum(ops.square(x))) + 1e-7
        for _ in range(steps):
            gram = x @ x.T
            x = self.muon_a * x + (self.muon_b * gram + self.muon_c * (gram @ gram)) @ x
        return x.T if is_tall else x

    def lr_adjust(self, x: Any) -> Any:
        """An orthogonal matrix, scaled to the root mean square `rms_rate`."""
        return x if self.rms_rate is None else x * (self.rms_rate * math.sqrt(max(x.shape)))

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        first, *others = self._slots[variable]
        if others:
            blend(first, gradient, self.adam_beta_1)
            blend(others[0], ops.square(gradient), self.adam_beta_2)
            rate = learning_rate * self.adam_lr_ratio / self._filled(self.adam_beta_1)
            rate *= ops.sqrt(self._filled(self.adam_beta_2))
            variable.assign_sub(rate * first / (ops.sqrt(others[0]) + self.epsilon))
            return
        first.assign(self.momentum * first + gradient)
        ahead = gradient + self.momentum * first if self.nesterov else first
        direction = self.zeropower_via_newtonschulz5(ahead, self.ns_steps)
        variable.assign_sub(learning_rate * self.lr_adjust(direction))
