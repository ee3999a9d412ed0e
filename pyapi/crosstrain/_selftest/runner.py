"""Runs a case on a device, in memory that shows up stray reads and writes."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.device import Device, Pointer
from crosstrain._selftest.case import Array, Case, converted, map_arrays, name_arrays, poison_of

Results = dict[str, NDArray[Any]]

# aligned  every array starts on a 64-byte boundary, between guard zones
# shifted  most arrays are aligned only to their element, between guard zones
# bare     every array is an allocation of its own size, for tools that watch allocations
Placement = Literal["aligned", "shifted", "bare"]

_NEED_ALIGNMENT = "attention", "attention_backward", "recurrent", "recurrent_backward"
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
        first = self.begin + array.start * array.values.itemsize
        self.pointer = Pointer(self.buffer, first, array.dtype)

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
        if placement == "shifted" and case.kernel in _NEED_ALIGNMENT:
            placement = "aligned"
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
    if "float" not in values.dtype.name:
        return (
            values.view(np.uint8) != reference.view(np.uint8)
            if values.itemsize == 1
            else values != reference
        )
    is_16_bit = values.itemsize == 2
    with np.errstate(over="ignore", invalid="ignore"):
        is_exact = reference.dtype == np.float64
        narrow = reference.astype(values.dtype) if is_exact else converted(reference, values.dtype)
        actual, expected = values.astype(float), (narrow if is_16_bit else reference).astype(float)
    magnitude = np.abs(expected[np.isfinite(expected)]).max(initial=case.least_magnitude)
    rounding = float(np.spacing(np.ones((), values.dtype))) if is_16_bit and case.tolerance else 0
    denormal = float(np.spacing(np.zeros((), values.dtype))) if rounding else 0
    slack = max(case.tolerance * magnitude, denormal)
    close = np.isclose(actual, expected, rounding, slack, equal_nan=True)
    return ~close | (_is_poison(values) != _is_poison(narrow))


def _is_poison(values: NDArray[Any]) -> NDArray[np.bool_]:
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float32) if values.dtype == np.float64 else values
    poison = poison_of(values.dtype)
    return values.view(poison.dtype) == poison


def _show(values: NDArray[Any], index: tuple[int, ...]) -> str:
    is_poison = values.itemsize in (2, 4) and _is_poison(values)[index]
    return "the poison of unwritten memory" if is_poison else str(values[index])
