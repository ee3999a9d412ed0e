"""Finds a kernel's main loop in its machine code."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

Kind = Literal["fma", "matrix", "barrier", "wide_load", "slow_load", "other"]


@dataclass(frozen=True)
class Instruction:
    address: int
    kind: Kind = "other"
    target: int | None = None  # where it may branch to
    falls_through: bool = True


@dataclass(frozen=True)
class Loop:
    instructions: int
    fmas: int
    barriers: int
    wide_loads: int  # of 128 bits, from memory that the compiler knows to be global
    slow_loads: int  # the other loads from outside shared memory
    matrix_instructions: int = 0

    @property
    def fma_share(self) -> float:
        return self.fmas / self.instructions


def _reachable(start: int, edges: Mapping[int, list[int]]) -> set[int]:
    seen: set[int] = set()
    waiting = list(edges[start])
    while waiting:
        address = waiting.pop()
        if address not in seen:
            seen.add(address)
            waiting += edges[address]
    return seen


def main_loop(code: Sequence[Instruction]) -> Loop | None:
    """The loop around the branchless stretch with the most matrix instructions or, in a kernel
    without any, the most FMAs. None if that is not in a loop.

    It holds every instruction on any path round, so both sides of each branch count against it.
    """
    successors: dict[int, list[int]] = defaultdict(list)
    predecessors: dict[int, list[int]] = defaultdict(list)
    for instruction, following in zip(code, [*code[1:], None], strict=True):
        onward = following.address if following and instruction.falls_through else None
        for address in (onward, instruction.target):
            if address is not None:
                successors[instruction.address].append(address)
                predecessors[address].append(instruction.address)
    work = "matrix" if any(instruction.kind == "matrix" for instruction in code) else "fma"
    stretches = (
        [instruction.address for instruction in stretch if instruction.kind == work]
        for _, stretch in groupby(code, lambda instruction: instruction.target is None)
    )
    densest = max(stretches, key=len, default=[])
    if not densest:
        return None
    start = densest[len(densest) // 2]
    inside = _reachable(start, successors) & _reachable(start, predecessors)
    kinds = [instruction.kind for instruction in code if instruction.address in inside]
    counted: tuple[Kind, ...] = "fma", "barrier", "wide_load", "slow_load", "matrix"
    return Loop(len(kinds), *map(kinds.count, counted)) if kinds else None
