"""Folds a bias, a sum, an activation and an activation's gradient into the call before them."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from crosstrain._graph.ops.elementwise import Elementwise
from crosstrain._graph.tensor import Node, Tensor
from crosstrain._graph.view import View
from crosstrain._plan.steps import Step

_ACTIVATIONS = ("relu", "sigmoid", "tanh")


class Producer(NamedTuple):
    """The call that writes a tensor through its epilogue."""

    step: Step
    channels: int


def absorb(
    node: Node, index: int, producer: Producer, views: Mapping[Tensor, View], steps: list[Step]
) -> bool:
    """Have `producer`, whose result is input `index` and has no other use, compute the node."""
    step = producer.step
    epilogue = step.fields.get("epilogue", {})
    operand = None
    if len(node.inputs) == 2:
        operand = views.get(node.inputs[1 - index])
        if operand is None or not operand.is_dense or operand.storage.root in step.writes:
            return False
    addition = _addition(node, index, producer.channels, epilogue, operand)
    if not addition or (operand and not _runs_after(step, operand, steps)):
        return False
    step.fields["epilogue"] = {**epilogue, **addition}
    return True


def _addition(
    node: Node, index: int, channels: int, epilogue: dict[str, Any], operand: View | None
) -> dict[str, Any] | None:
    """The fields that do the node's work, if it comes after all that the epilogue does so far."""
    assert isinstance(node.op, Elementwise)
    name, shape = node.op.instruction, node.op.shape
    if "gate" in epilogue or node.inputs[index].shape != shape:
        return None
    is_whole = operand is not None and operand.size == node.output().size
    if name.removesuffix("_gate") in _ACTIVATIONS and index == 0 and is_whole:
        return dict(gate=operand, gate_activation=name.removesuffix("_gate"))
    if "activation" in epilogue:
        return None
    if name in _ACTIVATIONS:
        return dict(activation=name)
    if name == "add" and operand:
        # After a reshape, the channels may be several axes, such as attention's heads and depth.
        ends = tuple(itertools.dropwhile(lambda extent: extent == 1, operand.shape))
        is_per_channel = operand.size == channels and shape[len(shape) - len(ends) :] == ends
        if is_per_channel and "bias" not in epilogue:
            return dict(bias=operand)
        if is_whole and "addend" not in epilogue:
            return dict(addend=operand)
    return None


def _runs_after(step: Step, operand: View, steps: list[Step]) -> bool:
    """Make sure that the operand is ready for the step, by moving the step last if need be."""
    if operand.storage.root.owner is not None:
        return True
    place = steps.index(step)
    touched_later = set().union(*(later.storages() for later in steps[place + 1 :]))
    if operand.storage.root not in touched_later:
        return True
    if not touched_later.isdisjoint(step.writes):
        return False
    steps.append(steps.pop(place))
    return True
