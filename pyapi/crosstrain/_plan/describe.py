"""A plan as a table that people can read."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from crosstrain._plan.schedule import Schedule
from crosstrain._plan.steps import HostStep, Repeat, Step


def describe(schedule: Schedule) -> str:
    rows = [("kernel", "work", "layer"), *_rows(schedule.steps)]
    calls = sum(len(s.body) * s.times if isinstance(s, Repeat) else 1 for s in schedule.steps)
    return "\n".join(
        [*table(rows), f"{calls} calls, in an arena of {schedule.arena_bytes:,} bytes"]
    )


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Lines of aligned columns; those in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[index]) if index in right else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


def _rows(steps: Sequence[Step], indent: str = "") -> Iterator[tuple[str, str, str]]:
    for step in steps:
        yield indent + step.kernel, work_of(step), step.scope
        if isinstance(step, Repeat):
            yield from _rows(step.body, indent + "  ")


def work_of(step: Step) -> str:
    """The call's sizes, and what is fused into it."""
    if isinstance(step, Repeat):
        return f"{step.times} times"
    if isinstance(step, HostStep):
        return f"{step.work}: {', '.join(_shape(view.shape) for view in step.views())}"
    fields = step.fields
    epilogue = fields.get("epilogue", {})
    extras = [name for name in ("bias", "addend") if name in epilogue]
    extras += [epilogue["activation"]] if "activation" in epilogue else []
    extras += [f"{epilogue['gate_activation']} gradient"] if "gate" in epilogue else []
    extras += ["bias gradient"] if fields.keys() & {"column_sums", "bias_gradient"} else []
    extras += [fields["update"]["optimizer"]] if "update" in fields else []
    return " + ".join([_sizes(step.kernel, fields), *extras])


def _sizes(kernel: str, fields: dict[str, Any]) -> str:
    if kernel == "gemm":
        count = fields["outer"] * fields["inner"]
        left = " of the samples" if "a_picks" in fields else ""
        product = "{m}x{k}{0} by {k}x{n}".format(left, **fields)
        return product if count == 1 else f"{count} of {product}"
    if "height" in fields:
        window = f"{fields['height']['size']}x{fields['width']['size']}"
        return f"{_shape(fields['x'].shape)}, {window} to {_shape(fields['y'].shape)}"
    if kernel == "elementwise":
        names = [each["op"] for each in fields["program"] if each["op"] != "constant"]
        shown = " ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        return f"{_shape(fields['shape'])}: {shown or 'copy'}"
    if kernel == "reduce":
        return "{op} of {outer}x{extent}x{inner}".format(**fields)
    if kernel == "update":
        size = sum(parameter["size"] for parameter in fields["parameters"])
        return f"{fields['rule']['optimizer']} on {size:,} values"
    if kernel == "tally":
        return "totals: {total_count}, counters: {counter_count}".format(**fields)
    if "arrays" in fields:
        return ", ".join(_shape(array["batch"].shape) for array in fields["arrays"])
    return next(_shape(fields[name].shape) for name in ("x", "logits", "rows") if name in fields)


def _shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "1"
