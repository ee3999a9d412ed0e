"""Holds a device to the CPU backend, which the project's tests hold to float64 arithmetic."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from crosstrain._runtime.arguments import KERNELS
from crosstrain._runtime.cpu import open_cpu
from crosstrain._runtime.device import Device
from crosstrain._selftest.case import Case
from crosstrain._selftest.cases import QUICK_CASES
from crosstrain._selftest.cases.card_sized import card_sized_cases
from crosstrain._selftest.runner import MismatchError, Placement, Results, compare, run_case

_MATRIX_KERNELS = [
    name for name in KERNELS if name.startswith(("gemm", "conv", "attention", "recurrent"))
]


class Reference:
    """The CPU's results, from one thread and the plainest instruction set."""

    def __init__(self) -> None:
        plainest = open_cpu(threads="1").facts["instruction_sets"].split(",")[-1]
        self.device = open_cpu(threads="1", instruction_set=plainest)
        self._results: dict[str, Results] = {}

    def failures(
        self, device: Device, cases: Iterable[Case], placements: Sequence[Placement]
    ) -> Iterator[str]:
        for case in supported(device, cases):
            # Each side may be off by the case's tolerance, and in opposite directions.
            between_devices = dataclasses.replace(case, tolerance=2 * case.tolerance)
            try:
                if str(case) not in self._results:
                    widens = not self.device.supports(case.kernel, case.dtype)
                    plain = dataclasses.replace(case, is_widened=widens)
                    self._results[str(case)] = run_case(self.device, plain)
                for placement in placements:
                    actual = run_case(device, case, placement)
                    compare(between_devices, actual, self._results[str(case)])
            except MismatchError as error:
                yield str(error)


def supported(device: Device, cases: Iterable[Case]) -> list[Case]:
    return [case for case in cases if device.supports(case.kernel, case.dtype)]


def quick_check(device: Device, on_matrix_cores: bool | None = None) -> str | None:
    """Return how the first wrong kernel is wrong, or None. A driver's error is raised.

    `on_matrix_cores` keeps only the cases that need those, or only the others.
    """
    cases = [
        case
        for case in QUICK_CASES + card_sized_cases(device)
        if on_matrix_cores in (None, case.dtype != "float32" and case.kernel in _MATRIX_KERNELS)
    ]
    return next(Reference().failures(device, cases, ["aligned"]), None)
