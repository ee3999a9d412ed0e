"""Sums gradients over the ranks: through the host with MPI, or on the GPUs with NCCL or RCCL."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from crosstrain._distribution.mpi_group import MpiGroup
from crosstrain._plan.segments import DeviceArray
from crosstrain._runtime.choice import GPU_BACKENDS
from crosstrain._runtime.device import Device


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

    def __init__(
        self, process_group: MpiGroup, device: Device, cuda: Any, index: int, host: HostReducer
    ) -> None:
        self._device, self._nccl, self._card = device, cuda.nccl, cuda.Device(index)
        # Small sums that are needed at once stay on MPI: NCCL wants one order for all its calls.
        self.sum_now = host.sum_now
        identity = process_group.from_first(
            "starting NCCL", None if process_group.rank else cuda.nccl.get_unique_id()
        )
        with self._card:
            self._stream = cuda.Stream(non_blocking=True)
            self._group = cuda.nccl.NcclCommunicator(
                process_group.size, identity, process_group.rank
            )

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
    elif len(places) < process_group.size:
        obstacle = "some ranks share a GPU"
    else:
        cuda, obstacle = _load_cupy(device.backend, library)
        obstacle = _first(process_group, obstacle)
    if not obstacle:
        try:
            reducer = DeviceReducer(process_group, device, cuda, index or 0, host)
            obstacle = (
                "" if _agrees(reducer, process_group, device) else f"{library} gave a wrong sum"
            )
        except RuntimeError as error:
            obstacle = f"{library} failed: {error}"
        obstacle = _first(process_group, obstacle)
    return (host, f"MPI through the host, because {obstacle}") if obstacle else (reducer, library)


def _first(process_group: MpiGroup, obstacle: str) -> str:
    return next(filter(None, process_group.agree("choosing a reducer", obstacle)), "")


def _load_cupy(backend: str, library: str) -> tuple[Any, str]:
    try:
        from cupy import cuda
        from cupy.cuda import nccl
    except ImportError as error:
        return None, f"CuPy cannot be imported ({error})"
    if bool(cuda.runtime.is_hip) != (backend == "hip"):
        return None, "CuPy is built for the other vendor"
    return cuda, "" if nccl.available else f"CuPy has no {library}"


def _agrees(reducer: DeviceReducer, process_group: MpiGroup, device: Device) -> bool:
    """On whole numbers, whose sum is exact in any order."""
    values = np.arange(4099, dtype=np.float32) % 251 * (process_group.rank % 7 + 1)
    ours, theirs = (DeviceArray(device.copy_of(values), 0, values.shape) for _ in range(2))
    reducer.sum_now(ours)
    reducer.start(theirs)
    reducer.finish(theirs)
    return np.array_equal(ours.on_host(), theirs.on_host())
