"""From a function of tensors to an ONNX file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from crosstrain._files import replacing
from crosstrain._graph.tensor import Placeholder, Tensor
from crosstrain._graph.trace import Effects, trace
from crosstrain._onnx.builder import Builder
from crosstrain._onnx.rules import expand_constant, translate
from crosstrain._onnx.traces import BATCH_SIZES, Inexpressible, Traces, refusal
from crosstrain._version import __version__

Function = Callable[[list[Tensor]], Mapping[str, Tensor]]


class Input(NamedTuple):
    name: str
    shape: tuple[int | None, ...]  # None stands for the batch, and may only come first
    dtype: str


class _Trace(NamedTuple):
    inputs: list[Tensor]
    outputs: Mapping[str, Tensor]
    effects: Effects


def write(path: Path, name: str, function: Function, inputs: Sequence[Input]) -> None:
    """`function` gives the outputs by their names. A failure leaves the old file."""
    free = [each.name for each in inputs if None in each.shape]
    runs = [_traced(function, inputs, size) for size in BATCH_SIZES[: None if free else 1]]
    first = runs[0]
    ends = ([*run.inputs, *run.outputs.values()] for run in runs)
    add = Builder(Traces(zip(*ends, strict=True)), free[0] if free else None)
    add.names.update(zip(first.inputs, (each.name for each in inputs), strict=True))
    translate(add, first.outputs.values())
    for variable, value in first.effects.assignments.items():
        if variable in add.traces:
            raise refusal(value, "state that lasts from batch to batch, which ONNX cannot keep")

    described = [add.described(add.name(x), x) for x in first.inputs]
    taken, outputs = {each.name for each in inputs}, []
    for key, tensor in first.outputs.items():
        while key in taken:
            key += "_output"
        taken.add(key)
        try:
            expand_constant(add, tensor)
            outputs.append(add.described(key, tensor))
        except Inexpressible as what:
            raise refusal(tensor, what) from None
        add.node("Identity", [add.name(tensor)], [key])
    content = add.model(name, described, outputs, __version__).SerializeToString()
    with replacing(path) as file:
        file.write(content)


def _traced(function: Function, inputs: Sequence[Input], batch: int) -> _Trace:
    tensors: list[Tensor] = [
        Placeholder(tuple(batch if n is None else n for n in each.shape), each.dtype, each.name)
        for each in inputs
    ]
    with trace() as effects:
        effects.is_exported = True
        return _Trace(tensors, function(tensors), effects)
