"""Text, and other work on the data that the host does ahead of the plan.

No kernel reads a string. A step that takes text is traced twice: a rehearsal on some real rows
finds what `on_host` is asked to compute, and the plan then loads those results with each batch.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import STRING, standard_array
from crosstrain._graph.extents import Unknown
from crosstrain._graph.foreign import host_array, refuse_traced
from crosstrain._graph.operators import Operators
from crosstrain._graph.ops.leaves import Alias, as_tensor
from crosstrain._graph.ops.views import Reshape
from crosstrain._graph.tensor import Constant, Placeholder, Shape, Tensor, ancestors

HostFunction = Callable[..., Any]
Recipe = Callable[[Sequence[NDArray[Any]]], NDArray[Any]]  # of all the data's arrays


def is_text(value: Any) -> bool:
    """Whether it is a string, or a list, an array or a tensor of them."""
    if isinstance(value, str | bytes):
        return True
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(x, str | bytes | list) and is_text(x) for x in value)
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, str) or getattr(dtype, "name", None) == STRING:
        return getattr(dtype, "name", dtype) == STRING
    kind = getattr(dtype, "kind", "")
    if kind == "O":
        return any(isinstance(x, str | bytes) for x in np.asarray(value).flat)
    return kind in ("U", "S", "T")


def text_array(value: Any, where: str, encoding: str = "utf-8") -> NDArray[Any]:
    """An array of str objects, since a fixed width would pad each to the longest."""
    refuse_traced(value, where)
    array = np.array(value.numpy() if hasattr(value, "numpy") else value, object, order="C")
    flat = array.reshape(-1)
    for index, item in enumerate(flat):
        if isinstance(item, bytes):
            try:
                flat[index] = item.decode(encoding)
            except UnicodeDecodeError as error:
                raise ValueError(
                    f"{where}: expected {encoding} text ({error}). Decode it."
                ) from None
        elif isinstance(item, str):
            if type(item) is not str:  # such as NumPy's, which prints differently
                flat[index] = str(item)
        else:
            raise TypeError(
                f"{where}: expected only strings, got {item!r:.60} among them. Give rows of one "
                "length, and replace missing values, as with fillna('')."
            )
    return array


class Text(Placeholder):
    """A tensor of strings, to reshape and to give to text layers. It never reaches a plan."""

    __slots__ = ("array",)

    def __init__(self, value: Any, where: str = "Text") -> None:
        self.array = text_array(value, where)
        super().__init__(self.array.shape, STRING, "text")

    def numpy(self) -> NDArray[Any]:
        return self.array.copy()

    def __getitem__(self, index: Any) -> "Text":
        return Text(self.array[index])


def with_text_tensors(nest: Any, where: str) -> Any:
    if isinstance(nest, Operators):  # a tensor already, perhaps a symbolic one
        return nest
    if is_text(nest):
        return Text(nest, where)
    if type(nest) is dict:
        return {key: with_text_tensors(item, where) for key, item in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(with_text_tensors(item, where) for item in nest)
    return nest


class Rehearsed(Placeholder):
    """In a rehearsal, one of the data's arrays, or what the host computes from them."""

    __slots__ = ("recipe",)

    def __init__(self, shape: Shape, dtype: str, recipe: Recipe) -> None:
        super().__init__(shape, dtype, "the data")
        self.recipe = recipe


class Rehearsal:
    """Notes each call of `on_host` in a step, which is given tensors that are `Rehearsed`."""

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._arrays = arrays
        self.results: list[Rehearsed] = []

    def gives(self, x: Tensor) -> bool:
        return isinstance(x, Rehearsed)

    def compute(self, function: HostFunction, inputs: Sequence[Tensor], dtype: str) -> Tensor:
        parts = [_recipe_of(x) for x in inputs]

        def recipe(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
            return _as(dtype, function(*(part(arrays) for part in parts)))

        shape, rows = recipe(self._arrays).shape, len(self._arrays[0])
        if shape[:1] != (rows,):
            raise ValueError(f"expected a row for each of {rows} samples, got the shape {shape}.")
        self.results.append(Rehearsed(shape, dtype, recipe))
        return self.results[-1]


class Replay:
    """Answers the calls of `on_host` with what was computed ahead, in the rehearsal's order."""

    def __init__(self, data: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        self._results = list(results)
        self.gives = {*data, *results}.__contains__

    def compute(self, function: HostFunction, inputs: Sequence[Tensor], dtype: str) -> Tensor:
        if not self._results:
            raise ValueError("expected the same text layers in each step, got more in this one.")
        return self._results.pop(0)


_stage: ContextVar[Rehearsal | Replay | None] = ContextVar("host_stage", default=None)


@contextlib.contextmanager
def staged(stage: Rehearsal | Replay | None) -> Iterator[None]:
    token = _stage.set(stage)
    try:
        yield
    finally:
        _stage.reset(token)


def on_host(function: HostFunction, inputs: Sequence[Any], shape: Any, dtype: str) -> Tensor:
    """`function(*arrays)` as a tensor of the dtype. Strings come and go as arrays of objects.

    The function treats each row alike, and may be given any number of them. `shape` serves only
    while a model is built, and has None for an extent that depends on the values. In a step, the
    inputs must come from the data, through nothing but reshapes and other calls of `on_host`.
    """
    tensors = [Text(x) if is_text(x) and not isinstance(x, Tensor) else x for x in inputs]
    leaves = ancestors(x for x in tensors if isinstance(x, Tensor))
    if (stage := _stage.get()) and any(map(stage.gives, leaves)):
        return stage.compute(function, [as_tensor(x) for x in tensors], dtype)
    if any(type(x) is Placeholder for x in leaves):
        extents: list[Any] = [Unknown() if n is None else n for n in shape]
        return Placeholder(tuple(extents), dtype, "host work")
    result = _as(dtype, function(*map(_value_of, tensors)))
    return Text(result) if dtype == STRING else as_tensor(result)


def is_at_hand(x: Any) -> bool:
    """Whether the host has these values without the device: now, or with each batch of a step."""
    if not isinstance(x, Tensor) or x.dtype == STRING:
        return True
    while _keeps_rows(x):
        x = x.inputs[0]
    stage = _stage.get()
    return isinstance(x, Constant) or bool(stage and stage.gives(x))


def _keeps_rows(x: Tensor) -> bool:
    return isinstance(x.op, Reshape | Alias) and x.shape[:1] == x.inputs[0].shape[:1]


def _as(dtype: str, value: Any) -> NDArray[Any]:
    return text_array(value, "text") if dtype == STRING else standard_array(value, "text", dtype)


def _value_of(x: Any) -> NDArray[Any]:
    if isinstance(x, Tensor) and x.dtype == STRING and isinstance(x.op, Reshape | Alias):
        return _value_of(x.inputs[0]).reshape(x.shape)
    return x.numpy() if isinstance(x, Tensor) else host_array(x, "A text layer's input")


def _recipe_of(x: Tensor) -> Recipe:
    if isinstance(x, Rehearsed):
        return x.recipe
    if _keeps_rows(x):
        inner = _recipe_of(x.inputs[0])
        if x.shape == x.inputs[0].shape:
            return inner
        return lambda arrays: inner(arrays).reshape(len(arrays[0]), *x.shape[1:])
    raise ValueError(
        "it works on the host, ahead of the step, so it expected inputs straight from the data, "
        "got computed ones. Call it outside the model, on what predict() returns."
    )
