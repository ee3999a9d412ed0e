"""Calls a layer on arrays, through a plan that is kept for the next call of the same kind.

A user's `call` may depend on anything, so it is traced each time, and only its plan is reused.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_wide, standard_array
from crosstrain._graph.foreign import host_array, is_on_gpu
from crosstrain._graph.host import is_text, with_text_tensors
from crosstrain._graph.tensor import Constant, Placeholder, Tensor
from crosstrain._graph.trace import trace
from crosstrain._keras import tree
from crosstrain._keras.config import is_ours
from crosstrain._plan import residents
from crosstrain._plan.conversions import converted, graph_dtype
from crosstrain._plan.eager import PlanCache, Prepared
from crosstrain._plan.workspace import Workspace
from crosstrain._training.wide_integers import refuse_exact_uses

_MOST_TRACES = 64


class _Traced(NamedTuple):
    prepared: Prepared
    inputs: list[Placeholder]
    results: Any  # the outputs, their masks, and each layer's losses


class EagerPlans:
    def __init__(self) -> None:
        self.workspace = Workspace()
        self._plans = PlanCache()
        self._traced: dict[Any, _Traced] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return EagerPlans, ()

    def call(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self.workspace.device.lock:  # tracing leaves its losses in the layers
            return self._call(layer, args, kwargs)

    def _call(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves = tree.flatten([args, kwargs])
        where = layer._where
        if any(map(is_text, tree.flatten(args[:1]))) and works_on_host(layer):
            return layer._apply(with_text_tensors(args[0], where), *args[1:], **kwargs)
        given = [x if is_on_gpu(x, where) else host_array(x, where) for x in _with_masks(leaves)]
        are_wide = tuple(map(is_wide, given))
        arrays = [
            self.array_of(x, where, "float32" if wide else None)
            for x, wide in zip(given, are_wide, strict=True)
        ]
        static = [x for x in leaves if not is_array(x)]
        signature = (
            tree.outline([args, kwargs, [mask_of(x) for x in leaves]]),
            *((array.shape, graph_dtype(array)) for array in arrays),
            are_wide,
            repr([None if is_array(x) else x for x in leaves]),
        )
        key = signature, layer._fingerprint()
        traced = self._traced.pop(key, None)
        is_reusable = traced is not None
        if traced is None:
            if works_on_host(layer):
                return layer._apply(*args, **kwargs)  # a lookup needs the values themselves
            inputs = [Placeholder(array.shape, graph_dtype(array)) for array in arrays]
            arguments = tree.map_leaves(_taking(inputs), (args, kwargs))
            rounded = dict.fromkeys(itertools.compress(inputs, are_wide), where)
            traced = self._trace(layer, inputs, arguments, rounded)
            # Other objects can change without a sign of it in their repr.
            is_reusable = all(x is None or isinstance(x, str | int | float) for x in static)
            is_reusable = is_reusable and all(map(_is_all_ours, layer._family()))
        if is_reusable:
            self._traced[key] = traced
            if len(self._traced) > _MOST_TRACES:
                del self._traced[next(iter(self._traced))]

        plan = traced.prepared.plan
        feeds = traced.prepared.feeds(dict(zip(traced.inputs, arrays, strict=True)))
        if all(isinstance(array, np.ndarray) for array in (*arrays, *feeds.values())):
            values: Iterator[Tensor] = map(Constant, plan(feeds))
        else:
            values = iter(residents.run(plan, feeds))
        outputs, masks, losses = tree.map_leaves(
            lambda x: None if x is None else next(values), traced.results
        )
        for output, mask in zip(tree.flatten(outputs), masks, strict=True):
            if mask is not None:
                output._keras_mask = mask
        for member, own in zip(layer._family(), losses, strict=True):
            member._losses = own
        return outputs

    def array_of(self, value: Any, where: str, dtype: str | None = None) -> Any:
        """NumPy's array, unless the value lies on the device."""
        if not is_on_gpu(value, where):
            return standard_array(value, where, dtype)
        array = residents.on_device(value, where, self.workspace.device)
        return converted(array, dtype, where) if dtype else array

    def _trace(
        self, layer: Any, inputs: list[Placeholder], arguments: Any, rounded: Mapping[Any, str]
    ) -> _Traced:
        with trace() as effects:
            outputs = layer._apply(*arguments[0], **arguments[1])
            masks = [mask_of(x) for x in tree.flatten(outputs)]
            results = tree.map_leaves(
                lambda x: None if x is None else ops.as_tensor(x),
                (outputs, masks, [member._losses for member in layer._family()]),
            )
        tensors = [x for x in tree.flatten(results) if x is not None]
        refuse_exact_uses(rounded, tensors)
        return _Traced(self._plans.prepare(tensors, effects, self.workspace), inputs, results)


def works_on_host(layer: Any) -> bool:
    return any(getattr(member, "_works_on_host", False) for member in layer._family())


def _is_all_ours(layer: Any) -> bool:
    """Whether its trace depends on nothing but what its fingerprint holds."""
    if not is_ours(type(layer)) or getattr(layer, "activity_regularizer", None):
        return False
    held = [value for name, value in vars(layer).items() if name not in layer._untracked]
    calls = network.calls if (network := getattr(layer, "_network", None)) else []
    held += [(call.operation, call.args, call.kwargs) for call in calls]
    return not any(
        isinstance(x, np.ndarray)
        or (isinstance(x, Tensor) and x._history)
        or (callable(x) and not is_ours(x))
        for x in tree.flatten(held)
    )


def is_array(value: Any) -> bool:
    has_values = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    return has_values and not isinstance(value, np.generic | type)


def mask_of(value: Any) -> Tensor | None:
    return getattr(value, "_keras_mask", None)


def _with_masks(leaves: list[Any]) -> list[Any]:
    return [y for x in leaves if is_array(x) for y in (x, mask_of(x)) if y is not None]


def _taking(inputs: list[Placeholder]) -> Callable[[Any], Any]:
    """Replaces arrays by the placeholders, in the order of `_with_masks`."""
    remaining = iter(inputs)

    def replace(value: Any) -> Any:
        if not is_array(value):
            return value
        tensor = next(remaining)
        tensor._keras_mask = None if mask_of(value) is None else next(remaining)
        return tensor

    return replace
