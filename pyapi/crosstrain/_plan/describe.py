"""A plan as a table that people can read."""

from collections.abc import Container, Iterator, Sequence

from crosstrain._plan.calls import Call, HostCall, KernelCall, LoopCall, flattened
from crosstrain._plan.schedule import Schedule
from crosstrain._runtime.arguments import Struct


def describe(schedule: Schedule) -> str:
    rows = [("kernel", "work", "layer"), *_rows(schedule.calls)]
    calls = sum(times for _, times in flattened(schedule.calls))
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


def _rows(calls: Sequence[Call], indent: str = "") -> Iterator[tuple[str, str, str]]:
    for call in calls:
        yield indent + call.kernel, work_of(call), call.scope
        if isinstance(call, LoopCall):
            yield from _rows(call.body, indent + "  ")


def work_of(call: Call) -> str:
    """The call's sizes, and what is fused into it."""
    if isinstance(call, LoopCall):
        if call.times is None:
            return "while its condition holds"
        return f"{'up to ' if call.goes_on else ''}{call.times} times"
    if isinstance(call, HostCall):
        return f"{call.work}: {', '.join(_shape(view.shape) for view in call.views())}"
    assert isinstance(call, KernelCall)
    given, extras = vars(call.args), []
    if epilogue := given.get("epilogue"):
        extras += [name for name in ("bias", "addend") if getattr(epilogue, name)]
        extras += [epilogue.activation] if epilogue.activation else []
        extras += [f"{epilogue.backward_activation} gradient"] if epilogue.forward_output else []
    extras += ["bias gradient"] if given.keys() & {"column_sums", "bias_gradient"} else []
    extras += [call.args.update.optimizer] if "update" in given else []
    return " + ".join([_sizes(call, call.args), *extras])


def _sizes(call: KernelCall, args: Struct) -> str:
    kernel = call.kernel
    if kernel.startswith("attention"):
        return f"{args.batch}x{args.heads} heads of {args.queries}x{args.keys}x{args.key_size}"
    if kernel.startswith("recurrent"):
        return f"{args.cell} of {args.batch}x{args.steps}x{args.units}"
    if kernel in ("gemm", "gemv"):
        count, sizes = args.outer * args.inner, f"{args.m}x{args.k} by {args.k}x{args.n}"
        return sizes if count == 1 else f"{count} of {sizes}"
    if hasattr(args, "height"):
        window = f"{args.height.size}x{args.width.size}"
        return f"{_shape(args.x.shape)}, {window} to {_shape(args.y.shape)}"
    if kernel == "elementwise":
        names = [each.op for each in args.program if each.op != "constant"]
        shown = " ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        return f"{_shape(args.shape)}: {shown or 'copy'}"
    if kernel == "reduce":
        return f"{args.op} of {args.outer}x{args.extent}x{args.inner}"
    if kernel == "update":
        return f"{args.rule.optimizer} on {sum(each.size for each in args.parameters):,} values"
    if kernel == "update_metrics":
        return f"totals: {args.total_count}, counters: {args.counter_count}"
    if hasattr(args, "arrays"):
        return ", ".join(_shape(array.batch.shape) for array in args.arrays)
    return _shape((args.rows if hasattr(args, "table") else next(call.views())).shape)


def _shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "1"
