"""Tensors made from Python and NumPy values, and from variables."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import HALVES, is_integer, is_wide, standard_array, standard_dtype
from crosstrain._graph.extents import Inexact, Unknown
from crosstrain._graph.foreign import host_array
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.tensor import Constant, Detached, Node, Op, Placeholder, Shape, Spec, Tensor
from crosstrain._graph.trace import current_effects
from crosstrain._graph.view import View

# Beyond these, an eager tensor is computed and forgets its history, so that a running value takes
# neither more time nor more memory as it goes on.
_MOST_MOMENTS, _MOST_ELEMENTS = 16, 1 << 27

_weights_dtype: ContextVar[str | None] = ContextVar("weights_dtype", default=None)
_guards_range: ContextVar[bool] = ContextVar("guards_range", default=False)


@contextlib.contextmanager
def autocasting(dtype: str | None, guards_range: bool = False) -> Iterator[None]:
    """Inside, a variable that has `autocast` set is read in this dtype.

    `guards_range` is for code that was not written with 16 bits in mind: see `_stays_wide`.
    """
    tokens = _weights_dtype.set(dtype), _guards_range.set(guards_range and dtype in HALVES)
    try:
        yield
    finally:
        _weights_dtype.reset(tokens[0])
        _guards_range.reset(tokens[1])


def is_guarding_range() -> bool:
    return _guards_range.get()


@dataclass(frozen=True)
class Fill(Op):
    """One value everywhere. It takes no memory, and arithmetic on it is done while tracing."""

    shape: Shape
    dtype: str
    bits: int  # as in a register

    @property
    def register_type(self) -> type:
        return _register_type(self.dtype)

    @property
    def value(self) -> float:
        return np.uint32(self.bits).view(self.register_type).item()

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, self.dtype

    def lower(self, node: Node, lowering: Lowering) -> None:
        """Nothing: the planner makes it an immediate, or a constant where a kernel needs memory."""


@dataclass(frozen=True, eq=False)
class Empty(Op):
    """Memory that holds anything, for ops that will write all of it."""

    shape: Shape
    dtype: str

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, self.dtype

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.bind(node.output(), View.dense(self.shape, self.dtype))


class ViewOp(Op):
    """Its results lie in its input's memory."""


@dataclass(frozen=True, eq=False)
class Alias(ViewOp):
    """The same value, without a gradient. It is dropped before lowering."""

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, inputs[0].dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> None:
        return None

    def identity(self, keys: Sequence[Any]) -> Hashable:
        return Alias


@dataclass(frozen=True, eq=False)
class Read(Alias):
    """What a variable holds at one point of a trace: its first value, or one assigned since."""

    variable: Any


@dataclass(frozen=True, eq=False)
class CarriedRead(Read):
    """Of a variable that a loop changes. Its gradient goes on, to the read before the loop."""

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Any:
        return gradients[None]


def without_aliases(tensor: Tensor) -> Tensor:
    while isinstance(tensor.op, Alias):
        tensor = tensor.inputs[0]
    return tensor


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
    shape, dtype = as_shape(shape, "full"), standard_dtype(dtype)
    if isinstance(value, Unknown):
        return Placeholder(shape, dtype, "an unknown extent")
    with np.errstate(over="ignore"):
        element: Any = standard_array(value, "full", dtype).astype(_register_type(dtype))
    return Fill(shape, dtype, element.view(np.uint32).item())()


def as_tensor(value: Any, may_round: bool = False) -> Tensor:
    """A tensor as it is, a variable's value at this point, and anything else as a constant.

    With `may_round`, integers beyond int32 become floats.
    """
    if isinstance(value, Tensor):
        if value.node:
            return value if value._history is None else _bounded(value)
        if not hasattr(value, "_snapshot"):
            return value
        if (dtype := _weights_dtype.get()) and getattr(value, "autocast", False):
            return value._operate("_autocast", _read(value), dtype)
        return _read(value)
    if isinstance(value, Unknown):
        return full((), value, "float32" if isinstance(value, Inexact) else "int32")
    if isinstance(value, list | tuple) and any(
        isinstance(x, Tensor | Unknown) for x in _leaves(value)
    ):
        return full((), 0)._operate("stack", value)
    if may_round and is_wide(array := host_array(value, "A tensor's value")):
        value = array.astype(np.float32)
    array = standard_array(value, "A tensor's value")
    if array.size <= 1:
        return full(array.shape, array.item() if array.size else 0, array.dtype.name)
    return Constant(array.copy())


def _read(variable: Any) -> Tensor:
    if variable.dtype == "float64":
        return full((), variable.numpy())
    if (effects := current_effects()) is None:
        return variable._snapshot()
    value = effects.assignments.get(variable)
    if value is None:
        value = variable._snapshot() if effects.is_eager else variable
    key = id(variable), id(value)
    if key not in effects.reads:
        node = Node(Read(variable), [value])
        node.condition = None  # later reads share it, in other branches too
        effects.reads[key] = node.output()
    return effects.reads[key]


def _bounded(tensor: Tensor) -> Tensor:
    assert tensor._history
    _, moments, elements = tensor._history
    if (moments < _MOST_MOMENTS and elements < _MOST_ELEMENTS) or current_effects():
        return tensor
    if not isinstance(tensor._value, Detached):
        tensor._value = Detached(tensor)
    return tensor._value


def _register_type(dtype: str) -> type:
    return np.int32 if is_integer(dtype) else np.float32


def _leaves(values: Any) -> Any:
    for value in values:
        yield from _leaves(value) if isinstance(value, list | tuple) else [value]
