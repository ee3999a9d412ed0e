"""Moves values between tensors and other libraries' arrays without leaving the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import DTYPES
from crosstrain._graph.foreign import detached
from crosstrain._graph.tensor import Constant, Placeholder, Tensor
from crosstrain._graph.variable import Variable
from crosstrain._plan import conversions
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Buffer, Device
from crosstrain._runtime.strided import StridedArray, borrow, dlpack_device


class Resident(Variable):
    """A result that is left on the device."""

    _stays_on_device = True

    def __init__(self, array: StridedArray) -> None:
        Tensor.__init__(self, array.shape, array.element)
        self.name, self.trainable = "result", False
        self._home = array.owner
        self._buffers = {array.device: array.owner}

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape} dtype={self.dtype}>\n{self._read()}"


def on_device(value: Any, where: str, device: Device | None = None) -> StridedArray:
    """For a value of which `is_on_gpu` holds. The device is by default the one that models use."""
    if isinstance(value, StridedArray):
        if device not in (None, value.device):
            raise ValueError(f"{where}: expected an array on {device}, got one on {value.device}.")
        return value
    if isinstance(value, Variable):
        return _memory_of(value, device or _home_of(value))
    return borrow(detached(value), device or Workspace().device, where)


def assign(variable: Variable, value: Any) -> None:
    where = f"Variable '{variable.name}'"
    array = on_device(value, where, None if isinstance(value, StridedArray) else _home_of(variable))
    variable._check_shape(array.shape)
    # Through a copy, because the value may be unfit, or be a view of the variable itself.
    array = conversions.copied(array, variable.dtype, where)
    conversions.write(array, array.element, variable._buffer_on(array.device).address, where)


def device_of(variable: Variable) -> tuple[int, int]:
    return dlpack_device(_home_of(variable))


def lend(variable: Variable, **options: Any) -> Any:
    """A DLPack capsule of the variable's own memory, in which later training shows."""
    array = _memory_of(variable, _home_of(variable))
    if options.get("copy"):
        array, options["copy"] = conversions.copied(array, array.element, variable.name), None
    return array.__dlpack__(**options)


def execute(plan: Plan, feeds: Mapping[Placeholder, Any]) -> None:
    """Run a plan on feeds that may lie on its device. Hold the lock until the results are read."""
    program = plan.program()
    for placeholder, view in plan.schedule.placeholders.items():
        place, feed = plan.array_at(view), feeds[placeholder]
        if isinstance(feed, StridedArray):
            conversions.write(feed, view.dtype, place.address, "The input")
        else:
            place.buffer.write(np.asarray(feed, DTYPES[view.dtype].numpy), place.offset)
    program.run()
    plan.wait()


def run(plan: Plan, feeds: Mapping[Placeholder, Any]) -> list[Tensor]:
    """Like calling the plan, but arrays of numbers stay on its device."""
    device = plan.workspace.device
    with device.lock:
        execute(plan, feeds)
        results: list[Tensor] = []
        for view in plan.schedule.results:
            address = plan.array_at(view).address if view.size else 0
            array = StridedArray.dense(device, address, view.shape, view.dtype, None)
            if view.size and view.shape and view.dtype != "bool":
                results.append(Resident(conversions.copied(array, view.dtype, "The output")))
            else:
                results.append(Constant(array.__array__(copy=True)))
        return results


def _home_of(variable: Variable) -> Device:
    return variable._home.device if isinstance(variable._home, Buffer) else Workspace().device


def _memory_of(variable: Variable, device: Device) -> StridedArray:
    buffer = variable._buffer_on(device)
    return StridedArray.dense(device, buffer.address, variable.shape, variable.dtype, buffer)
