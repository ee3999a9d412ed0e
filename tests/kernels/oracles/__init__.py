"""What each kernel must do, in float64 NumPy. Nothing here shares arithmetic with the package."""

import numpy as np

from crosstrain._selftest.case import map_arrays, name_arrays
from kernels.oracles import elementwise, moves, products, rows, updates
from kernels.oracles.memory import Memory, Struct

_MODULES = (elementwise, moves, products, rows, updates)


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
    return {name: np.asarray(memories[array]) for array, name in names.items() if array.writable}
