"""The whole self-test: each kernel, each variant of one, and graph replay."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from crosstrain._runtime.arguments import KERNELS, Call
from crosstrain._runtime.device import Device
from crosstrain._selftest.case import Case, map_arrays, name_arrays
from crosstrain._selftest.cases import CASES, QUICK_CASES
from crosstrain._selftest.cases.card_sized import card_sized_cases
from crosstrain._selftest.reference import Reference, supported
from crosstrain._selftest.runner import MismatchError, PlacedCase, Placement, Results, compare

# Some ROCm releases replay a graph wrongly only once it has about 200 nodes.
_REPLAY_CALLS = 260
_REPLAYS = 3


class Outcome(NamedTuple):
    cases: int
    failures: Sequence[str] = ()
    skipped_because: str = ""


class _Address(NamedTuple):
    address: int
    dtype: str


class SelfTest:
    """`open_device(**options)` opens the device under test afresh, with its backend's options."""

    def __init__(
        self,
        open_device: Callable[..., Device],
        quick: bool = False,
        placements: Sequence[Placement] = ("aligned", "shifted"),
    ) -> None:
        self.device = open_device()
        self.reference = Reference()
        self._open_device = open_device
        self._quick = quick
        self._cases = supported(self.device, QUICK_CASES if quick else CASES)
        self._placements = placements

    def checks(self) -> dict[str, Callable[[], Outcome]]:
        """By name, and not yet run."""
        checks: dict[str, Callable[[], Outcome]] = {
            kernel: functools.partial(self.check_kernel, kernel) for kernel in KERNELS
        }
        facts = self.device.facts
        if self.device.backend == "cpu":
            for name in facts["instruction_sets"].split(","):
                if name != facts["architecture"]:
                    checks[f"{name} kernels"] = functools.partial(self.check_instruction_set, name)
            return checks
        for name in [] if self._quick else filter(None, facts["variants"].split(",")):
            checks[f"variant {name}"] = functools.partial(self.check_variant, name)
        return {**checks, "graph replay": self.check_replay}

    def check_kernel(self, kernel: str) -> Outcome:
        cases = self._cases + supported(self.device, card_sized_cases(self.device))
        return self._compare(self.device, [case for case in cases if case.kernel == kernel])

    def check_instruction_set(self, name: str) -> Outcome:
        return self._compare(self._open_device(instruction_set=name), self._cases)

    def check_variant(self, name: str) -> Outcome:
        """Runs the cases that forcing the variant changes, or that take it anyway."""
        device = self._open_device(variant=name)
        cases = [
            case
            for case, call, usual in self._usual_plans
            if re.search(f"_{name}(_b?f16)?(,|$)", usual["entries.0"])
            or _plan(device, call) != usual
        ]
        if not cases:
            return Outcome(0, skipped_because="no case takes it on this device")
        return self._compare(device, cases)

    def check_replay(self) -> Outcome:
        if self.device.facts["replay"] != "graph":
            return Outcome(0, skipped_because=self.device.facts["replay_obstacle"])
        try:
            replayed, facts = _run_long_program(self.device)
            if facts["replay"] != "graph":
                return Outcome(0, skipped_because=facts["replay_obstacle"])
            launched, _ = _run_long_program(self._open_device(graphs="0"))
            cases = supported(self.device, QUICK_CASES)
            for case, actual, expected in zip(cases, replayed, launched, strict=True):
                compare(dataclasses.replace(case, tolerance=0), actual, expected)
        except MismatchError as error:
            return Outcome(1, [f"a graph differs from direct launches in {error}"])
        return Outcome(1)

    def _compare(self, device: Device, cases: Sequence[Case]) -> Outcome:
        return Outcome(len(cases), list(self.reference.failures(device, cases, self._placements)))

    @functools.cached_property
    def _usual_plans(self) -> list[tuple[Case, Call, dict[str, str]]]:
        calls = [(case, _call_without_memory(case)) for case in self._cases]
        return [(case, call, _plan(self.device, call)) for case, call in calls]


def _call_without_memory(case: Case) -> Call:
    """Its pointers are made-up numbers, aligned as real ones are. It can be planned, not run."""
    fields = case.fields()
    addresses = {
        array: _Address((number << 32) + array.start * array.values.itemsize, array.dtype)
        for number, array in enumerate(name_arrays(fields), 1)
    }
    return Call(case.kernel, map_arrays(fields, addresses.get))


def _plan(device: Device, call: Call) -> dict[str, str]:
    return device.compile([call]).describe()


def _run_long_program(device: Device) -> tuple[list[Results], dict[str, str]]:
    """Every kernel, then counter updates, where a lost or overlapped call changes a count."""
    with device.lock:
        placed = [PlacedCase(device, case) for case in supported(device, QUICK_CASES)]
        calls = [each.call for each in placed]
        update_metrics = next(call for call in calls if call.kernel == "update_metrics")
        program = device.compile(calls + [update_metrics] * (_REPLAY_CALLS - len(calls)))
        program.run(_REPLAYS)
        device.synchronize()
        return [each.read() for each in placed], program.describe()
