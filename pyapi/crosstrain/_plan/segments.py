"""A step whose native calls have Python between them."""

import ctypes
import itertools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.tensor import Shape
from crosstrain._runtime.device import Buffer, Device, Program

PackedCall = tuple[int, bytes]
HostCall = Callable[[], None]


class DeviceArray(NamedTuple):
    """What a host step is given: dense, and valid only during the step of the plan."""

    buffer: Buffer
    offset: int
    shape: Shape

    @property
    def address(self) -> int:
        return self.buffer.address + self.offset

    def on_host(self) -> NDArray[np.float32]:
        """The memory itself if the host can reach it, and otherwise a copy."""
        if not self.buffer.device.uses_host_memory:
            return self.buffer.read(self.shape, np.float32, self.offset)
        elements = ctypes.c_float * int(np.prod(self.shape))
        return np.ctypeslib.as_array(elements.from_address(self.address)).reshape(self.shape)

    def write_back(self, array: NDArray[np.float32]) -> None:
        """Make changes to the result of `on_host` count."""
        if not self.buffer.device.uses_host_memory:
            self.buffer.write(array, self.offset)


class Launcher:
    """A host step's function that has only to choose kernels, which it can do ahead of the run."""

    def prepared(self, *arrays: DeviceArray) -> PackedCall | HostCall:
        raise NotImplementedError

    def __call__(self, *arrays: DeviceArray) -> None:
        Segments(arrays[0].buffer.device, [self.prepared(*arrays)]).run()


class Segments:
    """Runs like a Program. Each stretch of calls between two host steps is one native program."""

    def __init__(self, device: Device, calls: Sequence[PackedCall | HostCall]) -> None:
        self._parts: list[Program | HostCall] = []
        for is_host, group in itertools.groupby(calls, callable):
            stretch = list(group)
            if is_host:
                self._parts += (call for call in stretch if callable(call))
            else:
                self._parts.append(device.compile_packed([c for c in stretch if not callable(c)]))

    def run(self, times: int = 1) -> None:
        if len(self._parts) == 1 and isinstance(self._parts[0], Program):
            self._parts[0].run(times)
            return
        for _ in range(times):
            for part in self._parts:
                if isinstance(part, Program):
                    part.run()
                else:
                    part()

    def time_calls(self) -> list[float]:
        seconds = []
        for part in self._parts:
            if isinstance(part, Program):
                seconds += part.time_calls()
            else:
                start = time.perf_counter()
                part()
                seconds.append(time.perf_counter() - start)
        return seconds
