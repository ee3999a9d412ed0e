"""Holds a device to the CPU backend, which the project's tests hold to float64 arithmetic."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from crosstrain._runtime.cpu import open_cpu
from crosstrain._runtime.device import Device
from crosstrain._selftest.case import Case
from crosstrain._selftest.cases import QUICK_CASES
from crosstrain._selftest.cases.card_sized import card_sized_cases
from crosstrain._selftest.runner import MismatchError, Placement, Results, compare, run_case


class Reference:
    """The CPU's results, from one thread and the plainest instruction set."""

    def __init__(self) -> None:
        plainest = open_cpu(threads="1").facts["instruction_sets"].split(",")[-1]
        self.device = open_cpu(threads="1", instruction_set=plainest)
        self._results: dict[str, Results] = {}

    def failures(
        self, device: Device, cases: Iterable[Case], placements: Sequence[Placement]
    ) -> Iterator[str]:
        for case in cases:
            # Each side may be off by the case's tolerance, and in opposite directions.
            between_devices = dataclasses.replace(case, tolerance=2 * case.tolerance)
            try:
                if str(case) not in self._results:
                    self._results[str(case)] = run_case(self.device, case)
                for placement in placements:
                    actual = run_case(device, case, placement)
                    compare(between_devices, actual, self._results[str(case)])
            except MismatchError as error:
                yield str(error)


def quick_check(device: Device) -> str | None:
    """Return how the first wrong kernel is wrong, or None. A driver's error is raised."""
    cases = QUICK_CASES + card_sized_cases(device)
    return next(Reference().failures(device, cases, ["aligned"]), None)
