"""What each kernel must do, in float64 NumPy. Nothing here shares arithmetic with the package."""

import numpy as np

from crosstrain._selftest.case import map_arrays, name_arrays
from kernels.oracles import elementwise, gemm_conv_pool, moves, rows, sequences, updates
from kernels.oracles.memory import Memory, Struct

_MODULES = (elementwise, moves, gemm_conv_pool, rows, sequences, updates)


def expected_results(case):
    """The arrays that the case may write, as they must be afterwards."""
    fields = case.fields()
    names = name_arrays(fields)
    memories = {array: Memory.of(array) for array in names}
    (oracle,) = (
        getattr(module, case.kernel) for module in _MODULES if case.kernel in module.KERNELS
    )
    with np.errstate(all="ignore"):
        oracle(Struct(map_arrays(fields, memories.get)))
    return {
        name: _stored(array, memories[array]) for array, name in names.items() if array.writable
    }


def _stored(array, memory):
    """Rounded to 16 bits, where NumPy would not keep the poison's bits."""
    if "16" not in array.dtype:
        return np.asarray(memory)
    with np.errstate(all="ignore"):
        rounded = np.asarray(memory).astype(np.float32).astype(array.dtype)
        is_untouched = memory.view(np.int64) == Memory.of(array).view(np.int64)
    return np.where(is_untouched, array.values, rounded)
