"""Gives float32 copies to a kernel that cannot take an operand in 16 bits."""

from collections.abc import Callable

from crosstrain._graph.view import Storage, View
from crosstrain._plan.calls import KernelCall
from crosstrain._plan.clusters import copy_call
from crosstrain._runtime.arguments import access_mode

Supports = Callable[..., bool]  # of a kernel's name, and by default float32


def widened(call: KernelCall, supports: Supports) -> list[KernelCall]:
    """The call, between the conversions that it needs."""
    before, after = [], []
    for path, holder, name in list(call.args.operands()):
        view = getattr(holder, name)
        if view.dtype not in ("bfloat16", "float16"):
            continue
        if holder._fields[name].type == "Array" and supports(call.kernel, view.dtype):
            continue
        # The strides stay, because the call may hold them in other fields.
        offset, span = view.reach
        wide = View(Storage(4 * span), "float32", view.shape, view.strides, offset)
        setattr(holder, name, wide)
        distinct = [n if stride else 1 for n, stride in zip(view.shape, view.strides, strict=True)]
        view, wide = (each.restrided(distinct, view.strides) for each in (view, wide))
        mode = access_mode(call.kernel, path)
        before += [copy_call(view, wide, call.scope)] if mode != "write" else []
        after += [copy_call(wide, view, call.scope)] if mode != "read" else []
    return [*before, call, *after]
