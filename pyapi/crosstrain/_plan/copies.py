"""Copy coalescing: a copy goes, if its two ends can be the same memory.

Lowering never changes a value: an update works on a copy, and an assignment is a copy at the end.
This rule is what makes them happen in place, wherever nothing else needs the old value.
"""

from collections.abc import Container, Sequence

from crosstrain._graph.view import Storage, View
from crosstrain._plan.calls import Call, KernelCall
from crosstrain._plan.dependencies import CallList, Use


def coalesce_copies(calls: CallList, pinned: Container[Storage]) -> None:
    """The `pinned` temporaries stay where they are."""
    for copy in calls:
        if not (ends := _ends(copy)) or not all(end.is_dense for end in ends):
            continue
        source, target = ends
        if source.is_same_memory(target):
            calls.remove(copy)
        elif source.overlaps(target):
            continue
        elif _may_move(target, source, pinned) and _can_stay(calls, copy, source, target):
            calls.remove(copy)
            calls.alias(target.storage, source)
        elif _may_move(source, target, pinned) and _can_start_there(calls, copy, source, target):
            calls.remove(copy)
            calls.alias(source.storage, target)


def _ends(call: Call) -> tuple[View, View] | None:
    if not (isinstance(call, KernelCall) and call.is_copy):
        return None
    source, target = call.args.inputs[0].array, call.args.outputs[0].array
    return (source.in_root(), target.in_root()) if source.dtype == target.dtype else None


def _may_move(view: View, home: View, pinned: Container[Storage]) -> bool:
    is_in_line = not view.storage.is_aligned or not any(x % 16 for x in home.start)
    return view.fills_temporary and view.storage not in pinned and is_in_line


def _can_stay(calls: CallList, copy: Call, source: View, target: View) -> bool:
    """Whether the target's users can use the source instead."""
    first, *own = calls.uses(target)
    if first.call is not copy:
        return False
    later = _after(calls, copy, calls.uses(source))
    end = calls.position(own[-1].call if own else copy)
    change = next((calls.position(use.call) for use in own if use.changes), None)
    if change is None:
        return not any(use.changes and calls.position(use.call) <= end for use in later)
    if any(use.changes and calls.position(use.call) < change for use in later):
        return False
    # The source's value is lost from here on, so it must be dead until it is overwritten.
    later = [use for use in later if calls.position(use.call) >= change]
    if not later:
        return True
    ends = _ends(later[0].call)
    if not ends or not later[0].changes or not ends[1].is_same_memory(source):
        return False
    if not ends[0].is_same_memory(target):
        return end <= calls.position(later[0].call) and not ends[0].overlaps(target)
    # It is copied back, so from there on both hold one value for as long as neither changes.
    rest = _after(calls, later[0].call, [*own, *later])
    return not any(use.changes and calls.position(use.call) <= end for use in rest)


def _can_start_there(calls: CallList, copy: Call, source: View, target: View) -> bool:
    """Whether the source can be computed in the target's memory."""
    own = calls.uses(source)
    birth, start, end = own[0].call, calls.position(own[0].call), calls.position(own[-1].call)
    others = [
        use
        for use in calls.uses(target)
        if use.call is not copy and start <= calls.position(use.call) <= end
    ]
    if any(use.changes for use in [*others, *_after(calls, copy, own)]):
        return False
    earlier = [use for use in others if calls.position(use.call) < calls.position(copy)]
    if any(use.call is not birth for use in earlier):
        return False
    return not earlier or _in_lockstep(birth, source, target)


def _after(calls: CallList, call: Call, uses: Sequence[Use]) -> list[Use]:
    return [use for use in uses if calls.position(use.call) > calls.position(call)]


def _in_lockstep(call: Call, new: View, old: View) -> bool:
    """Whether the call reads each old element only while it writes the same new one."""
    if not isinstance(call, KernelCall) or call.kernel != "elementwise":
        return False
    walks = set()
    for operand in [*call.args.inputs, *call.args.outputs]:
        view = operand.array
        for whole in (whole for whole in (new, old) if whole.overlaps(view)):
            (first, advance), (base, moves) = view.start, whole.start
            walks.add((view.dtype, first - base, advance - moves, *operand.strides))
    return len(walks) == 1
