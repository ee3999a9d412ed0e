"""An open device, its memory, and its compiled programs."""

import gc
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._runtime.arguments import DTYPE_NUMBERS, KERNELS, Call, pack

LIBRARY_FOLDER = Path(_native.__file__).parent


class DeviceWarning(RuntimeWarning):
    """A GPU is not used, or runs slower than it could."""


def library_path(name: str) -> Path:
    return LIBRARY_FOLDER / f"crosstrain_{name}{_system.LIBRARY_SUFFIX}"


def load_library(name: str) -> _native.Library:
    return _native.Library(str(library_path(name)))


class Device:
    """One device of one backend. Hold `lock` across calls that belong together."""

    def __init__(self, backend: str, native: _native.Device) -> None:
        self.backend = backend
        self.native = native
        self.facts = native.describe()
        self.lock = threading.RLock()
        self.uses_host_memory = self.facts.get("host_memory") == "1"
        _open_devices.add(self)

    def __str__(self) -> str:
        details = [self.facts["architecture"]]
        if "threads" in self.facts:
            threads = self.facts["threads"]
            details.append(f"{threads} thread{'' if threads == '1' else 's'}")
        return f"{self.backend}: {self.facts['name']} ({', '.join(details)})"

    def supports(self, kernel: str, dtype: str = "float32") -> bool:
        """The planner composes what it does not."""
        return self.native.supports(KERNELS[kernel].number, DTYPE_NUMBERS[dtype])

    def allocate(self, size: int) -> "Buffer":
        try:
            address = self.native.allocate(max(size, 1))
        except MemoryError:
            gc.collect()  # a model that was dropped has cycles, so it may still hold memory
            address = self.native.allocate(max(size, 1))
        buffer = Buffer(self, address, size)
        self._on_collection(buffer, self.native.release, address)
        return buffer

    def copy_of(self, array: NDArray[Any]) -> "Buffer":
        buffer = self.allocate(array.nbytes)
        buffer.write(array)
        return buffer

    def compile(
        self, calls: Sequence[Call], address_of: Callable[[Any], int] | None = None
    ) -> "Program":
        """Pointer fields hold a Buffer or a Pointer, unless `address_of` reads something else.

        The caller keeps the memory alive for as long as it runs the program.
        """
        resolve = address_of or (lambda pointer: pointer.address)
        return self.compile_packed([pack(call).at(resolve) for call in calls])

    def compile_packed(self, calls: list[tuple[int, bytes]]) -> "Program":
        handle = self.native.compile(calls)
        program = Program(self, handle)
        self._on_collection(program, self.native.discard, handle)
        return program

    def synchronize(self) -> None:
        self.native.synchronize()

    def notice_failed_capture(self) -> None:
        """After one, a GPU launches every new program directly."""
        if self.facts.get("replay") != "graph":
            return
        self.facts.update(self.native.describe())
        if obstacle := self.facts.get("replay_obstacle"):
            message = f"{self}. It launches kernels one by one, because {obstacle}."
            warnings.warn(message, DeviceWarning, stacklevel=1)

    def _on_collection(self, owner: object, free: Callable[[Any], None], handle: Any) -> None:
        process = os.getpid()

        def free_if_safe() -> None:
            if not self.uses_host_memory and os.getpid() != process:
                return  # a forked child must not call its parent's GPU driver
            try:
                free(handle)
            except _native.DeviceFaultError:
                return  # a fault is sticky, so the next call that has a caller reports it

        # Nor may a driver be called while Python exits.
        weakref.finalize(owner, free_if_safe).atexit = False


_open_devices: weakref.WeakSet[Device] = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that held a device at a fork does not exist in the child, and never lets go."""
    for device in _open_devices:
        device.lock = threading.RLock()


_system.after_fork(_renew_locks)


class Buffer:
    """Device memory, released when the last reference goes."""

    def __init__(self, device: Device, address: int, size: int) -> None:
        self.device = device
        self.address = address
        self.size = size

    def write(self, array: NDArray[Any], offset: int = 0) -> None:
        array = np.ascontiguousarray(array)
        self._check_range(offset, array.nbytes)
        if array.nbytes:
            self.device.native.upload(self.address + offset, array.ctypes.data, array.nbytes)

    def read(self, shape: Sequence[int], dtype: DTypeLike, offset: int = 0) -> NDArray[Any]:
        array = np.empty(shape, dtype)
        self._check_range(offset, array.nbytes)
        if array.nbytes:
            self.device.native.download(array.ctypes.data, self.address + offset, array.nbytes)
        return array

    def _check_range(self, offset: int, size: int) -> None:
        if offset < 0 or offset + size > self.size:
            raise ValueError(f"Bytes {offset} to {offset + size} lie outside {self.size} bytes.")


class Pointer(NamedTuple):
    """A place inside a buffer, `offset` bytes in."""

    buffer: Buffer
    offset: int
    dtype: str | None = None

    @property
    def address(self) -> int:
        return self.buffer.address + self.offset


class Program:
    """A list of kernel calls, ready to run any number of times."""

    def __init__(self, device: Device, handle: _native.Program) -> None:
        self.device = device
        self._handle = handle
        self._runs = 0

    def run(self, times: int = 1) -> None:
        self.device.native.run(self._handle, times)
        if self._runs <= 1 < self._runs + times:  # a GPU makes its graph for the second run
            self.device.notice_failed_capture()
        self._runs += times

    def time_calls(self) -> list[float]:
        return self.device.native.time_calls(self._handle)

    def describe(self) -> dict[str, str]:
        return self.device.native.describe_program(self._handle)
