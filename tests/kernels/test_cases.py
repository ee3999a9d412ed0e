"""Every case in the table, on every backend, against float64 NumPy.

Choose with -k: `-k "gemm and cpu"`, `-k "conv_backward_data and sim64"`, `-k pool-max_2x2`.
"""

import pytest

from crosstrain._runtime.arguments import KERNELS
from crosstrain._selftest.cases import CASES
from kernels.checking import check


@pytest.mark.parametrize("case", CASES, ids=str)
def test_kernel(case, device):
    check(device, case)


def test_every_kernel_has_cases_with_distinct_names():
    assert {case.kernel for case in CASES} == set(KERNELS)
    assert len({str(case) for case in CASES}) == len(CASES)
