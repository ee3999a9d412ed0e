"""Lowers counters and totals into the call that ends a step."""

from collections.abc import Container, Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.ops.elementwise import is_result_of
from crosstrain._graph.ops.leaves import without_aliases
from crosstrain._graph.ops.reductions import Reduce
from crosstrain._graph.ops.views import Reshape
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.view import View
from crosstrain._plan.calls import KernelCall
from crosstrain._runtime.arguments import LIMITS

_MOST_VALUES = 4096  # for one total; the reduce kernel is faster on more


def increment_of(variable: Tensor, value: Tensor) -> int | None:
    """The constant by which `value` exceeds an int32 scalar, if that is all that it does."""
    increment = 0
    while (value := without_aliases(value)) is not variable:
        if variable.shape or not is_result_of(value, "int_add"):
            return None
        value, addend = value.inputs
        if (amount := ops.fill_value(addend)) is None:
            return None
        increment += int(amount)
    return increment % 2**32 if variable.dtype == "int32" and not variable.shape else None


def summands(values: Tensor, boundary: Container[Tensor]) -> tuple[Tensor, float]:
    """A tensor and a scale with the same sum, leaving to the kernel the sums that it can do."""
    scale = 1.0
    if (value := ops.fill_value(values)) is not None:
        return ops.full((), 1.0), value * values.size
    if values.size > _MOST_VALUES:
        return ops.sum(values), scale
    while values.inputs and values not in boundary:
        op, source = values.op, values.inputs[0]
        if source.size > _MOST_VALUES or source.dtype != "float32":
            break
        if isinstance(op, Reduce) and op.kind == "sum":
            scale *= op.scale
        elif is_result_of(values, "multiply") and source.shape == values.shape:
            if (factor := ops.fill_value(values.inputs[1])) is None:
                break
            scale *= factor
        elif not isinstance(op, Reshape):
            break
        values = source
    return values, scale


def calls(
    totals: Sequence[tuple[View, View, float]], counters: Sequence[tuple[View, int]]
) -> list[KernelCall]:
    limit = LIMITS["kMaxMetricUpdates"]
    groups: list[dict[str, list[dict[str, Any]]]] = []

    def add(kind: str, target_field: str, **entry: Any) -> None:
        for call in groups:
            targets = [other[target_field] for other in call[kind]]
            if len(targets) < limit and entry[target_field] not in targets:
                break
        else:
            call = {"totals": [], "counters": []}
            groups.append(call)
        call[kind].append(entry)

    for total, values, scale in totals:
        add("totals", "total", total=total, values=values, size=values.size, scale=scale)
    for counter, increment in counters:
        add("counters", "value", value=counter, increment=increment)
    return [
        KernelCall(
            "update_metrics",
            "",
            total_count=len(c["totals"]),
            counter_count=len(c["counters"]),
            **c,
        )
        for c in groups
    ]
