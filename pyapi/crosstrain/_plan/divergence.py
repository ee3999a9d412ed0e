"""Runs a plan's calls one at a time on two devices, to find the first that they disagree on."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import device_array
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._graph.view import ELEMENT_BYTES, Storage, View
from crosstrain._plan.describe import work_of
from crosstrain._plan.schedule import Schedule
from crosstrain._plan.segments import DeviceArray
from crosstrain._plan.steps import HostStep, Repeat, Step
from crosstrain._runtime.arguments import Call
from crosstrain._runtime.device import Device

_Memory = dict[Storage, NDArray[Any]]


class Divergence(NamedTuple):
    call: int  # counted from 0, in the order of the plan
    layer: str
    kernel: str
    work: str
    error: float  # as a share of the largest value

    def __str__(self) -> str:
        return (
            f"Call {self.call}, {self.kernel} ({self.work}) of '{self.layer}', differs by "
            f"{self.error:.3g} of its largest value."
        )


def first_divergence(
    schedule: Schedule,
    given: Mapping[Tensor, NDArray[Any]],
    device: Device,
    reference: Device,
    tolerance: float,
) -> Divergence | None:
    """Each call starts from the reference's results, so rounding does not build up.

    It works on copies: no variable changes.
    """
    memory: _Memory = {}
    for index, (step, turn) in enumerate(_calls(schedule)):
        for storage in step.storages() - memory.keys():
            memory[storage] = _first_value(storage, given)
        before = {storage: memory[storage] for storage in step.storages()}
        expected, actual = (_run(each, step, turn, before) for each in (reference, device))
        # A sum that cancels is all rounding, so it is measured against the call's other arrays.
        floor = 1e-3 * max(_largest(array) for array in expected.values())
        error = max(_error(actual[storage], expected[storage], floor) for storage in expected)
        if error > tolerance:
            return Divergence(index, step.scope, step.kernel, work_of(step), error)
        memory |= expected
    return None


def _calls(schedule: Schedule) -> Iterator[tuple[Step, int]]:
    for step in schedule.steps:
        if isinstance(step, Repeat):
            yield from ((inner, turn) for turn in range(step.times) for inner in step.body)
        else:
            yield step, 0


def _first_value(storage: Storage, given: Mapping[Tensor, NDArray[Any]]) -> NDArray[Any]:
    owner = storage.owner
    if isinstance(owner, Tensor) and owner in given:
        return given[owner]
    if isinstance(owner, Variable):
        return device_array(owner.numpy())
    return owner if isinstance(owner, np.ndarray) else np.zeros(storage.size, np.float32)


def _run(device: Device, step: Step, turn: int, memory: _Memory) -> _Memory:
    buffers = {storage: device.copy_of(array) for storage, array in memory.items()}

    def array_of(view: View) -> DeviceArray:
        storage = view.storage
        start = array_of(storage.alias).offset if storage.alias else 0
        offset = start + (view.offset + turn * view.advance) * ELEMENT_BYTES
        return DeviceArray(buffers[storage.root], offset, view.shape)

    with device.lock:
        if isinstance(step, HostStep):
            step.function(*map(array_of, step.views()))
        else:
            device.compile([Call(step.kernel, step.fields)], lambda v: array_of(v).address).run()
        return {s: buffers[s].read(array.shape, array.dtype) for s, array in memory.items()}


def _largest(array: NDArray[Any]) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0)) if array.dtype.kind == "f" else 0


def _error(actual: NDArray[Any], expected: NDArray[Any], floor: float) -> float:
    if actual.tobytes() == expected.tobytes():
        return 0.0
    # Temporaries have no dtype. Read as floats, integers are denormal or NaN.
    is_integer = expected.dtype.kind != "f" or _largest(actual) + _largest(expected) < 1e-37
    is_finite = np.isfinite(expected)
    if is_integer or not np.array_equal(actual[~is_finite], expected[~is_finite], equal_nan=True):
        return 0.0 if np.array_equal(actual, expected, equal_nan=True) else np.inf
    differences = np.abs(actual[is_finite].astype(float) - expected[is_finite])
    error = differences.max(initial=0) / max(_largest(expected), floor, 1e-30)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))
