"""Uses the first card through AMD's real runtime, and prints its facts. A fault is an exception."""

import ctypes
import json
import re
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from compiler_gates.tools import run
from crosstrain._lib import _native
from crosstrain._runtime import code
from crosstrain._runtime.dispatch import open_device
from gpu import scenarios
from keras_api.twins import running_on


def dispatches():
    """Their count, and the last one's threads for each block, grid in threads, and arguments."""
    record = (ctypes.c_char * (8 + 64 + 4096)).in_dll(ctypes.CDLL("libhsakmt.so.1"), "dispatches")
    count, *sizes, arguments = struct.unpack("=Q4x3H2x3I40x4096s", record.raw)
    return count, sizes[:3], sizes[3:], arguments


def check_launches(device):
    """One kernel for each size of arguments and of block, on the largest grid that we allow."""
    image = code.fitting("hip", device.facts)[0].read()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernels.co")).write_bytes(image)
        notes = run("llvm-readelf", "--notes", path)
    fields = r"\.kernarg_segment_size: +(\d+).*?\.max_flat_workgroup_size: +(\d+)\s+\.name: +(\w+)"
    kinds = {(int(a), int(b)): name for a, b, name in re.findall(fields, notes, re.DOTALL)}
    for (size, threads), name in kinds.items():
        arguments = np.random.default_rng(size).bytes(size)
        blocks = [(2**32 - 1) // threads, 65535, 65535]
        launches = [(image, name.encode(), threads, blocks, arguments)]
        before = dispatches()[0]
        device.compile_packed([_native.custom_call(launches)]).run()
        device.synchronize()
        count, block, grid, arrived = dispatches()
        assert (count, block) == (before + 1, [threads, 1, 1]), name
        assert grid == [blocks[0] * threads, *blocks[1:]], name
        assert arrived[:size] == arguments, name
    return len(kinds)


def check_memory(device):
    with pytest.raises(MemoryError, match="out of memory"):
        device.allocate(2**31)
    for size in 1, 4099, 3 << 20:
        values = np.random.default_rng(size).integers(256, size=size, dtype=np.uint8)
        assert np.array_equal(device.copy_of(values).read([size], np.uint8), values)


def count_training_launches(device):
    before = dispatches()[0]
    with running_on(device):
        scenarios.cnn().train_on_batch(*scenarios.data(8, 8, 8, 3))
    return dispatches()[0] - before


if __name__ == "__main__":
    device = open_device("hip")
    report = dict(device.facts, kinds=check_launches(device))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(check_memory, device).result()
    print(json.dumps(dict(report, launches=count_training_launches(device))))
