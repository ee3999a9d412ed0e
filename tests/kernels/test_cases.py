"""Every case in the table, on every backend, against float64 NumPy.

Choose with -k: `-k "gemm and cpu"`, `-k "conv_backward_data and sim64"`, `-k pool-max_2x2`.
"""

import dataclasses

import pytest

from crosstrain._runtime.arguments import KERNELS, Call, access_mode, pack
from crosstrain._runtime.device import Pointer
from crosstrain._selftest.cases import CASES
from kernels.checking import check


@pytest.mark.parametrize("case", CASES, ids=str)
def test_kernel(case, device):
    if not device.supports(case.kernel, case.dtype):
        case = dataclasses.replace(case, is_widened=True)  # as the self-test's reference runs it
    check(device, case)


def test_every_kernel_has_cases_with_distinct_names():
    assert {case.kernel for case in CASES} == set(KERNELS)
    assert len({str(case) for case in CASES}) == len(CASES)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_declares_what_it_changes(kernel):
    """The self-test finds a write to any other array, so these two pin the declarations down."""
    for case in (case for case in CASES if case.kernel == kernel):
        operands = KERNELS[kernel].arguments.of(case.fields()).operands()
        modes = [
            (getattr(holder, name), access_mode(kernel, path)) for path, holder, name in operands
        ]
        changed = {array for array, mode in modes if mode != "read"}
        assert changed == {array for array, _ in modes if array.writable}, case


def test_a_call_is_checked_against_its_struct():
    with pytest.raises(TypeError, match="GemmArgs has no field 'rows'"):
        pack(Call("gemm", dict(rows=3)))
    with pytest.raises(TypeError, match=r"Total\.values: expected float32, got int32"):
        pack(Call("update_metrics", dict(totals=[dict(values=Pointer(None, 0, "int32"))])))
