"""A step that is ready to run on a device."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import device_array, device_dtype
from crosstrain._graph.ops.batches import Samples
from crosstrain._graph.tensor import Placeholder, Tensor
from crosstrain._graph.trace import Effects
from crosstrain._graph.variable import Variable
from crosstrain._graph.view import ELEMENT_BYTES, Storage, View
from crosstrain._plan import arena
from crosstrain._plan.describe import describe
from crosstrain._plan.schedule import schedule
from crosstrain._plan.segments import DeviceArray, HostCall, Launcher, PackedCall, Segments
from crosstrain._plan.steps import FaultWord, HostStep, Repeat, Step, mentions
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.arguments import Call, pack
from crosstrain._runtime.device import Buffer

_Packed = list[PackedCall | HostCall]


class Plan:
    """Computes `outputs` and has `effects`. Hold the device's lock from `program` to `results`."""

    def __init__(
        self,
        outputs: Sequence[Tensor],
        effects: Effects | None = None,
        workspace: Workspace | None = None,
        fuse: bool = True,
        picks: bool = False,
    ) -> None:
        self.workspace = workspace or Workspace()
        self.schedule = schedule(outputs, effects or Effects(), fuse, picks)
        self._specs = [(tensor.shape, tensor.dtype) for tensor in outputs]
        users = mentions(self.schedule.steps)
        storages = dict.fromkeys([*users, *(view.storage.root for view in self.schedule.results)])
        self.variables = [s.owner for s in storages if isinstance(s.owner, Variable)]
        self.samples = [s.owner for s in storages if isinstance(s.owner, Samples)]
        self._faults = [s for s in storages if isinstance(s.owner, FaultWord)]
        self._constants = [s for s in storages if isinstance(s.owner, np.ndarray)]
        self._reading_samples = {
            step for s, steps in users.items() if isinstance(s.owner, Samples) for step in steps
        }
        self._fixed: Buffer | None = None  # the fault words, then the constants
        self._fixed_offsets: dict[Storage, int] = {}
        self._packed: dict[Step, _Packed] = {}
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
                buffer.write(device_array((feeds or {})[placeholder]), offset)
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
        """The native program, with the variables on the device. It lasts until the next call."""
        arena_address = self.reserve()
        addresses = dict(sample_addresses or {})
        if arena_address != self._arena_address:
            self._program, self._packed = None, {}
        elif addresses != self._sample_addresses:
            self._program = None
            for step in self._reading_samples:
                self._packed.pop(step, None)
        if self._program is None:
            self._arena_address, self._sample_addresses = arena_address, addresses
            calls = [call for step in self.schedule.steps for call in self._pack(step)]
            self._program = Segments(self.workspace.device, calls)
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
        arrays = []
        for view, (shape, dtype) in zip(self.schedule.results, self._specs, strict=True):
            if view.size:
                buffer, offset = self._locate(view)
                arrays.append(
                    buffer.read(shape, device_dtype(dtype), offset).astype(dtype, copy=False)
                )
            else:
                arrays.append(np.empty(shape, dtype))
        return arrays

    def array_at(self, view: View, turn: int = 0) -> DeviceArray:
        return DeviceArray(*self._locate(view, turn), view.shape)

    def _pack(self, step: Step) -> _Packed:
        if step not in self._packed:
            if isinstance(step, Repeat):
                turns = zip(
                    *(self._pack_turns(each, step.times) for each in step.body), strict=True
                )
                self._packed[step] = [call for turn in turns for call in turn]
            else:
                self._packed[step] = self._pack_turns(step, 1)
        return self._packed[step]

    def _pack_turns(self, step: Step, times: int) -> _Packed:
        """Only pointers change between turns, and evenly, so two packed calls give all the rest."""
        if isinstance(step, HostStep) and isinstance(step.function, Launcher):
            return [step.function.prepared(*self._arrays(step, turn)) for turn in range(times)]
        if isinstance(step, HostStep):
            return [functools.partial(self._call_host, step, turn) for turn in range(times)]
        call = Call(step.kernel, step.fields)
        number, first = pack(call, self._address)
        if times == 1:
            return [(number, first)]
        _, second = pack(call, lambda view: self._address(view, turn=1))
        start = np.frombuffer(first, np.int64)
        turns = start + np.outer(np.arange(times), np.frombuffer(second, np.int64) - start)
        return [(number, words.tobytes()) for words in turns]

    def _call_host(self, step: HostStep, turn: int) -> None:
        step.function(*self._arrays(step, turn))

    def _arrays(self, step: Step, turn: int) -> list[DeviceArray]:
        return [self.array_at(view, turn) for view in step.views()]

    def _address(self, view: View, turn: int = 0) -> int:
        if isinstance(view.storage.owner, Samples):
            return self._sample_addresses[view.storage.owner] + view.offset * ELEMENT_BYTES
        buffer, offset = self._locate(view, turn)
        return buffer.address + offset

    def _locate(self, view: View, turn: int = 0) -> tuple[Buffer, int]:
        storage = view.storage
        if storage.alias:
            buffer, start = self._locate(storage.alias, turn)
        elif storage in self.schedule.offsets:
            buffer = self.workspace.arena(self.schedule.arena_bytes)
            start = self.schedule.offsets[storage]
        elif isinstance(storage.owner, Variable):
            buffer, start = storage.owner._buffer_on(self.workspace.device), 0
        else:
            buffer, start = self._fixed_buffer(), self._fixed_offsets[storage]
        return buffer, start + (view.offset + turn * view.advance) * ELEMENT_BYTES

    def _fixed_buffer(self) -> Buffer:
        if self._fixed is None:
            offsets = {word: index * ELEMENT_BYTES for index, word in enumerate(self._faults)}
            end = arena.aligned_bytes(Storage(len(self._faults)))
            for storage in self._constants:
                offsets[storage] = end
                end += arena.aligned_bytes(storage)
            buffer = self.workspace.device.allocate(end)
            buffer.write(np.zeros(len(self._faults), np.int32))
            for storage in self._constants:
                buffer.write(storage.owner, offsets[storage])
            self._fixed, self._fixed_offsets = buffer, offsets
        return self._fixed
