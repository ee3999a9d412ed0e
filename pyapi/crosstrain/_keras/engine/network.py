"""The calls between a functional model's inputs and its outputs."""

import operator
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.extents import differ
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import tree
from crosstrain._keras.engine.input_layer import InputLayer
from crosstrain._keras.engine.layer import Layer, with_mask
from crosstrain._keras.symbolic import Call, KerasTensor


class Network:
    def __init__(self, inputs: Any, outputs: Any, where: str) -> None:
        self.input_nest, self.output_nest = inputs, outputs
        self.inputs: list[KerasTensor] = tree.flatten(inputs)
        self.outputs: list[KerasTensor] = tree.flatten(outputs)
        for name, tensors in (("inputs", self.inputs), ("outputs", self.outputs)):
            strays = [x for x in tensors if not isinstance(x, KerasTensor) or x._call is None]
            if strays or not tensors:
                raise ValueError(
                    f"{where}: expected {name} that come from Input() or from calling layers, "
                    f"got {strays[0] if strays else 'none'!r}."
                )
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError(f"{where}: expected each input once, got {self.inputs}.")
        self._where = where
        self.calls, discovered = self._walk()
        self.layers = self._layers_by_depth(discovered)
        check_names(self.layers, where)

    def __getstate__(self) -> dict[str, Any]:
        """From the inputs on: a copy that starts at the outputs recurses through every layer."""
        return {"calls": self.calls, **vars(self)}

    def _walk(self) -> tuple[list[Call], list[Call]]:
        """The calls in an order that can run, and in the order first seen from the outputs."""
        given = set(self.inputs)
        finished: dict[Call, None] = {}
        discovered: dict[Call, None] = {}
        stack: list[tuple[KerasTensor, bool]] = [(x, False) for x in reversed(self.outputs)]
        while stack:
            tensor, is_ready = stack.pop()
            call = tensor._call
            if call is None or (not call.inputs and tensor not in given):
                raise ValueError(
                    f"{self._where}: the outputs depend on '{tensor.name}', which is not among "
                    f"the inputs {[x.name for x in self.inputs]}. Add it to them."
                )
            if is_ready:
                finished[call] = None
            elif tensor in given:
                if not call.inputs:
                    discovered.setdefault(call)
            elif call not in discovered:
                discovered[call] = None
                stack += [(tensor, True), *((x, False) for x in reversed(call.inputs))]
        return list(finished), list(discovered)

    def _layers_by_depth(self, discovered: list[Call]) -> list[Layer]:
        """Keras's order, which `get_weights` follows: farthest from the outputs first."""
        call_depths: Counter[Call | None] = Counter()
        depths: Counter[Any] = Counter()
        for call in reversed(self.calls):
            is_layer = isinstance(call.operation, Layer)
            depth = max(call_depths[call], depths[call.operation] if is_layer else 0)
            depths[call.operation] = depth
            for tensor in call.inputs:
                call_depths[tensor._call] = max(call_depths[tensor._call], depth + 1)
        starts = [x._call for x in self.inputs if x._call and not x._call.inputs]
        depths.update({call.operation: call_depths[call] for call in starts})
        unused = [call for call in starts if call not in discovered]
        operations = dict.fromkeys(call.operation for call in unused + discovered)
        # A model that is cut from the middle of another gets input layers of its own.
        cuts = {
            InputLayer(input_tensor=x, name=x.name): call_depths[x._call]
            for x in self.inputs
            if x._call and x._call.inputs
        }
        depths.update(cuts)
        operations = dict.fromkeys(cuts) | operations
        return sorted((x for x in operations if isinstance(x, Layer)), key=lambda x: -depths[x])

    @property
    def output_names(self) -> list[str]:
        if isinstance(self.output_nest, dict) and len(self.output_nest) == len(self.outputs):
            return sorted(self.output_nest, key=str)
        operations = [x._call.operation for x in self.outputs if x._call]
        return [x.name if isinstance(x, Layer) else x.__name__ for x in operations]

    def in_order(self, inputs: Any) -> list[Any]:
        """One value for each input, from a list, or a dict by key or by the inputs' names."""
        names = [x.name for x in self.inputs]
        if isinstance(inputs, dict):
            is_keyed = isinstance(self.input_nest, dict)
            expected = sorted(self.input_nest, key=str) if is_keyed else names
            if not set(inputs) >= set(expected):
                raise ValueError(
                    f"{self._where}: expected the inputs {expected}, got {list(inputs)}."
                )
            if unused := [key for key in inputs if key not in expected]:
                warnings.warn(
                    f"{self._where}: it has no inputs {unused}, and ignores them.", stacklevel=1
                )
            inputs = [inputs[key] for key in expected]
        elif isinstance(self.input_nest, dict) and len(names) > 1:
            raise ValueError(
                f"{self._where}: expected a dict with the inputs {list(self.input_nest)}, got a "
                f"{type(inputs).__name__}. Give each array under its key."
            )
        flat = tree.flatten(inputs)
        if len(flat) != len(names):
            raise ValueError(
                f"{self._where}: expected an array for each of the inputs {names}, got {len(flat)}."
            )
        return flat

    def __call__(self, inputs: Any, masks: Any = None) -> Any:
        flat = self.in_order(inputs)
        flat_masks = [None] * len(flat) if masks is None else self.in_order(masks)
        return self.run(list(map(conformed, flat, self.inputs, flat_masks)))

    def run(self, inputs: Sequence[Any], call_with: Callable[..., Any] = operator.call) -> Any:
        values = dict(zip(self.inputs, inputs, strict=True))

        def value_of(leaf: Any) -> Any:
            return values[leaf] if isinstance(leaf, KerasTensor) else leaf

        for call in self.calls:
            args, kwargs = tree.map_leaves(value_of, (call.args, call.kwargs))
            results = tree.flatten(call_with(call.operation, *args, **kwargs))
            for symbol, result in zip(tree.flatten(call.outputs), results, strict=True):
                values.setdefault(symbol, result)
        return tree.map_leaves(value_of, self.output_nest)


