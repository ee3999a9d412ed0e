"""Makes a function of tensors from a user's forward and backward functions."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_float, is_integer, standard_dtype
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.ops.external import External
from crosstrain._graph.tensor import Node, Spec, Tensor
from crosstrain._keras import tree
from crosstrain._keras.symbolic import Call, KerasTensor, connect, holds_symbolic
from crosstrain._plan.segments import DeviceArray
from crosstrain._runtime.strided import StridedArray

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Use:
    """One of a user's functions, as one node of a graph calls it."""

    where: str
    function: Function
    settings: Mapping[str, Any]
    reads: tuple[Spec, ...]
    writes: tuple[Spec, ...]
    # For a backward function, whether each input has a gradient among `writes`.
    differentiable: tuple[bool, ...] | None = None

    def arrays(self, places: Sequence[DeviceArray]) -> list[StridedArray]:
        return [
            StridedArray.dense(x.buffer.device, x.address, x.shape, x.dtype, x.buffer)
            for x in places
        ]


def define(
    runner_of: Callable[[Use], Callable[..., None]],
    forward: Function,
    backward: Function | None,
    shape: Function | None,
    dtype: Any,
    name: str | None,
) -> Function:
    for role, given in dict(forward=forward, backward=backward, shape=shape).items():
        if not callable(given) and (given is not None or role == "forward"):
            raise TypeError(f"Custom op: expected {role} to be a function, got {given!r}.")
    title: str = name or str(getattr(forward, "__name__", "custom"))
    where = f"Custom op '{title}'"

    def apply(*values: Any, **settings: Any) -> Any:
        inputs = _inputs(where, values, settings)
        shapes: Any = shape(*(x.shape for x in inputs), **settings) if shape else inputs[0].shape
        is_several = isinstance(shapes, list) and any(isinstance(s, list | tuple) for s in shapes)
        specs = _specs(where, shapes if is_several else [shapes], dtype)

        def rule(given: list[Tensor]) -> list[Tensor | None]:
            assert backward
            wanted = tuple(is_float(ops.as_tensor(x).dtype) for x in values)
            writes = tuple(itertools.compress(_specs_of(inputs), wanted))
            use = Use(f"{where}, backward", backward, settings, _specs_of(given), writes, wanted)
            op = External(f"{title} backward", writes, runner_of(use), None)
            found = iter(op.results(Node(op, given)))
            return [next(found) if is_wanted else None for is_wanted in wanted]

        runner = runner_of(Use(where, forward, settings, _specs_of(inputs), specs))
        is_plain = all(
            x is None or isinstance(x, str | int | float) for x in tree.flatten(settings)
        )
        definition = (apply, repr(settings)) if is_plain else None
        op = External(title, specs, runner, rule if backward else None, definition)
        results = op.results(Node(op, inputs))
        return tuple(results) if is_several else results[0]

    def function(*values: Any, **settings: Any) -> Any:
        if holds_symbolic(values, settings):
            return connect(Call(function, values, settings), apply)
        return apply(*values, **settings)

    # It passes for the user's own, so that a saved model names it for `custom_objects`.
    function.__name__ = function.__qualname__ = title
    function.__module__ = getattr(forward, "__module__", None) or "__main__"
    return function


def _inputs(where: str, values: Sequence[Any], settings: Mapping[str, Any]) -> list[Tensor]:
    for key, value in settings.items():
        if any(isinstance(leaf, Tensor | KerasTensor) for leaf in tree.flatten(value)):
            raise TypeError(
                f"{where}: expected a fixed setting for '{key}', got a tensor. "
                "Give tensors by position."
            )
    inputs = [ops.as_tensor(value) for value in values]
    inputs = [ops.cast(x, "int32" if is_integer(x.dtype) else "float32") for x in inputs]
    if not inputs or not all(x.size for x in inputs):
        found = [x.shape for x in inputs] or "none"
        raise ValueError(f"{where}: expected tensors that hold values, got {found}.")
    return inputs


def _specs(where: str, shapes: list[Any], dtype: Any) -> tuple[Spec, ...]:
    dtypes = list(dtype) if isinstance(dtype, list | tuple) else [dtype] * len(shapes)
    if len(dtypes) != len(shapes):
        raise ValueError(f"{where}: expected {len(shapes)} dtypes, one a result, got {dtypes}.")
    specs = tuple(
        (as_shape(shape, where), standard_dtype(each))
        for shape, each in zip(shapes, dtypes, strict=True)
    )
    if any(0 in shape or each not in ("float32", "int32") for shape, each in specs):
        raise ValueError(f"{where}: expected float32 or int32 results with values, got {specs}.")
    return specs


def _specs_of(tensors: Sequence[Tensor]) -> tuple[Spec, ...]:
    return tuple((x.shape, x.dtype) for x in tensors)
