"""Sums gradients over the ranks: through the host with MPI, or on the GPUs with NCCL or RCCL."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from crosstrain import _system
from crosstrain._distribution.mpi_group import MpiGroup
from crosstrain._plan.segments import DeviceArray
from crosstrain._runtime.choice import GPU_BACKENDS
from crosstrain._runtime.device import Device

_START_SECONDS = 300  # NCCL takes a minute or two on a large cluster


class HostReducer:
    """MPI moves data only while it is being called, so started sums get a thread of their own."""

    def __init__(self, process_group: MpiGroup) -> None:
        self._mpi, self._now, self._started = (
            process_group.mpi,
            process_group.world.Dup(),
            process_group.world.Dup(),
        )
        may_overlap = process_group.mpi.Query_thread() == process_group.mpi.THREAD_MULTIPLE
        self._thread = ThreadPoolExecutor(1, "crosstrain-sums") if may_overlap else None
        self._pending: dict[int, tuple[Any, Callable[[], Any]]] = {}

    def start(self, array: DeviceArray) -> None:
        values = array.on_host()

        def reduce() -> None:
            self._started.Allreduce(self._mpi.IN_PLACE, values)

        self._pending[array.address] = (
            values,
            self._thread.submit(reduce).result if self._thread else reduce,
        )

    def finish(self, array: DeviceArray) -> None:
        values, wait = self._pending.pop(array.address)
        wait()
        array.write_back(values)

    def sum_now(self, array: DeviceArray) -> None:
        values = array.on_host()
        self._now.Allreduce(self._mpi.IN_PLACE, values)
        array.write_back(values)


class DeviceReducer:
    """CuPy shares the device's primary context, and offers RCCL under NCCL's names."""

    def __init__(self, device: Device, cuda: Any, index: int, host: HostReducer) -> None:
        self._device, self._cuda, self._nccl, self._index = device, cuda, cuda.nccl, index
        self._group: Any = None
        # Small sums that are needed at once stay on MPI: NCCL wants one order for all its calls.
        self.sum_now = host.sum_now

    def connect(self, size: int, identity: Any, rank: int) -> None:
        self._card = self._cuda.Device(self._index)
        with self._card:
            self._stream = self._cuda.Stream(non_blocking=True)
            self._group = self._nccl.NcclCommunicator(size, identity, rank)

    def abandon(self) -> None:
        """A sum that waits for a failed rank would hold the card, and then the exit, for ever."""
        with contextlib.suppress(Exception):  # it has already failed in a way that is reported
            if self._group is not None:
                self._group.abort()

    def start(self, array: DeviceArray) -> None:
        self._device.synchronize()
        address, kind, operation = array.address, self._nccl.NCCL_FLOAT32, self._nccl.NCCL_SUM
        with self._card:
            self._group.allReduce(
                address, address, array.shape[0], kind, operation, self._stream.ptr
            )

    def finish(self, array: DeviceArray) -> None:
        self._stream.synchronize()


def choose_reducer(process_group: MpiGroup, device: Device, index: int | None) -> tuple[Any, str]:
    """The reducer, and in words, what it is and why."""
    host = HostReducer(process_group)
    place = socket.gethostname(), device.facts.get("pci")
    backends, places = map(
        set, zip(*process_group.agree("choosing a reducer", (device.backend, place)), strict=True)
    )
    if backends.isdisjoint(GPU_BACKENDS):
        return host, "MPI"
    library = "NCCL" if device.backend == "cuda" else "RCCL"
    if len(backends) > 1:
        obstacle = "the ranks are not all on one vendor's GPUs"
    elif _system.WINDOWS:
        obstacle = f"{library} does not exist for Windows"
    elif len(places) < process_group.size:
        obstacle = "some ranks share a GPU"
    else:
        cuda, obstacle = _load_cupy(device.backend, library)
        obstacle = next(filter(None, process_group.agree("choosing a reducer", obstacle)), "")
    if not obstacle:
        reducer = DeviceReducer(device, cuda, index or 0, host)
        if obstacle := _try_out(reducer, process_group, device, cuda.nccl, library):
            _started(reducer.abandon).join(10)
    return (host, f"MPI through the host, because {obstacle}") if obstacle else (reducer, library)


def _try_out(
    reducer: DeviceReducer, process_group: MpiGroup, device: Device, nccl: Any, library: str
) -> str:
    """Every rank gets the same answer: what went wrong first, or nothing."""
    rank, size = process_group.rank, process_group.size
    try:
        identity = _on_all(process_group, lambda: None if rank else nccl.get_unique_id())[0]
        _on_all(process_group, lambda: reducer.connect(size, identity, rank))
        is_right = all(_on_all(process_group, lambda: _sums_rightly(reducer, device, rank, size)))
    except _RankError as error:
        return f"{library} {error}"
    return "" if is_right else f"{library} gave a wrong sum"


class _RankError(Exception):
    pass


def _on_all(process_group: MpiGroup, action: Callable[[], Any]) -> list[Any]:
    """Each rank's result. If one rank fails, all raise.

    NCCL waits without end for a rank that has failed. So the action gets a thread that can be left
    behind, while this one keeps asking the other ranks how they fare.
    """
    outcome: list[tuple[str, Any]] = []

    def attempt() -> None:
        try:
            outcome.append(("done", action()))
        except Exception as error:
            outcome.append(("failed", str(error) or repr(error)))

    thread, deadline = _started(attempt), time.monotonic() + _START_SECONDS
    while True:
        thread.join(0.1)
        own = outcome[0] if outcome else ("waiting", None)
        if not outcome and time.monotonic() > deadline:
            own = "failed", f"no answer in {_START_SECONDS} s"
        states = process_group.agree("starting NCCL", own)
        for rank, (state, value) in enumerate(states):
            if state == "failed":
                raise _RankError(f"failed on rank {rank}: {value}")
        if all(state == "done" for state, _ in states):
            return [value for _, value in states]


def _started(action: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=action, name="crosstrain-nccl", daemon=True)
    thread.start()
    return thread


def _load_cupy(backend: str, library: str) -> tuple[Any, str]:
    try:
        from cupy import cuda
        from cupy.cuda import nccl

        if bool(cuda.runtime.is_hip) != (backend == "hip"):
            return None, "CuPy is built for the other vendor"
        return cuda, "" if nccl.available else f"CuPy has no {library}"
    except Exception as error:  # a broken install raises all kinds, and the other ranks are waiting
        return None, f"CuPy cannot be imported ({error})"


def _sums_rightly(reducer: DeviceReducer, device: Device, rank: int, size: int) -> bool:
    """On whole numbers, whose sum is exact in any order."""
    values = np.arange(4099, dtype=np.float32) % 251
    array = DeviceArray(device.copy_of(values * (rank % 7 + 1)), 0, values.shape)
    reducer.start(array)
    reducer.finish(array)
    return np.array_equal(array.on_host(), values * sum(each % 7 + 1 for each in range(size)))
