"""Runs a plan's calls one at a time on two devices, to find the first that they disagree on."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import DTYPES, is_float, size_of
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._graph.view import Storage, View
from crosstrain._plan.calls import Call, HostCall, KernelCall, LoopCall
from crosstrain._plan.describe import work_of
from crosstrain._plan.schedule import Schedule
from crosstrain._plan.segments import DeviceArray
from crosstrain._runtime import arguments
from crosstrain._runtime.device import Device

_Memory = dict[Storage, NDArray[np.uint8]]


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
    memory = {storage: _first_value(storage, given) for storage in schedule.storages}
    for index, (call, iteration) in enumerate(_calls(schedule.calls, memory)):
        views = list(call.views())
        before = {view.storage.root: memory[view.storage.root] for view in views}
        expected, actual = (_run(each, call, iteration, before) for each in (reference, device))
        pairs = [
            (view.dtype, _values(view, iteration, actual), _values(view, iteration, expected))
            for view in views
        ]
        # A sum that cancels is all rounding, so it is measured against the call's other arrays.
        floor = 1e-3 * max((_largest(x) for dtype, _, x in pairs if is_float(dtype)), default=0)
        error = max(_error(*each, floor) for each in pairs)
        if error > tolerance:
            return Divergence(index, call.scope, call.kernel, work_of(call), error)
        memory |= expected
    return None


def _calls(
    calls: Sequence[Call], memory: _Memory, iteration: int = 0
) -> Iterator[tuple[Call, int]]:
    for call in calls:
        if not isinstance(call, LoopCall):
            yield call, iteration
            continue
        for each in itertools.islice(itertools.count(), call.times):
            if call.goes_on and not _values(call.goes_on, 0, memory):
                break
            yield from _calls(call.body, memory, each if call.is_unrolled else 0)


def _first_value(storage: Storage, given: Mapping[Tensor, NDArray[Any]]) -> NDArray[np.uint8]:
    value = storage.owner
    if isinstance(value, Tensor) and value in given:
        value = given[value]
    elif isinstance(value, Variable):
        value = value.numpy()
    elif not isinstance(value, np.ndarray):
        value = np.zeros(storage.nbytes, np.uint8)
    return np.ascontiguousarray(value).reshape(-1).view(np.uint8)


def _offset(view: View, iteration: int) -> int:
    return view.start[0] + iteration * view.start[1]


def _run(device: Device, call: Call, iteration: int, memory: _Memory) -> _Memory:
    buffers = {storage: device.copy_of(array) for storage, array in memory.items()}

    def array_of(view: View) -> DeviceArray:
        buffer = buffers[view.storage.root]
        return DeviceArray(buffer, _offset(view, iteration), view.shape, view.dtype)

    with device.lock:
        if isinstance(call, HostCall):
            call.function(*map(array_of, call.views()))
        else:
            assert isinstance(call, KernelCall)
            native = arguments.Call(call.kernel, call.args)
            device.compile([native], lambda view: array_of(view).address).run()
        return {s: buffers[s].read(array.shape, np.uint8) for s, array in memory.items()}


def _values(view: View, iteration: int, memory: _Memory) -> NDArray[np.float64]:
    strides = [stride * size_of(view.dtype) for stride in view.strides]
    whole, dtype = memory[view.storage.root], DTYPES[view.dtype].numpy
    with np.errstate(invalid="ignore"):
        return np.ndarray(view.shape, dtype, whole, _offset(view, iteration), strides).astype(float)


def _largest(array: NDArray[Any]) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _error(dtype: str, actual: NDArray[Any], expected: NDArray[Any], floor: float) -> float:
    is_rounded = np.isfinite(expected) & is_float(dtype)
    if not np.array_equal(actual[~is_rounded], expected[~is_rounded], equal_nan=True):
        return np.inf
    differences = np.abs(actual[is_rounded] - expected[is_rounded])
    if size_of(dtype) == 2:  # the two may round to neighbouring values
        differences -= np.abs(np.spacing(expected[is_rounded].astype(dtype)).astype(float))
    error = differences.max(initial=0) / max(_largest(expected), floor, 1e-30)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))
