"""Gives float32 copies to a kernel that cannot take an operand in 16 bits."""

from collections.abc import Callable
from typing import NamedTuple

from crosstrain._graph.dtypes import HALVES
from crosstrain._graph.view import Storage, View
from crosstrain._plan.calls import Call, KernelCall
from crosstrain._plan.clusters import copy_call
from crosstrain._plan.dependencies import CallList
from crosstrain._runtime.arguments import access_mode, real_dtypes

Supports = Callable[..., bool]  # of a kernel's name, and by default float32

# A copy serves this many calls after its last, as both of a layer's gradients read the same one.
_CALLS_TO_SHARE = 2


class _Copy(NamedTuple):
    memory: tuple[tuple[int, int], tuple[int, int]]  # the original's start and reach
    storage: Storage
    last_use: int


def widen(calls: CallList, supports: Supports) -> None:
    if not calls.holds(HALVES):
        return
    copies: dict[Storage, _Copy] = {}
    for number, call in enumerate(calls):
        changed = [access.view.storage.root for access in call.accesses() if access.changes]
        if isinstance(call, KernelCall) and (longer := _widened(call, supports, copies, number)):
            calls.replace(call, longer)
        for root in changed:
            copies.pop(root, None)


def _takes_reals(call: KernelCall, supports: Supports) -> bool:
    """Whether the call runs on its Reals as they are. If it only can as a GEMV, it becomes one."""
    args, found = call.args, real_dtypes(call.kernel, call.args)
    inputs, results = found.get("dtype", {"float32"}), found.get("result_dtype", {"float32"})
    if len(inputs) > 1 or len(results) > 1 or not results <= {"float32", *inputs}:
        return False
    if supports(call.kernel, *inputs):
        return True
    is_gemv = call.kernel == "gemm" and 1 in (args.m, args.n) and args.outer == args.inner == 1
    if is_gemv and not args.column_sums and supports("gemv", *inputs):
        call.kernel = "gemv"
    return call.kernel == "gemv"


def _widened(
    call: KernelCall, supports: Supports, copies: dict[Storage, _Copy], number: int
) -> list[Call] | None:
    """The call, between the conversions that it needs."""
    narrow = [
        (path, holder, name)
        for path, holder, name in call.args.operands()
        if getattr(holder, name).dtype in HALVES and holder._fields[name].type != "Array"
    ]
    if narrow and _takes_reals(call, supports):
        narrow = [(path, holder, n) for path, holder, n in narrow if not holder._fields[n].is_real]
    before, after = [], []
    for path, holder, name in narrow:
        view, mode = getattr(holder, name), access_mode(call.kernel, path)
        # The strides stay, because the call may hold them in other fields.
        (offset, span), root = view.reach, view.storage.root
        memory, known = (view.start, view.reach), copies.get(root)
        storage, is_new = Storage(4 * span), True
        if mode == "read" and view.size == span and (0 not in view.strides or view.is_dense):
            if known and known.memory == memory and number - known.last_use <= _CALLS_TO_SHARE:
                storage, is_new = known.storage, False
            copies[root] = _Copy(memory, storage, number)
        wide = View(storage, "float32", view.shape, view.strides, offset)
        setattr(holder, name, wide)
        order = sorted(range(len(view.shape)), key=lambda axis: -abs(view.strides[axis]))
        distinct = [n if stride else 1 for n, stride in zip(view.shape, view.strides, strict=True)]
        view, wide = (x.restrided(distinct, view.strides).transposed(order) for x in (view, wide))
        before += [copy_call(view, wide, call.scope)] if mode != "write" and is_new else []
        after += [copy_call(wide, view, call.scope)] if mode != "read" else []
    return [*before, call, *after] if narrow else None
