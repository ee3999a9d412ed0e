"""Makes blocks visible to the device, at addresses that seldom change."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._plan import conversions
from crosstrain._plan.workspace import Workspace, grown
from crosstrain._runtime.device import Buffer
from crosstrain._runtime.strided import StridedArray
from crosstrain._training.blocks import Block

# A new address means a new native program, which costs more than copying this much.
_WORTH_COPYING = 1 << 20
_WORTH_KEEPING = 1 << 24


class Stage:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._buffers: dict[Hashable, Buffer] = {}
        self._shown: Block | None = None
        self._addresses: list[int] = []
        self._rows_in_order = 0  # how much of the order's buffer holds 0, 1, 2, ...

    def show(self, block: Block) -> list[int]:
        """The addresses of the block's arrays, and last, of its order."""
        if block is not self._shown:
            is_resident = self._shown is not None and self._shown.arrays is block.arrays
            self._shown = None
            if not is_resident:
                self._addresses = [
                    self._put(*pair, block.lasting) for pair in enumerate(block.arrays)
                ]
            if block.order is not None:
                self._put("order", block.order)
                self._rows_in_order = 0
            elif block.rows > self._rows_in_order:
                self._put("order", np.arange(block.rows, dtype=np.int32))
                self._rows_in_order = block.rows
            self._shown = block
        return [*self._addresses, self._buffers["order"].address]

    def buffer(self, slot: Hashable, size: int) -> Buffer:
        if slot not in self._buffers or self._buffers[slot].size < size:
            size = grown(self._buffers.pop(slot).size if slot in self._buffers else 0, size)
            self._buffers[slot] = self._workspace.device.allocate(size)
        return self._buffers[slot]

    def clear(self) -> None:
        """Let go of the user's arrays, and of any large copies of them."""
        with self._workspace.device.lock:  # another thread may be running on them
            self._shown, self._rows_in_order = None, 0
            self._buffers = {k: b for k, b in self._buffers.items() if b.size <= _WORTH_KEEPING}

    def _put(
        self, slot: Hashable, array: NDArray[Any] | StridedArray, lasting: bool = False
    ) -> int:
        if isinstance(array, StridedArray):
            if lasting and array.nbytes > _WORTH_COPYING:
                return array.address
            address = self.buffer(slot, array.nbytes).address
            conversions.write(array, array.element, address, "The data")
            return address
        if lasting and self._workspace.device.uses_host_memory and array.nbytes > _WORTH_COPYING:
            return array.ctypes.data
        buffer = self.buffer(slot, array.nbytes)
        buffer.write(array)
        return buffer.address