def check_names(layers: Sequence[Layer], where: str) -> None:
    """A config tells layers apart by their names, which can change after a model is made."""
    repeated = [name for name, n in Counter(x.name for x in set(layers)).items() if n > 1]
    if repeated:
        raise ValueError(f"{where}: several layers are named '{min(repeated)}'. Rename one.")


def conformed(value: Any, expected: KerasTensor, mask: Any = None) -> Tensor | None:
    """The value in the input's dtype. As in Keras, a last axis of extent 1 may come or go."""
    if value is None:
        if not expected._is_optional:
            raise ValueError(
                f"expected an array for '{expected.name}', which is not optional, got None."
            )
        return None
    given = tensor = ops.as_tensor(value)
    if tensor.ndim == expected.ndim + 1 and tensor.shape[-1] == 1:
        tensor = ops.squeeze(tensor, -1)
    elif tensor.ndim == expected.ndim - 1 and expected.shape[-1] == 1:
        tensor = ops.expand_dims(tensor, -1)
    if not _fits(tensor.shape[1:], expected.shape[1:]) or not tensor.ndim:
        wanted = ", ".join(["batch", *map(str, expected.shape[1:])])
        is_one_sample = _fits(given.shape, expected.shape[1:])
        fix = (
            "Add a batch axis, as in x[None]."
            if is_one_sample
            else "Reshape the data, or change the input."
        )
        raise ValueError(
            f"expected '{expected.name}' to have the shape ({wanted}), got {given.shape}. {fix}"
        )
    mask = given._keras_mask if mask is None else ops.cast(mask, "bool")
    return with_mask(ops.cast(tensor, expected.dtype), mask)


def _fits(shape: Sequence[int], expected: Sequence[int | None]) -> bool:
    pairs = zip(shape, expected, strict=False)
    return len(shape) == len(expected) and not any(b and differ(a, b) for a, b in pairs)
