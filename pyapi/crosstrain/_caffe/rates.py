"""The learning rate policies. The device computes the rate, so no step waits for the host."""

import bisect
import itertools

from crosstrain._caffe.schema import Message
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor

POLICIES = ("fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid")


def rate_at(solver: Message, iteration: Tensor) -> Tensor:
    policy, gamma, time = solver.lr_policy, solver.gamma, ops.as_float(iteration)
    factor = ops.full((), 1.0)
    if policy == "step":
        factor = ops.power(gamma, iteration // solver.stepsize)
    elif policy == "exp":
        factor = ops.power(gamma, time)
    elif policy == "inv":
        factor = (time * gamma + 1.0) ** -solver.power
    elif policy == "multistep":
        factor = ops.power(gamma, sum((iteration >= drop for drop in drops(solver)), 0.0))
    elif policy == "poly":
        factor = (1.0 - time / max(solver.max_iter, 1)) ** solver.power
    elif policy == "sigmoid":
        factor = ops.sigmoid((time - solver.stepsize) * gamma)
    return factor * solver.base_lr


def drops(solver: Message) -> list[int]:
    """The iterations at which multistep moves on. Caffe moves at most once in each."""
    if solver.lr_policy != "multistep":
        return []
    found = itertools.accumulate(solver.stepvalue, lambda a, b: max(a + 1, b), initial=-1)
    return [drop for drop in found if 0 <= drop < 2**31]


def steps_before(solver: Message, iteration: int) -> int:
    """What Caffe calls current_step, as it stands before this iteration."""
    if solver.lr_policy == "step":
        return max(iteration - 1, 0) // solver.stepsize
    return bisect.bisect_left(drops(solver), iteration)
