"""Runs a case on a device, in memory that shows up stray reads and writes."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.device import Device, Pointer
from crosstrain._selftest.case import POISON, Array, Case, map_arrays, name_arrays

Results = dict[str, NDArray[Any]]

# aligned  every array starts on a 64-byte boundary, between guard zones
# shifted  most arrays are aligned only to their element, between guard zones
# bare     every array is an allocation of its own size, for tools that watch allocations
Placement = Literal["aligned", "shifted", "bare"]

_GUARD_BYTES = 512
# Each array's guards hold this signalling NaN plus the array's number. Arithmetic passes a quiet
# NaN on unchanged, so with one shared value an overrun would rewrite a guard with its own bits.
_GUARD = 0x7F9A5000


class MismatchError(AssertionError):
    """A kernel did not do what its arguments ask."""


class _PlacedArray:
    def __init__(self, device: Device, array: Array, number: int, placement: Placement) -> None:
        guard = 0 if placement == "bare" else _GUARD_BYTES
        shift = number % 4 if placement == "shifted" else 0
        self.array = array
        self.begin = guard + shift * array.values.itemsize
        self.end = self.begin + array.values.nbytes
        size = self.end + guard
        self.image = np.full(size // 4 + 1, _GUARD + number, np.uint32).view(np.uint8)[:size]
        self.image[self.begin : self.end] = array.values.reshape(-1).view(np.uint8)
        self.buffer = device.copy_of(self.image)
        self.pointer = Pointer(self.buffer, self.begin + array.start * array.values.itemsize)

    def read(self, label: str) -> NDArray[Any]:
        """The array's content now, once all that had to stay the same is seen to have."""
        values = self.array.values
        image = self.buffer.read(self.image.shape, np.uint8)
        changed = image != self.image
        if self.array.writable:
            changed[self.begin : self.end] = False
        if changed.any():
            element = (int(changed.argmax()) - self.begin) // values.itemsize
            kind = "an output" if self.array.writable else "an input"
            raise MismatchError(
                f"{label}: stray write at element {element} of {kind} of {values.size} elements."
            )
        return image[self.begin : self.end].copy().view(values.dtype).reshape(values.shape)


class PlacedCase:
    """A case's arrays in a device's memory, and the call that points at them."""

    def __init__(self, device: Device, case: Case, placement: Placement = "aligned") -> None:
        self.case = case
        fields = case.fields()
        self._names = name_arrays(fields)
        # Some arrays stay aligned, to catch a kernel that checks one pointer and trusts the rest.
        first_shift = len(case.name)
        self._placed = {
            array: _PlacedArray(device, array, number, placement)
            for number, array in enumerate(self._names, first_shift)
        }
        self.call = Call(case.kernel, map_arrays(fields, lambda array: self._placed[array].pointer))

    def reset(self) -> None:
        for placed in self._placed.values():
            placed.buffer.write(placed.image)

    def read(self) -> Results:
        """The arrays that the call may write, by field. Any other change is a MismatchError."""
        results = {}
        for array, name in self._names.items():
            values = self._placed[array].read(f"{self.case}, {name}")
            if array.writable:
                results[name] = values
        return results


def run_case(device: Device, case: Case, placement: Placement = "aligned") -> Results:
    with device.lock:
        placed = PlacedCase(device, case, placement)
        program = device.compile([placed.call])
        program.run()
        device.synchronize()
        return placed.read()


def compare(case: Case, actual: Results, expected: Mapping[str, NDArray[Any]]) -> None:
    """Raise MismatchError unless the results agree within the case's tolerance."""
    for name, reference in expected.items():
        values = actual[name]
        wrong = _differences(case, values, reference)
        if wrong.any():
            index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            raise MismatchError(
                f"{case}, {name}: {wrong.sum()} of {wrong.size} elements are wrong. At {index}, "
                f"expected {_show(reference, index)}, got {_show(values, index)}."
            )


def _differences(case: Case, values: NDArray[Any], reference: NDArray[Any]) -> NDArray[np.bool_]:
    if values.dtype.kind != "f":
        return values != reference
    magnitude = np.abs(reference[np.isfinite(reference)]).max(initial=case.least_magnitude)
    close = np.isclose(values, reference, rtol=0, atol=case.tolerance * magnitude, equal_nan=True)
    return ~close | (_is_poison(values) != _is_poison(reference))


def _is_poison(values: NDArray[Any]) -> NDArray[np.bool_]:
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
    return narrow.view(np.uint32) == POISON


def _show(values: NDArray[Any], index: tuple[int, ...]) -> str:
    return "the poison of unwritten memory" if _is_poison(values)[index] else str(values[index])
