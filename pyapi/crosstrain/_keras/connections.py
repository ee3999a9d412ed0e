"""A model as a list of steps, each of which knows the earlier ones that it reads."""

from typing import Any, NamedTuple

from crosstrain._keras import tree
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.symbolic import KerasTensor


class Step(NamedTuple):
    name: str  # after those of the models around it, with slashes
    kind: str
    layer: Layer | None  # None for a function of `ops`
    outputs: list[KerasTensor]
    sources: list[int]


def steps_of(model: Any, expand_nested: bool) -> list[Step]:
    """A layer that is called twice is two steps, and a subclassed model is one."""
    if model._network is None:
        return [Step(model.name, type(model).__name__, model, [], [])]
    steps = [
        Step(x.name, "InputLayer", x._call.operation if not x._call.inputs else None, [x], [])
        for x in model.inputs
    ]

    def follow(network: Any, starts: list[int], prefix: str) -> list[int]:
        makers = dict(zip(network.inputs, starts, strict=True))
        for call in network.calls:
            operation, sources = call.operation, [makers[x] for x in call.inputs]
            outputs = [x for x in tree.flatten(call.outputs) if x is not None]
            inner = getattr(operation, "_network", None)
            if expand_nested and inner and len(inner.inputs) == len(sources):
                ends = follow(inner, sources, f"{prefix}{operation.name}/")
            else:
                ends = [len(steps)] * len(outputs)
                if isinstance(operation, Layer):
                    name, kind, layer = operation.name, type(operation).__name__, operation
                else:
                    name, kind, layer = operation.__name__, operation.__name__, None
                steps.append(Step(prefix + name, kind, layer, outputs, sources))
            makers = dict(zip(outputs, ends, strict=True)) | makers
        return [makers[x] for x in network.outputs]

    follow(model._network, list(range(len(steps))), "")
    return steps


def get_source_inputs(tensor: Any) -> list[Any]:
    """The tensors from `Input` that a symbolic tensor depends on, each once.

    >>> a, b = keras.Input((2,), name="a"), keras.Input((2,), name="b")
    >>> [x.name for x in keras.utils.get_source_inputs(layers.Dense(1)(a + b))]
    ['a', 'b']
    """
    if not isinstance(tensor, KerasTensor):
        raise TypeError(f"get_source_inputs: expected a symbolic tensor, got {tensor!r}.")
    seen, sources, stack = set(), [], [tensor]
    while stack:
        if (x := stack.pop()) not in seen:
            seen.add(x)
            inputs = x._call.inputs if x._call else []
            sources += [] if inputs else [x]
            stack += reversed(inputs)
    return sources
