"""Graphs as Python callables, for the public graph API."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_float, is_wide, promote, standard_array, standard_dtype
from crosstrain._graph.foreign import host_array
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.ops.elementwise import is_result_of
from crosstrain._graph.ops.leaves import without_aliases
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Detached, Node, Placeholder, Snapshot, Tensor, ancestors
from crosstrain._graph.trace import Effects, current_effects, trace
from crosstrain._graph.variable import Variable
from crosstrain._keras import tree
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._training.shard import whole_batch_gradients
from crosstrain._training.wide_integers import refuse_exact_uses

_MOST_PLANS = 256  # of one compiled function


def placeholder(shape: Any, dtype: Any = "float32", name: str = "placeholder") -> Tensor:
    """Stands for an array that is given on each call."""
    if isinstance(shape, list | tuple) and None in shape:
        raise ValueError(
            f"placeholder: expected a number for each extent, got {shape}. For shapes that vary, "
            "decorate a Python function with graph.compile."
        )
    return Placeholder(as_shape(shape, "placeholder"), standard_dtype(dtype), name)


def gradients(loss: Any, sources: Any) -> Any:
    """The gradient of the sum of `loss` at each source, nested like the sources."""
    loss, leaves = ops.as_tensor(loss), tree.flatten(sources)
    for x in (loss, *leaves):
        if not isinstance(x, Tensor) or not is_float(x.dtype):
            raise TypeError(
                f"gradients: expected float tensors, variables or placeholders, got {x!r}."
            )
    found = whole_batch_gradients(loss, leaves)
    if leaves and all(gradient is None for gradient in found):
        raise ValueError(
            "gradients: the loss depends on none of the sources. Look for an op without a "
            "gradient between them, or for a layer that was called outside graph.compile."
        )
    pairs = zip(leaves, found, strict=True)
    return tree.pack(sources, (ops.full(x.shape, 0.0) if g is None else g for x, g in pairs))


class Function:
    """Computes outputs from arrays, and then makes its updates. `print` lists its kernel calls."""

    def __init__(
        self,
        inputs: Sequence[Placeholder],
        outputs: Any,
        effects: Effects,
        workspace: Workspace,
        live: Mapping[Tensor, Tensor],
    ) -> None:
        self._inputs = list(inputs)
        self._outputs = tree.map_leaves(lambda x: None if x is None else 0, outputs)
        results = [x for x in tree.flatten(outputs) if x is not None]
        _check_inputs(self._inputs, results, effects)
        _descend_natively(effects, live)
        self._plan = Plan(results, effects, workspace, replacements=live)
        with workspace.device.lock:
            self._plan.compiled()

    def __call__(self, *arrays: Any) -> Any:
        """Run it on these arrays."""
        if len(arrays) != len(self._inputs):
            raise TypeError(f"Expected {len(self._inputs)} arrays, got {len(arrays)}.")
        if current_effects() is not None:
            raise TypeError("A graph.function cannot run inside a trace. Use graph.compile for it.")
        feeds = {}
        for number, (target, array) in enumerate(zip(self._inputs, arrays, strict=True)):
            is_ready = type(array) is np.ndarray and array.dtype == target.dtype
            if not is_ready or array.shape != target.shape:
                array = _converted(array, target, f"Argument {number + 1} ('{target.name}')")
            feeds[target] = array
        values = iter(self._plan(feeds))
        return tree.map_leaves(lambda x: None if x is None else next(values), self._outputs)

    def __str__(self) -> str:
        return str(self._plan)


def _converted(value: Any, target: Tensor, where: str) -> NDArray[Any]:
    array = standard_array(value, where, target.dtype if is_float(target.dtype) else None)
    if target.dtype == "uint8" and array.dtype == np.int32:
        array = standard_array(array, where, "uint8")
    if array.shape != target.shape or promote(array.dtype.name, target.dtype) != target.dtype:
        raise ValueError(
            f"{where}: expected {target.dtype} of shape {target.shape}, "
            f"got {np.asarray(value).dtype} of shape {array.shape}."
        )
    return array.astype(target.dtype, copy=False)


def _check_inputs(inputs: list[Placeholder], results: list[Tensor], effects: Effects) -> None:
    given = set(inputs)
    for leaf in ancestors([*results, *effects.tensors]):
        if isinstance(leaf, Placeholder) and leaf not in given:
            raise ValueError(
                f"The graph needs the placeholder '{leaf.name}' of shape {leaf.shape}. "
                "Add it to the inputs."
            )


def _descend_natively(effects: Effects, live: Mapping[Tensor, Tensor]) -> None:
    """Turns each `w - rate * gradient` into SGD, which the gradient's GEMM can do itself."""
    for variable, value in effects.assignments.items():
        if not is_result_of(value, "subtract") or not is_result_of(value.inputs[1], "multiply"):
            continue
        old, (rate, gradient) = (
            value.inputs[0],
            sorted(value.inputs[1].inputs, key=lambda x: x.ndim),
        )
        is_own = live.get(leaf := without_aliases(old), leaf) is variable
        are_floats = all(x.dtype == "float32" for x in (old, rate, gradient))
        if is_own and are_floats and not rate.shape and old.shape and gradient.shape == old.shape:
            node = Node(OptimizerStep("sgd"), [gradient, rate, ops.full((), 0, "int32"), old])
            effects.assignments[variable] = node.output(0)


