"""Folds a bias, a sum, an activation and an activation's gradient into the call before them."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from crosstrain._graph.dtypes import is_float
from crosstrain._graph.ops.elementwise import Elementwise
from crosstrain._graph.tensor import Node, Tensor
from crosstrain._graph.view import View
from crosstrain._plan.calls import KernelCall
from crosstrain._plan.dependencies import CallList

_ACTIVATIONS = ("relu", "relu6", "sigmoid", "tanh")


class Producer(NamedTuple):
    """The call that writes a tensor through its epilogue."""

    call: KernelCall
    channels: int
    is_dense: bool  # or else only a bias fits it


def absorb(
    node: Node, index: int, producer: Producer, views: Mapping[Tensor, View], calls: CallList
) -> bool:
    """Have `producer`, whose result is input `index` and has no other use, compute the node."""
    call = producer.call
    epilogue = vars(call.args.epilogue) if call.args.epilogue else {}
    operand = None
    if len(node.inputs) == 2:
        operand = views.get(node.inputs[1 - index])
        if operand is None or not operand.is_dense:
            return False
    if node.inputs[index].dtype != node.output().dtype:
        return False
    addition = _addition(node, index, producer, epilogue, operand)
    if not addition or (operand and not calls.delay(call, operand)):
        return False
    call.args.epilogue = {**epilogue, **addition}
    calls.put(call, calls.position(call))
    return True


def _addition(
    node: Node, index: int, producer: Producer, epilogue: dict[str, Any], operand: View | None
) -> dict[str, Any] | None:
    """The fields that do the node's work, if it comes after all that the epilogue does so far."""
    assert isinstance(node.op, Elementwise)
    name, shape = node.op.instruction, node.op.shape
    if "forward_output" in epilogue or node.inputs[index].shape != shape:
        return None
    is_whole = operand is not None and operand.size == node.output().size
    is_whole &= producer.is_dense and all(x.dtype == node.op.dtype for x in node.inputs)
    if name.removesuffix("_backward") in _ACTIVATIONS and index == 0 and is_whole:
        return dict(forward_output=operand, backward_activation=name.removesuffix("_backward"))
    if "activation" in epilogue:
        return None
    if name in _ACTIVATIONS:
        return dict(activation=name)
    if name == "add" and operand:
        # After a reshape, the channels may be several axes, such as attention's heads and depth.
        ends = tuple(itertools.dropwhile(lambda extent: extent == 1, operand.shape))
        is_per_channel = (
            operand.size == producer.channels and shape[len(shape) - len(ends) :] == ends
        )
        if is_per_channel and is_float(operand.dtype) and "bias" not in epilogue:
            return dict(bias=operand)
        if is_whole and "addend" not in epilogue:
            return dict(addend=operand)
    return None
