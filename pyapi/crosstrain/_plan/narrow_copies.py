"""Keeps a 16-bit copy of each float32 weight that is read in 16 bits, so that no step casts it.

A step that changes the weight writes the copy too. Any other change only marks it as stale.
"""

from collections.abc import Mapping, Sequence

from crosstrain._graph.ops.elementwise import Autocast
from crosstrain._graph.ops.leaves import Alias, without_aliases
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Tensor, ancestors
from crosstrain._graph.variable import NarrowCopy, Variable
from crosstrain._graph.view import View
from crosstrain._plan.clusters import copy_call
from crosstrain._runtime import arguments
from crosstrain._runtime.device import Device


def copies_for(
    roots: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]
) -> dict[Tensor, NarrowCopy]:
    """The copy that can stand for each cast of a variable's first value."""
    found = {}
    for tensor in ancestors(roots, replacements):
        if isinstance(tensor.op, Autocast) and tensor not in replacements:
            source = tensor.inputs[0]
            while isinstance(source.op, Alias) and source not in replacements:
                source = source.inputs[0]
            source = replacements.get(source, source)
            if isinstance(source, Variable) and source.dtype == "float32":
                found[tensor] = source._narrow_copy(tensor.dtype)
    return found


def assignments_to(
    copies: Sequence[NarrowCopy], assignments: Mapping[Variable, Tensor]
) -> dict[Variable, Tensor]:
    values: dict[Variable, Tensor] = {}
    dtypes: dict[Variable, str] = {}  # the optimizer's kernel writes one copy of each
    for copy in (each for each in copies if each.source in assignments):
        value = without_aliases(assignments[copy.source])
        is_first = dtypes.setdefault(copy.source, copy.dtype) == copy.dtype
        if value.node and isinstance(value.op, OptimizerStep) and value.key == 0 and is_first:
            values[copy] = value.node.output(copy.dtype)
        else:
            values[copy] = Autocast(f"round_to_{copy.dtype}", value.shape, copy.dtype)(value)
    return values


def refresh(copies: Sequence[NarrowCopy], device: Device) -> None:
    calls = [copy_call(_flat(copy.source), _flat(copy), "") for copy in copies if copy.is_stale]
    if calls:
        native = [arguments.Call(call.kernel, call.args) for call in calls]
        device.compile(native, lambda view: view.storage.owner._buffer_on(device).address).run()


def _flat(variable: Variable) -> View:
    return View.dense((variable.size,), variable.dtype, variable)
