"""Tensors made from Python and NumPy values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import device_array, is_wide, standard_array, standard_dtype
from crosstrain._graph.foreign import host_array
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.tensor import Constant, Node, Op, Shape, Spec, Tensor
from crosstrain._graph.trace import current_effects


@dataclass(frozen=True)
class Fill(Op):
    """One value everywhere. It takes no memory, and arithmetic on it is done while tracing."""

    shape: Shape
    dtype: str
    bits: int

    @property
    def value(self) -> float:
        return np.uint32(self.bits).view(np.int32 if self.dtype == "int32" else np.float32).item()

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, self.dtype

    def lower(self, node: Node, lowering: Lowering) -> None:
        """Nothing: the planner makes it an immediate, or a constant where a kernel needs memory."""


def fill_value(tensor: Tensor) -> float | None:
    """The tensor's one value, if it is known to have only one."""
    op = tensor.op
    return op.value if isinstance(op, Fill) else None


def refill(tensor: Tensor, shape: Shape) -> Tensor | None:
    """What any view of `tensor` with this shape is, if it is known without reading memory."""
    op = tensor.op
    if isinstance(op, Fill):
        return Fill(shape, op.dtype, op.bits)()
    return Fill(shape, tensor.dtype, 0)() if 0 in shape else None


def full(shape: Any, value: Any, dtype: Any = "float32") -> Tensor:
    dtype = standard_dtype(dtype)
    with np.errstate(over="ignore"):
        element = device_array(standard_array(value, "full", dtype))
    return Fill(as_shape(shape, "full"), dtype, element.view(np.uint32).item())()


def as_tensor(value: Any, may_round: bool = False) -> Tensor:
    """A tensor as it is, a variable as the trace has left it, and anything else as a constant.

    With `may_round`, integers beyond int32 become floats.
    """
    if isinstance(value, Tensor):
        if value.node:
            return value
        if value.dtype == "float64":
            return full((), value.numpy())
        effects = current_effects()
        assigned: dict[Any, Tensor] = effects.assignments if effects else {}
        return assigned.get(value, value)
    if isinstance(value, list | tuple) and _holds_tensor(value):
        return next(t for t in _leaves(value) if isinstance(t, Tensor))._operate("stack", value)
    if may_round and is_wide(array := host_array(value, "A tensor's value")):
        value = array.astype(np.float32)
    array = standard_array(value, "A tensor's value")
    if array.size <= 1:
        return full(array.shape, array.item() if array.size else 0, array.dtype.name)
    return Constant(array.copy())


def _holds_tensor(values: Any) -> bool:
    return any(isinstance(value, Tensor) for value in _leaves(values))


def _leaves(values: Any) -> Any:
    for value in values:
        yield from _leaves(value) if isinstance(value, list | tuple) else [value]
