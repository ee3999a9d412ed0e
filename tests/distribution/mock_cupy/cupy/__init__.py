"""The few calls of CuPy that the device reducer makes, done through MPI. This is not NCCL."""

import contextlib
import os
import sys
import threading
from types import SimpleNamespace

import numpy as np
from mpi4py import MPI

from crosstrain._runtime.dispatch import default_device

_queued = []


def _collective(call):
    """MOCK_NCCL_FAILS names a call that fails on the last rank. The others wait, as in NCCL."""
    if os.environ.get("MOCK_NCCL_FAILS") == call:
        if MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1:
            raise RuntimeError("NCCL_ERROR_SYSTEM_ERROR")
        threading.Event().wait()


def get_unique_id():
    if os.environ.get("MOCK_NCCL_FAILS") == "get_unique_id":
        raise RuntimeError("NCCL_ERROR_SYSTEM_ERROR")
    return f"made on rank {MPI.COMM_WORLD.rank}".encode()


class Communicator:
    def __init__(self, ndev, commId, rank):
        assert (ndev, commId, rank) == (MPI.COMM_WORLD.size, b"made on rank 0", MPI.COMM_WORLD.rank)
        _collective("communicator")

    def abort(self):
        print("aborted", flush=True)

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        assert (datatype, op, stream) == (nccl.NCCL_FLOAT32, nccl.NCCL_SUM, Stream.ptr)
        _collective("allReduce")
        _queued.append((sendbuf, recvbuf, count))


class Stream(SimpleNamespace):
    ptr = 77

    def synchronize(self):
        device = default_device().native
        while _queued:
            source, target, count = _queued.pop(0)
            values = np.empty(count, np.float32)
            device.download(values.ctypes.data, source, values.nbytes)
            MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, values)
            values += float(os.environ.get("MOCK_NCCL_ERROR", 0)) * MPI.COMM_WORLD.rank
            device.upload(target, values.ctypes.data, values.nbytes)


nccl = SimpleNamespace(
    available=True,
    NCCL_FLOAT32=7,
    NCCL_SUM=0,
    NcclCommunicator=Communicator,
    get_unique_id=get_unique_id,
)
cuda = sys.modules["cupy.cuda"] = SimpleNamespace(
    nccl=nccl, runtime=SimpleNamespace(is_hip=False), Stream=Stream, Device=contextlib.nullcontext
)
