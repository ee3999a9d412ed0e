"""On a real card, crosstrain and CuPy share one context, so each can use the other's memory."""

import numpy as np
import pytest

from crosstrain._runtime.arguments import Call


def test_each_reads_the_others_memory(device):
    if device.backend not in ("cuda", "hip"):
        pytest.skip("needs a GPU")
    cupy = pytest.importorskip("cupy")
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    theirs = cupy.asarray(values) * 2
    cupy.cuda.runtime.deviceSynchronize()
    ours = device.allocate(12)
    fields = dict(x=theirs.data.ptr, y=ours.address, outer=3, extent=4, inner=1, op="sum", scale=1)
    program = device.compile([Call("reduce", fields)], address_of=int)
    program.run()
    device.synchronize()
    memory = cupy.cuda.UnownedMemory(ours.address, ours.size, ours)
    sums = cupy.ndarray(3, np.float32, cupy.cuda.MemoryPointer(memory, 0))
    assert (sums + 1).tolist() == [13, 45, 77]
