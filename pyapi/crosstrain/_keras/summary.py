"""A model as a table of its layers."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from crosstrain._graph.dtypes import size_of
from crosstrain._keras import tree
from crosstrain._keras.symbolic import Call
from crosstrain._training.process_group import current_process_group


def print_summary(
    model: Any,
    width: int | None,
    print_fn: Callable[[str], Any] | None,
    expand_nested: bool,
    show_trainable: bool,
    layer_range: Sequence[str] | None = None,
) -> None:
    if current_process_group().rank and not print_fn:
        return
    calls = model._network.calls if model._network else []
    has_branches = any(len(call.inputs) > 1 for call in calls) or len(model.output_names) > 1
    columns = [Column(title, overflow="fold") for title in ("Layer (type)", "Output shape")]
    columns.append(Column("Parameters", justify="right"))
    columns += [Column("Connected to", overflow="fold")] * has_branches
    columns += [Column("Trainable")] * show_trainable
    table = Table(*columns)
    for layer, indent, own_calls in _rows(model, _chosen(model.layers, layer_range), expand_nested):
        outputs = [x for call in own_calls[:1] for x in tree.flatten(call.outputs) if x is not None]
        cells = [
            f"{indent}{layer.name} ({type(layer).__name__})",
            "\n".join(
                map(str, [x.shape for x in outputs] or vars(layer).get("_output_shapes", "?"))
            ),
            f"{_count(layer.weights):,}" if layer.built else "not built",
        ]
        if has_branches:
            cells.append("\n".join(_name(x._call) for call in own_calls for x in call.inputs))
        if show_trainable:
            cells.append(("yes" if layer.trainable else "no") if layer.weights else "")
        table.add_row(*map(Text, cells))

    text = io.StringIO()
    console = (
        Console(file=text, width=width or 120, force_jupyter=False)
        if print_fn
        else Console(width=width)
    )
    if not (width or console.is_terminal or console.is_jupyter):
        console.width = 120
    totals = []
    for title, weights in (
        ("Total", model.weights),
        ("Trainable", model.trainable_weights),
        ("Non-trainable", model.non_trainable_weights),
    ):
        count, size = _count(weights), sum(x.size * size_of(x.dtype) for x in weights)
        totals.append(Text(f"{title} params: {count:,} ({_size(size)})"))
    # A notebook makes an output of each call.
    console.print(Text(f'Model: "{model.name}"', "bold"), table, *totals, sep="\n")
    for line in text.getvalue().splitlines() if print_fn else ():
        print_fn(line)  # type: ignore[misc]


def _chosen(layers: list[Any], patterns: Sequence[str] | None) -> list[Any]:
    """From the first layer whose name starts like one pattern, to the last like the other."""
    if patterns is None:
        return layers
    found = [[i for i, x in enumerate(layers) if re.match(p, x.name)] for p in patterns]
    if isinstance(patterns, str) or len(found) != 2 or not all(found):
        raise ValueError(
            f"summary: expected the names of two of its layers as layer_range, got {patterns!r}."
        )
    first, last = sorted((found[0][0], found[1][-1]))
    return layers[first : last + 1]


def _rows(
    model: Any, layers: list[Any], expand: bool, indent: str = ""
) -> Iterator[tuple[Any, str, list[Call]]]:
    inside = set(model._network.calls) if model._network else set()
    for layer in layers:
        yield layer, indent, [call for call in layer._calls if call in inside or not call.inputs]
        if expand and hasattr(layer, "_network"):
            yield from _rows(layer, layer.layers, expand, indent + "  ")


def _name(call: Call | None) -> str:
    operation = call.operation if call else None
    return str(getattr(operation, "name", None) or getattr(operation, "__name__", "?"))


def _count(weights: list[Any]) -> int:
    return sum(weight.size for weight in weights)


def _size(count: float) -> str:
    for unit in ("B", "KB", "MB"):
        if count < 1024:
            return f"{count:.2f} {unit}"
        count /= 1024
    return f"{count:.2f} GB"
