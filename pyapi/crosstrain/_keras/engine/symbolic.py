"""The tensors of the functional API, whose shapes may hold None, and the calls between them.

No layer needs a rule for its output shape. A call is traced twice, with other numbers in place of
each None, and the extents that differ between the two are None again.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from crosstrain._graph import ops
from crosstrain._graph.operators import Operators
from crosstrain._graph.tensor import Placeholder, Shape, Tensor
from crosstrain._graph.trace import trace
from crosstrain._keras import tree
from crosstrain._keras.config import built_in
from crosstrain._keras.names import automatic_name

_Function = TypeVar("_Function", bound=Callable[..., Any])
PartialShape = tuple[int | None, ...]

_BATCH_SIZES = 1009, 1013
# Large enough for deep image networks, and multiples of 32 so that U-Nets line up. The second pair
# is for layers with a greatest length, such as a table of positions.
_OTHER_EXTENTS = (96, 192), (4, 8)


class Probe(NamedTuple):
    shape: Shape
    mask_shape: Shape | None = None


@dataclass(eq=False)
class Call:
    """One use of a layer or an op. Its arguments hold the tensors that it came from."""

    operation: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Any = None

    @property
    def inputs(self) -> list[KerasTensor]:
        return [x for x in tree.flatten([self.args, self.kwargs]) if isinstance(x, KerasTensor)]


class KerasTensor(Operators["KerasTensor"]):
    """Stands for the arrays that will flow through a place in a model."""

    def __init__(
        self, shape: Sequence[int | None], dtype: str = "float32", *, name: str | None = None
    ) -> None:
        self.shape: PartialShape = tuple(shape)
        self.dtype = dtype
        self.name = name or automatic_name("KerasTensor")
        self._call: Call | None = None
        self._probes = [Probe(_concrete(self.shape, turn, _OTHER_EXTENTS[0])) for turn in (0, 1)]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _operate(self, name: str, *arguments: Any) -> Any:
        return getattr(importlib.import_module("crosstrain.ops"), name)(*arguments)

    def __iter__(self) -> Iterator[Any]:
        raise self._has_no_value()

    def __bool__(self) -> bool:
        raise self._has_no_value()

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise self._has_no_value()

    def _has_no_value(self) -> TypeError:
        return TypeError(
            f"{self!r} is symbolic, so it has no value for NumPy or Python to use. "
            "Give it to layers, or to the functions of crosstrain.ops."
        )

    def __repr__(self) -> str:
        return f"<KerasTensor shape={self.shape}, dtype={self.dtype}, name={self.name}>"


def holds_symbolic(*arguments: Any) -> bool:
    return any(isinstance(leaf, KerasTensor) for leaf in tree.flatten(arguments))


def recorded(function: _Function, kind: str = "ops", name: str | None = None) -> _Function:
    """Make a function of tensors public: it also takes KerasTensors, and configs can name it."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if holds_symbolic(args, kwargs):
            return connect(Call(wrapper, args, kwargs), function)
        return function(*args, **kwargs)

    wrapper.__name__ = wrapper.__qualname__ = name or function.__name__
    if getattr(sys.modules[function.__module__], function.__name__, None) is function:
        wrapper.__module__ = f"crosstrain.{kind}"  # where pickle will find the wrapper
    return built_in(kind)(wrapper)  # type: ignore[return-value]


def connect(call: Call, function: Callable[..., Any]) -> Any:
    """The symbolic results of the call, which `function` performs on real tensors."""
    try:
        first, second = (_traced(call, function, turn) for turn in (0, 1))
    except (ValueError, IndexError) as error:
        try:
            if not any(None in x.shape[1:] for x in call.inputs):
                raise
            first, second = (_traced(call, function, turn, _OTHER_EXTENTS[1]) for turn in (0, 1))
        except (ValueError, IndexError):
            if error.args and isinstance(error.args[0], str):
                batch = re.compile(rf"(?<=\()({_BATCH_SIZES[0]}|{_BATCH_SIZES[1]})(?=, )")
                error.args = (batch.sub("None", error.args[0]), *error.args[1:])
            raise error from None

    outputs: list[KerasTensor | None] = []
    for pair in zip(tree.flatten(first), tree.flatten(second), strict=True):
        if pair[0] is None:
            outputs.append(None)
            continue
        a, b = map(ops.as_tensor, pair)
        output = KerasTensor(
            [m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)], a.dtype
        )
        output._call = call
        output._probes = [Probe(x.shape, getattr(x._keras_mask, "shape", None)) for x in (a, b)]
        outputs.append(output)
    call.outputs = tree.pack(first, outputs)
    return tree.pack(first, outputs)


def _traced(
    call: Call, function: Callable[..., Any], turn: int, extents: tuple[int, int] | None = None
) -> Any:
    def stand_in(x: Any) -> Any:
        if not isinstance(x, KerasTensor):
            return x
        shape, mask_shape = x._probes[turn]
        if extents:
            shape = _concrete(x.shape, turn, extents)
            mask_shape = mask_shape and shape[: len(mask_shape)]
        tensor: Tensor = Placeholder(shape, x.dtype)
        tensor._keras_mask = None if mask_shape is None else Placeholder(mask_shape, "bool")
        return tensor

    args, kwargs = tree.map_leaves(stand_in, (call.args, call.kwargs))
    with trace():
        return function(*args, **kwargs)


def _concrete(shape: PartialShape, turn: int, extents: tuple[int, int]) -> Shape:
    return tuple(
        (extents if axis else _BATCH_SIZES)[turn] if extent is None else extent
        for axis, extent in enumerate(shape)
    )
