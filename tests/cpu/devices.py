"""CPU devices of every kind that this machine can open, and a check of a case on them."""

import functools

from crosstrain._runtime.cpu import open_cpu
from crosstrain._selftest.case import Case
from crosstrain._selftest.runner import compare, run_case
from kernels.oracles import expected_results

INSTRUCTION_SETS = open_cpu(threads="1").facts["instruction_sets"].split(",")


@functools.cache
def cpu(threads, instruction_set=INSTRUCTION_SETS[0], cache_kib=1024):
    return open_cpu(threads=str(threads), instruction_set=instruction_set, cache_kib=str(cache_kib))


def case_of(kernel, build, tolerance=1e-5, **settings):
    return Case(kernel, repr(settings), build, settings, tolerance)


def check_every_instruction_set(case, thread_counts, cache_kib=1024, placement="shifted"):
    expected = expected_results(case)
    for name in INSTRUCTION_SETS:
        for threads in thread_counts:
            device = cpu(threads, name, cache_kib)
            try:
                compare(case, run_case(device, case, placement), expected)
            except AssertionError as error:
                raise AssertionError(f"{error} [{device}]") from None
