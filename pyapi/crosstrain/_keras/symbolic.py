"""The tensors of the functional API, whose shapes may hold None, and the calls between them.

No layer needs a rule for its output shape: a call is traced once, and the ops' shape rules carry
each unknown extent through it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from crosstrain._graph import ops
from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.extents import NeedsNumberError, Unknown, are_known, with_nones
from crosstrain._graph.operators import PUBLIC, Operators
from crosstrain._graph.ops.arguments import as_integer
from crosstrain._graph.tensor import Placeholder, Tensor
from crosstrain._graph.trace import trace
from crosstrain._keras import checks, tree
from crosstrain._keras.config import built_in
from crosstrain._keras.names import automatic_name

_Function = TypeVar("_Function", bound=Callable[..., Any])
PartialShape = tuple[int | None, ...]

_BATCH = Unknown()  # which all inputs share
# For a layer whose Python needs numbers, and that declares no shape: (the batch, any other extent).
_TRIAL_SIZES = (2, 8), (3, 128), (6, 64), (12, 256), (4, 4)
_BATCH_PAIRS = list(itertools.combinations([batch for batch, _ in _TRIAL_SIZES], 2))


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
    """Stands for the arrays that will flow through a place in a model. `Input` makes the first.

    Layers, ops and Python's operators take it, and give others. It has a `shape`, in which None is
    an extent that varies, and a `dtype`, but no value.
    """

    sparse = ragged = False
    _is_optional = False  # whether a model that starts from it takes None in its place

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: Any = "float32",
        sparse: bool = False,
        ragged: bool = False,
        *,
        name: str | None = None,
    ) -> None:
        checks.only_default("KerasTensor", "sparse", sparse, False, None)
        checks.only_default("KerasTensor", "ragged", ragged, False, None)
        if not isinstance(shape, Iterable):
            raise ValueError(f"KerasTensor: expected a tuple for the shape, got {shape!r}.")
        self.shape: PartialShape = tuple(n if n is None else _extent(n) for n in shape)
        self.dtype = standard_dtype(dtype or "float32")
        self.name = name or automatic_name("KerasTensor")
        self._call: Call | None = None
        self._extents: tuple[Any, ...] = tuple(
            n if n is not None else Unknown() if axis else _BATCH
            for axis, n in enumerate(self.shape)
        )
        self._mask_extents: tuple[Any, ...] | None = None

    @property
    def ndim(self) -> int:
        """How many axes it has, the batch's included."""
        return len(self.shape)

    def reshape(self, newshape: Any) -> Any:
        """As `ops.reshape`."""
        return self._operate("reshape", self, newshape)

    def squeeze(self, axis: Any = None) -> Any:
        """As `ops.squeeze`."""
        return self._operate("squeeze", self, axis)

    @functools.cached_property
    def _keras_mask(self) -> Any:
        """The mask that the arrays will carry, under the name that Keras's guides use."""
        return None if self._mask_extents is None else _carried_mask(self)

    def _operate(self, name: str, *arguments: Any) -> Any:
        return public_op("ops", name)(*arguments)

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


def _extent(value: Any) -> int:
    if (extent := as_integer(value, "KerasTensor", "each extent")) < 0:
        raise ValueError(f"KerasTensor: expected None for an unknown extent, got {extent}.")
    return extent


def input_like(shape: Sequence[Any], dtype: str = "float32") -> KerasTensor:
    """Describes an input. It is part of no model."""
    return KerasTensor(with_nones(shape), dtype, name="input")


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


@functools.partial(recorded, name="carried_mask")
def _carried_mask(x: Any) -> Any:
    return x._keras_mask


@functools.cache
def public_op(module: str, name: str) -> Callable[..., Any]:
    return recorded(PUBLIC[module][name], module, name)


def connect(call: Call, function: Callable[..., Any], declared: Any = None) -> Any:
    """The symbolic results of the call, which `function` performs on real tensors.

    `declared` holds KerasTensors of the shapes that the layer says it gives.
    """
    try:
        results = traces(call, function)
    except Exception as error:
        if declared is None or all(are_known(x._extents) for x in call.inputs) or _is_sure(error):
            raise
        nest, outputs = declared, tree.flatten(declared)
    else:
        nest, stated = results[0], tree.flatten(declared)
        outputs = [*map(_symbol_for, zip(*map(tree.flatten, results), strict=True))]
        if declared is not None and len(stated) == len(outputs):
            for output, statement in zip(outputs, stated, strict=True):
                _adopt(output, statement, is_guess=len(results) > 1)
    for output in filter(lambda output: output is not None, outputs):
        output._call = call
    call.outputs = tree.pack(nest, outputs)
    return tree.pack(nest, outputs)


def _is_sure(error: Exception) -> bool:
    """A shape rule refuses only what no value of an unknown extent would mend."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, ValueError) and frame.f_globals["__name__"].startswith("crosstrain.")


def traces(call: Call, function: Callable[..., Any]) -> list[Any]:
    """The call's results on unknown extents; or if its Python cannot take those, at two sizes."""
    try:
        return [_traced(call, function)]
    except Exception as error:
        if all(are_known(x._extents) for x in call.inputs):
            raise
        results = []
        for sizes in _TRIAL_SIZES:
            with contextlib.suppress(Exception):  # whose message would show a made-up size
                results.append(_traced(call, function, sizes))
            if len(results) == 2 and tree.outline(results[0]) == tree.outline(results[1]):
                return results
        if isinstance(error, NeedsNumberError):
            error.args = (f"{error} Define compute_output_shape(), or give the Input its size.",)
        raise


def _traced(call: Call, function: Callable[..., Any], sizes: tuple[int, int] | None = None) -> Any:
    def placeholder(extents: tuple[Any, ...], dtype: str) -> Tensor:
        if sizes:
            extents = tuple(
                n.value(lambda symbol: sizes[symbol != _BATCH]) if isinstance(n, Unknown) else n
                for n in extents
            )
        return Placeholder(extents, dtype)

    def real(x: Any) -> Any:
        if not isinstance(x, KerasTensor):
            return x
        tensor = placeholder(x._extents, x.dtype)
        if x._mask_extents is not None:
            tensor._keras_mask = placeholder(x._mask_extents, "bool")
        return tensor

    args, kwargs = tree.map_leaves(real, (call.args, call.kwargs))
    with trace():
        return function(*args, **kwargs)


def _symbol_for(versions: Sequence[Any]) -> Any:
    """An extent in which two trials differ is unknown."""
    if versions[0] is None:
        return None
    tensors = [ops.as_tensor(x) for x in versions]
    symbols: dict[Any, Unknown] = dict.fromkeys(_BATCH_PAIRS, _BATCH)

    def merged(*shapes: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            each[0] if each[0] == each[-1] else symbols.setdefault(each, Unknown())
            for each in zip(*shapes, strict=True)
        )

    extents = merged(*(x.shape for x in tensors))
    output = KerasTensor(with_nones(extents), tensors[0].dtype)
    output._extents = extents
    if masks := [x._keras_mask.shape for x in tensors if x._keras_mask is not None]:
        output._mask_extents = merged(*masks)
    return output


def _adopt(output: KerasTensor | None, statement: KerasTensor, is_guess: bool) -> None:
    """A declared extent counts wherever the shape rules leave it open."""
    if output is not None and output.ndim == statement.ndim:
        output._extents = tuple(
            stated
            if isinstance(found, Unknown) != isinstance(stated, Unknown)
            and (is_guess or isinstance(found, Unknown))
            else found
            for found, stated in zip(output._extents, statement._extents, strict=True)
        )
        output.shape = with_nones(output._extents)
