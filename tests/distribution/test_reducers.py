"""A failure of NCCL on one rank, against a mock. This file is also the ranks' program."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FAILURES = {"get_unique_id": 0, "communicator": 1, "allReduce": 1}


def test_all_ranks_go_on_through_mpi():
    pytest.importorskip("mpi4py")
    launcher = Path(sys.executable).with_name("mpiexec")
    if not launcher.exists():
        pytest.skip("needs mpiexec")
    command = [launcher, "-n", "2", sys.executable, __file__]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    for call, rank in FAILURES.items():
        route = f"MPI through the host, because NCCL failed on rank {rank}: NCCL_ERROR_SYSTEM_ERROR"
        assert done.stdout.count(f"{call}: {route}; the sum is 3.0") == 2
    assert done.stdout.count("aborted") == 2


if __name__ == "__main__":
    import numpy as np

    from crosstrain._distribution.mpi_group import MpiGroup
    from crosstrain._distribution.reducers import choose_reducer
    from crosstrain._plan.segments import DeviceArray
    from crosstrain._runtime.cpu import open_cpu

    sys.path.insert(0, str(Path(__file__).with_name("mock_cupy")))
    group, device = MpiGroup(), open_cpu(threads="1")
    device.backend, device.facts["pci"] = "cuda", str(group.rank)
    for call in FAILURES:
        os.environ["MOCK_NCCL_FAILS"] = call
        reducer, route = choose_reducer(group, device, group.rank)
        array = DeviceArray(device.copy_of(np.float32([group.rank + 1])), 0, (1,))
        reducer.start(array)
        reducer.finish(array)
        print(f"{call}: {route}; the sum is {array.on_host()[0]}", flush=True)
