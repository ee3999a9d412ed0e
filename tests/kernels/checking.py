"""Holds a device to the oracles."""

import functools

from crosstrain._runtime.dispatch import open_device
from crosstrain._selftest.runner import compare, run_case
from kernels.oracles import expected_results


@functools.cache
def configurations(device):
    """The device; or for the CPU, each instruction set that it can run, with 1 and 3 threads."""
    if device.backend != "cpu":
        return [device]
    return [
        open_device("cpu", instruction_set=name, threads=threads)
        for name in device.facts["instruction_sets"].replace(",", " ").split()
        for threads in ("1", "3")
    ]


def check(device, case, placements=("aligned", "shifted")):
    expected = expected_results(case)
    for configured in configurations(device):
        for placement in placements:
            try:
                compare(case, run_case(configured, case, placement), expected)
            except AssertionError as error:
                raise AssertionError(f"{error} [{configured}, {placement} arrays]") from None
