"""Has the call that computes a weight's gradient sum its bias's gradient on the way."""

from crosstrain._graph.view import View
from crosstrain._plan.calls import Call, KernelCall
from crosstrain._plan.dependencies import CallList


def merge_bias_sums(calls: CallList) -> None:
    for call in calls:
        if not isinstance(call, KernelCall) or call.kernel != "reduce":
            continue
        args = call.args
        if (args.op, args.outer, args.scale, args.y.dtype) != ("sum", 1, 1.0, "float32"):
            continue
        for host, _, _ in calls.uses(args.x):
            name = _field_for(host, args.x, args.inner)
            if name and (place := calls.meeting_place(host, [call])):
                assert isinstance(host, KernelCall)
                setattr(host.args, name, args.y)
                calls.remove(call)
                calls.put(host, place)
                break


def is_plain_gemm(call: KernelCall) -> bool:
    args = call.args
    return call.kernel == "gemm" and args.outer == args.inner == 1 and not args.epilogue


def _field_for(host: Call, rows: View, width: int) -> str | None:
    """The field through which `host` can sum these rows, if it reads exactly them."""
    if not isinstance(host, KernelCall):
        return None
    if host.kernel == "conv_backward_weights":
        name, read = "bias_gradient", host.args.y
    elif is_plain_gemm(host):
        name, read = "column_sums", host.args.b
    else:
        return None
    is_same = read.is_same_memory(rows) and read.shape[-1] == width
    return name if is_same and not getattr(host.args, name) else None
