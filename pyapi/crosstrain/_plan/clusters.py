"""Fuses elementwise ops of one shape into programs for the elementwise kernel."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crosstrain._graph.ops.elementwise import Elementwise
from crosstrain._graph.ops.leaves import Fill
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._graph.view import View, collapse
from crosstrain._plan.calls import KernelCall
from crosstrain._runtime.arguments import LIMITS


class Entry(NamedTuple):
    """Computes `tensor`, or with a target, stores it there."""

    tensor: Tensor
    scope: str
    target: View | None = None

    @property
    def operands(self) -> Sequence[Tensor]:
        return self.tensor.inputs if self.target is None else (self.tensor,)


@dataclass
class _Program:
    inputs: dict[Tensor, int] = field(default_factory=dict)  # to the register
    instructions: list[dict[str, Any]] = field(default_factory=list)
    outputs: list[tuple[Tensor, View | None, int]] = field(default_factory=list)


def fuse(
    entries: Sequence[Entry], views: dict[Tensor, View], uses: Mapping[Tensor, int]
) -> Iterator[KernelCall]:
    """As few calls as the kernel's limits allow. Each value that they store is added to `views`."""
    entries = _as_late_as_possible(entries, uses)
    while entries:
        for length in range(min(len(entries), LIMITS["kMaxInstructions"]), 0, -1):
            if program := _assemble(entries[:length], uses):
                break
        assert program
        yield _call(entries[:length], program, views)
        entries = entries[length:]


def _as_late_as_possible(entries: Sequence[Entry], uses: Mapping[Tensor, int]) -> list[Entry]:
    """Each value just before the first result that needs it, so that few cross between calls."""
    places = {entry.tensor: place for place, entry in enumerate(entries) if entry.target is None}
    reads = Counter(x for entry in entries for x in entry.operands)
    results = [
        (places.get(entry.tensor, place), place)
        for place, entry in enumerate(entries)
        if entry.target or reads[entry.tensor] < uses[entry.tensor]
    ]
    done: dict[int, Entry] = {}
    stack = [place for _, place in sorted(results, reverse=True)]
    while stack:
        entry = entries[stack[-1]]
        missing = [places[x] for x in entry.operands if x in places and places[x] not in done]
        if missing:
            stack.append(min(missing))
        else:
            done[stack.pop()] = entry
    return list(done.values())


def _assemble(entries: Sequence[Entry], uses: Mapping[Tensor, int]) -> _Program | None:
    """Give each value a register, or return None if the entries do not fit one call."""
    computed = {entry.tensor: None for entry in entries if entry.target is None}
    reads = Counter(x for entry in entries for x in entry.operands)
    stored: list[tuple[Tensor, View | None]] = [(x, None) for x in computed if reads[x] < uses[x]]
    stored += [(entry.tensor, entry.target) for entry in entries if entry.target]
    loaded = [x for x in reads if x not in computed and not isinstance(x.op, Fill)]
    if len(loaded) > LIMITS["kMaxInputs"] or len(stored) > LIMITS["kMaxOutputs"]:
        return None

    program = _Program({x: register for register, x in enumerate(loaded)})
    registers = dict(program.inputs)
    free = list(range(LIMITS["kRegisters"] - 1, len(loaded) - 1, -1))
    reads.update(x for x, target in stored if target is None)
    for entry in entries:
        for x in entry.operands:
            if x not in registers:
                if not free:
                    return None
                assert isinstance(x.op, Fill)
                registers[x] = free.pop()
                program.instructions.append(
                    dict(op="constant", immediate=x.op.bits, target=registers[x])
                )
        if entry.target is not None:
            continue  # its read is never counted off, so its register stays taken
        operands = dict(zip("abc", (registers[x] for x in entry.operands), strict=False))
        for x in entry.operands:
            reads[x] -= 1
            if not reads[x]:
                free.append(registers[x])
        if not free:
            return None
        op = entry.tensor.op
        assert isinstance(op, Elementwise)
        registers[entry.tensor] = free.pop()
        program.instructions.append(
            dict(op=op.instruction, target=registers[entry.tensor], **operands)
        )
    program.outputs = [(x, target, registers[x]) for x, target in stored]
    return program if len(program.instructions) <= LIMITS["kMaxInstructions"] else None


def _call(entries: Sequence[Entry], program: _Program, views: dict[Tensor, View]) -> KernelCall:
    shape = entries[0].tensor.shape
    inputs = [(views[x].broadcast(shape), slot) for x, slot in program.inputs.items()]
    outputs = []
    for tensor, target, slot in program.outputs:
        if target is None:
            target = views[tensor] = View.dense(shape, tensor.dtype)
        outputs.append((target, slot))
    scope = ", ".join(dict.fromkeys(entry.scope for entry in entries if entry.scope))
    return _elementwise(scope, shape, inputs, program.instructions, outputs)


def copy_call(source: View, target: View, scope: str = "") -> KernelCall:
    return _elementwise(scope, target.shape, [(source, 0)], [], [(target, 0)])


def _elementwise(
    scope: str,
    shape: Shape,
    inputs: list[tuple[View, int]],
    instructions: list[dict[str, Any]],
    outputs: list[tuple[View, int]],
) -> KernelCall:
    extents, strides = collapse(shape, [view.strides for view, _ in inputs + outputs])
    if len(extents) > LIMITS["kMaxRank"]:
        raise ValueError(
            f"Expected at most {LIMITS['kMaxRank']} axes that are broadcast or reordered "
            f"separately, got {len(extents)} in shape {shape}. Reshape to merge some."
        )
    operands = [
        dict(array=view, strides=each, slot=slot)
        for (view, slot), each in zip(inputs + outputs, strides, strict=True)
    ]
    return KernelCall(
        "elementwise",
        scope,
        rank=len(extents),
        shape=extents,
        input_count=len(inputs),
        inputs=operands[: len(inputs)],
        output_count=len(outputs),
        outputs=operands[len(inputs) :],
        instruction_count=len(instructions),
        program=instructions,
    )
