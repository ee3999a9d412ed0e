"""A step that is ready to run on a device."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import DTYPES
from crosstrain._graph.ops.batches import Samples
from crosstrain._graph.tensor import Placeholder, Tensor
from crosstrain._graph.trace import Effects
from crosstrain._graph.variable import NarrowCopy, Variable, before_changing
from crosstrain._graph.view import Storage, View
from crosstrain._plan import arena, narrow_copies
from crosstrain._plan.calls import Call, FaultWord, HostCall, KernelCall, LoopCall
from crosstrain._plan.describe import describe
from crosstrain._plan.schedule import schedule
from crosstrain._plan.segments import (
    DeviceArray,
    HostFunction,
    HostLoop,
    Launcher,
    PackedCall,
    Segments,
)
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime import arguments
from crosstrain._runtime.device import Buffer

_Packed = list[PackedCall | HostFunction]


class Plan:
    """Computes `outputs` and has `effects`. Hold the device's lock from `program` to `results`.

    Each key of `replacements` is taken to be that leaf.
    """

    def __init__(
        self,
        outputs: Sequence[Tensor],
        effects: Effects | None = None,
        workspace: Workspace | None = None,
        fuse: bool = True,
        replacements: Mapping[Tensor, Tensor] | None = None,
    ) -> None:
        self.workspace = workspace or Workspace()
        supports = self.workspace.device.supports
        self.schedule = schedule(outputs, effects or Effects(), supports, fuse, replacements or {})
        storages = self.schedule.storages
        self.variables = [s.owner for s in storages if isinstance(s.owner, Variable)]
        self._copies = [x for x in self.variables if isinstance(x, NarrowCopy)]
        self._faults = [s for s in storages if isinstance(s.owner, FaultWord)]
        self._constants = [s for s in storages if isinstance(s.owner, np.ndarray)]
        self._fixed: Buffer | None = None  # the fault words, then the constants
        self._fixed_offsets: dict[Storage, int] = {}
        self._templates: dict[Call, arguments.Template] = {}
        self._program: Segments | None = None
        self._arena_address = 0
        self._sample_addresses: dict[Samples, int] = {}

    def __str__(self) -> str:
        return describe(self.schedule)

    def __call__(
        self, feeds: Mapping[Placeholder, NDArray[Any]] | None = None
    ) -> list[NDArray[Any]]:
        with self.workspace.device.lock:
            program = self.program()
            for placeholder, view in self.schedule.placeholders.items():
                buffer, offset = self._locate(view)
                buffer.write(
                    np.asarray((feeds or {})[placeholder], DTYPES[view.dtype].numpy), offset
                )
            program.run()
            self.wait()
            return self.results()

    def reserve(self) -> int:
        """Move the variables to the device and make room. Returns the arena's address."""
        device = self.workspace.device
        for variable in self.variables:
            variable._buffer_on(device)
        return self.workspace.arena(self.schedule.arena_bytes).address

    def program(self, sample_addresses: Mapping[Samples, int] | None = None) -> Segments:
        """The native program, ready to run now. It lasts until the next call."""
        narrow_copies.refresh(self._copies, self.workspace.device)
        before_changing(self.schedule.changed)
        for copy in self._copies:
            copy.is_stale = copy.source._is_lent
        return self.compiled(sample_addresses)

    def compiled(self, sample_addresses: Mapping[Samples, int] | None = None) -> Segments:
        addresses = self.reserve(), dict(sample_addresses or {})
        if self._program is None or addresses != (self._arena_address, self._sample_addresses):
            self._program = None
            self._arena_address, self._sample_addresses = addresses
            self._program = Segments(self.workspace.device, self._pack(self.schedule.calls))
        return self._program

    def wait(self) -> None:
        """Wait for the device, and raise what the kernels found wrong."""
        if not self._faults:
            self.workspace.device.synchronize()
            return
        words = self._fixed_buffer().read([len(self._faults)], np.int32)
        if words.any():
            self._fixed_buffer().write(np.zeros_like(words))
            raise IndexError(self._faults[words.argmax()].owner.message)

    def results(self) -> list[NDArray[Any]]:
        return [
            self.array_at(view).read() if view.size else np.empty(view.shape, view.dtype)
            for view in self.schedule.results
        ]

    def array_at(self, view: View, iteration: int = 0) -> DeviceArray:
        return DeviceArray(*self._locate(view, iteration), view.shape, view.dtype)

    def _pack(self, calls: Sequence[Call]) -> _Packed:
        packed: _Packed = []
        for call in calls:
            if not isinstance(call, LoopCall):
                packed += self._pack_iterations(call, 1)
            elif not call.is_unrolled:
                body = Segments(self.workspace.device, self._pack(call.body))
                goes_on = self.array_at(call.goes_on) if call.goes_on else None
                packed.append(HostLoop(body, call.times, goes_on))
            elif call.times == 1:
                packed += self._pack(call.body)
            else:
                assert call.times
                columns = (self._pack_iterations(each, call.times) for each in call.body)
                packed += (each for iteration in zip(*columns, strict=True) for each in iteration)
        return packed

    def _pack_iterations(self, call: Call, times: int) -> _Packed:
        """Only pointers change between iterations, and evenly, so two give all the rest."""
        if isinstance(call, HostCall) and isinstance(call.function, Launcher):
            return [call.function.prepared(*self._arrays(call, each)) for each in range(times)]
        if isinstance(call, HostCall):
            return [functools.partial(self._call_host, call, each) for each in range(times)]
        assert isinstance(call, KernelCall)
        if call not in self._templates:
            self._templates[call] = arguments.pack(arguments.Call(call.kernel, call.args))
        number, first = self._templates[call].at(self._address)
        if times == 1:
            return [(number, first)]
        _, second = self._templates[call].at(lambda view: self._address(view, iteration=1))
        start = np.frombuffer(first, np.int64)
        rows = start + np.outer(np.arange(times), np.frombuffer(second, np.int64) - start)
        return [(number, words.tobytes()) for words in rows]

    def _call_host(self, call: HostCall, iteration: int) -> None:
        call.function(*self._arrays(call, iteration))

    def _arrays(self, call: Call, iteration: int) -> list[DeviceArray]:
        return [self.array_at(view, iteration) for view in call.views()]

    def _address(self, view: View, iteration: int = 0) -> int:
        if isinstance(owner := view.storage.root.owner, Samples):
            return self._sample_addresses[owner] + view.start[0]
        buffer, offset = self._locate(view, iteration)
        return buffer.address + offset

    def _locate(self, view: View, iteration: int = 0) -> tuple[Buffer, int]:
        storage, (first, advance) = view.storage.root, view.start
        if storage in self.schedule.offsets:
            buffer = self.workspace.arena(self.schedule.arena_bytes)
            first += self.schedule.offsets[storage]
        elif isinstance(storage.owner, Variable):
            buffer = storage.owner._buffer_on(self.workspace.device)
        else:
            buffer = self._fixed_buffer()
            first += self._fixed_offsets[storage]
        return buffer, first + iteration * advance

    def _fixed_buffer(self) -> Buffer:
        if self._fixed is None:
            words = np.zeros(len(self._faults), np.int32)
            offsets = {word: index * words.itemsize for index, word in enumerate(self._faults)}
            end = arena.aligned_bytes(Storage(words.nbytes))
            for storage in self._constants:
                offsets[storage] = end
                end += arena.aligned_bytes(storage)
            buffer = self.workspace.device.allocate(end)
            buffer.write(words)
            for storage in self._constants:
                buffer.write(storage.owner, offsets[storage])
            self._fixed, self._fixed_offsets = buffer, offsets
        return self._fixed
