"""A step whose native calls have Python between them."""

import ctypes
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import DTYPES, size_of
from crosstrain._graph.tensor import Shape
from crosstrain._runtime.device import Buffer, Device, Program

PackedCall = tuple[int, bytes]
HostFunction = Callable[[], None]

_ITERATIONS_AT_A_TIME = 256  # between two chances for Ctrl-C


class DeviceArray(NamedTuple):
    """What a host call is given: dense, and valid only during the step of the plan."""

    buffer: Buffer
    offset: int
    shape: Shape
    dtype: str = "float32"

    @property
    def address(self) -> int:
        return self.buffer.address + self.offset

    def read(self) -> NDArray[Any]:
        return self.buffer.read(self.shape, DTYPES[self.dtype].numpy, self.offset)

    def on_host(self) -> NDArray[Any]:
        """The memory itself if the host can reach it, and otherwise a copy."""
        if not self.buffer.device.uses_host_memory:
            return self.read()
        memory: Any = ctypes.c_char * (math.prod(self.shape) * size_of(self.dtype))
        array = np.frombuffer(memory.from_address(self.address), DTYPES[self.dtype].numpy)
        return array.reshape(self.shape)

    def write_back(self, array: NDArray[Any]) -> None:
        """Make changes to the result of `on_host` count."""
        if not self.buffer.device.uses_host_memory:
            self.buffer.write(array, self.offset)


class Launcher:
    """A host call's function that has only to choose kernels, which it can do ahead of the run."""

    def prepared(self, *arrays: DeviceArray) -> PackedCall | HostFunction:
        raise NotImplementedError

    def __call__(self, *arrays: DeviceArray) -> None:
        Segments(arrays[0].buffer.device, [self.prepared(*arrays)]).run()


class Segments:
    """Runs like a Program. Each stretch of calls between two host calls is one native program."""

    def __init__(self, device: Device, calls: Sequence[PackedCall | HostFunction]) -> None:
        self.count: int = sum(c.body.count if isinstance(c, HostLoop) else 1 for c in calls)
        self._parts: list[Program | HostFunction] = []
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
        """A loop on the host gives the totals of its body's calls."""
        seconds = []
        for part in self._parts:
            if isinstance(part, Program | HostLoop):
                seconds += part.time_calls()
            else:
                start = time.perf_counter()
                part()
                seconds.append(time.perf_counter() - start)
        return seconds


@dataclass(frozen=True)
class HostLoop:
    """Runs one iteration's program again and again."""

    body: Segments
    times: int | None
    goes_on: DeviceArray | None

    def __call__(self) -> None:
        for count in self._stretches():
            self.body.run(count)

    def time_calls(self) -> list[float]:
        totals = np.zeros(self.body.count)
        for count in self._stretches():
            for _ in range(count):
                totals += self.body.time_calls()
        return list(totals)

    def _stretches(self) -> Iterator[int]:
        left = math.inf if self.times is None else self.times
        while left and (self.goes_on is None or self.goes_on.read()):
            count = 1 if self.goes_on else int(min(left, _ITERATIONS_AT_A_TIME))
            yield count
            left -= count