def _as_tensors(nest: Any) -> Any:
    return tree.map_leaves(lambda x: None if x is None else ops.as_tensor(x), nest)


def function(
    inputs: Sequence[Any],
    outputs: Any = None,
    updates: Mapping[Any, Any] | Iterable[tuple[Any, Any]] = (),
) -> Function:
    """Compile a graph. `updates` gives variables their next values; all reads see the old ones."""
    given = tree.flatten(inputs)
    if not all(isinstance(x, Placeholder) for x in given) or len(set(given)) < len(given):
        raise TypeError(f"function: expected distinct placeholders as inputs, got {inputs}.")
    effects = Effects()
    for variable, value in updates.items() if isinstance(updates, Mapping) else updates:
        if not isinstance(variable, Variable) or variable in effects.assignments:
            raise TypeError(f"function: expected distinct variables to update, got {variable!r}.")
        effects.assignments[variable] = ops.cast(value, variable.dtype)
        variable._check_shape(effects.assignments[variable].shape)
    outputs = _as_tensors(outputs)
    # This graph was written ahead of its runs, so a variable in it means its value at each.
    leaves = ancestors([*(x for x in tree.flatten(outputs) if x is not None), *effects.tensors])
    if any(isinstance(x, Detached) and x.variables for x in leaves):
        raise Detached.refusal("function")
    live: dict[Tensor, Tensor] = {x: x.variable for x in leaves if isinstance(x, Snapshot)}
    return Function(given, outputs, effects, Workspace(), live)


class Compiled:
    """A Python function of tensors, traced and compiled once for each kind of arguments.

    Arrays and floats become placeholders. Any other argument is fixed in the trace.
    """

    def __init__(self, python_function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, python_function)
        self._python_function = python_function
        self._functions: dict[Any, Function] = {}
        self._workspace = Workspace()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current_effects() is not None:
            return self._python_function(*args, **kwargs)
        compiled, arrays = self._prepared(args, kwargs)
        return compiled(*arrays)

    def build(self, *args: Any, **kwargs: Any) -> Function:
        """Compile for arguments like these, without running."""
        return self._prepared(args, kwargs)[0]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _prepared(self, *arguments: Any) -> tuple[Function, list[NDArray[Any]]]:
        arrays: list[NDArray[Any]] = []
        key = _signature(arguments, arrays)
        try:
            compiled = self._functions.pop(key, None)
        except TypeError as error:
            raise TypeError(f"compile: expected arrays or hashable arguments: {error}.") from None
        self._functions[key] = compiled or self._traced(arguments, arrays)
        if len(self._functions) > _MOST_PLANS:
            del self._functions[next(iter(self._functions))]
        return self._functions[key], arrays

    def _traced(self, arguments: Any, arrays: list[NDArray[Any]]) -> Function:
        inputs = [Placeholder(x.shape, "float32" if is_wide(x) else x.dtype.name) for x in arrays]
        remaining = iter(inputs)
        args, kwargs = tree.map_leaves(lambda x: next(remaining) if _is_fed(x) else x, arguments)
        with trace() as effects:
            outputs = _as_tensors(self._python_function(*args, **kwargs))
        rounded: dict[Tensor, str] = {
            x: "compile" for x, array in zip(inputs, arrays, strict=True) if is_wide(array)
        }
        results = [x for x in tree.flatten(outputs) if x is not None]
        refuse_exact_uses(rounded, [*results, *effects.tensors])
        return Function(inputs, outputs, effects, self._workspace, {})


def _is_fed(value: Any) -> bool:
    is_array = hasattr(value, "__array__") and not isinstance(value, Variable | type)
    return is_array or isinstance(value, float)


def _signature(nest: Any, arrays: list[NDArray[Any]]) -> Any:
    """What a trace depends on. The arrays are collected in the order of `tree.flatten`."""
    if isinstance(nest, dict):
        return dict, *((key, _signature(nest[key], arrays)) for key in sorted(nest, key=str))
    if isinstance(nest, list | tuple):
        return type(nest), *(_signature(item, arrays) for item in nest)
    if not _is_fed(nest):
        return type(nest), nest
    array = host_array(nest, "compile")
    # Integers beyond int32 keep their dtype here, and the function takes them as floats.
    arrays.append(array if is_wide(array) else standard_array(array, "compile"))
    return arrays[-1].shape, arrays[-1].dtype


def compile(python_function: Callable[..., Any]) -> Compiled:
    """Decorates a function of tensors. Its assignments, updates and draws recur on each call."""
    return Compiled(python_function)
