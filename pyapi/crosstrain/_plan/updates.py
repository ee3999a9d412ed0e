"""Rules for an optimizer's updates: into the GEMM that makes a gradient, or many to one call."""

from crosstrain._graph.ops.updates import MOMENTS
from crosstrain._graph.view import View
from crosstrain._plan.bias_sums import is_plain_gemm
from crosstrain._plan.calls import Call, KernelCall
from crosstrain._plan.dependencies import CallList, Position
from crosstrain._runtime.arguments import LIMITS


def fuse_updates_into_gemms(calls: CallList) -> None:
    """A fused gradient never reaches memory."""
    for gemm in calls:
        if not isinstance(gemm, KernelCall) or not is_plain_gemm(gemm):
            continue
        args = gemm.args
        if args.a.dtype != "float32":
            continue
        gradients = {"": args.c, **({"bias_": args.column_sums} if args.column_sums else {})}
        updates = [update for x in gradients.values() if (update := _only_user(calls, gemm, x))]
        if len(updates) < len(gradients) or updates[0].args.rule != updates[-1].args.rule:
            continue
        operands = [args.a, args.b, *(view for update in updates[1:] for view in update.views())]
        changed = [access.view for access in updates[0].accesses() if access.changes]
        changed_too = [a.view for update in updates[1:] for a in update.accesses() if a.changes]
        if any(a.overlaps(b) for a in changed for b in operands) or any(
            a.overlaps(b) for a in changed_too for b in operands[:2]
        ):
            continue
        if place := calls.meeting_place(gemm, updates):
            args.update = updates[0].args.rule
            for prefix, update in zip(gradients, updates, strict=True):
                (parameter,) = update.args.parameters
                args.set(**{prefix + name: getattr(parameter, name) for name in MOMENTS})
                args.set(**{"column_sums" if prefix else "c": parameter.value})
                calls.remove(update)
            args.c = args.c.reshaped(gradients[""].shape)
            calls.put(gemm, place)


def _only_user(calls: CallList, gemm: Call, gradient: View) -> KernelCall | None:
    uses = calls.uses(gradient)
    if not gradient.fills_temporary or len(uses) != 2 or uses[0].call is not gemm:
        return None
    call = uses[1].call
    if not isinstance(call, KernelCall) or call.kernel != "update":
        return None
    (parameter,) = call.args.parameters
    is_plain = not parameter.narrow and not call.args.gradient_scale
    return call if is_plain and parameter.gradient.is_same_memory(gradient) else None


def _settings(update: KernelCall) -> tuple[object, object]:
    return update.args.rule, update.args.gradient_scale


def batch_updates(calls: CallList) -> None:
    """Updates by one rule wait for the last of them, as in a multi-tensor optimizer."""
    groups: list[list[KernelCall]] = []
    deadlines: list[Position] = []
    for call in calls:
        if not isinstance(call, KernelCall) or call.kernel != "update":
            continue
        _, deadline = calls.window([call])
        for index in reversed(range(max(len(groups) - 8, 0), len(groups))):
            group = groups[index]
            has_room = len(group) < LIMITS["kMaxParameters"]
            is_in_time = calls.position(call) < deadlines[index]
            if has_room and is_in_time and _settings(group[0]) == _settings(call):
                group.append(call)
                deadlines[index] = min(deadlines[index], deadline)
                break
        else:
            groups.append([call])
            deadlines.append(deadline)
    for *others, last in groups:
        parameters = [call.args.parameters[0] for call in (*others, last)]
        last.args.set(parameters=parameters, count=len(parameters))
        last.scope = "optimizer"
        for call in others:
            calls.remove(call)
        calls.put(last, calls.position(last))
