"""Runs a user's Python function between two stretches of a plan."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from crosstrain._custom.definitions import Function, Use, define
from crosstrain._extras import required
from crosstrain._graph.trace import untraced
from crosstrain._plan.segments import DeviceArray
from crosstrain._runtime.choice import GPU_BACKENDS
from crosstrain._runtime.device import Device
from crosstrain._runtime.strided import StridedArray


def python_op(
    forward: Function,
    backward: Function | None = None,
    *,
    shape: Function | None = None,
    dtype: Any = "float32",
    name: str | None = None,
) -> Function:
    """A function of tensors, computed on NumPy arrays, or on a GPU, on CuPy arrays.

    `forward(*inputs)` returns the result. `backward(gradient, result, *inputs)` returns each
    input's gradient, or None for zero. The arrays are views that last for the call only.
    `shape(*input_shapes)` gives the result's shape, by default the first input's, or a list of
    shapes for several results. Keyword arguments of a call go to all three.
    """
    return define(_runner, forward, backward, shape, dtype, name)


def _runner(use: Use) -> Callable[..., None]:
    return functools.partial(_run, use)


def _run(use: Use, *places: DeviceArray) -> None:
    arrays, device = use.arrays(places), places[0].buffer.device
    count = len(use.reads)
    if device.backend in GPU_BACKENDS:
        _run_with_cupy(use, device, arrays)
        return
    views = [np.asarray(array) for array in arrays]
    for view in views[:count]:
        view.flags.writeable = False
    for index, value in _results(use, views[:count], np):
        place, view = places[count + index], views[count + index]
        np.copyto(view, value, casting="same_kind")
        place.write_back(view)


def _run_with_cupy(use: Use, device: Device, arrays: list[StridedArray]) -> None:
    cupy, count = _cupy(use.where, device), len(use.reads)
    with cupy.cuda.Device(int(device.facts["index"])):
        views = [cupy.from_dlpack(array) for array in arrays]  # which waits for the plan
        try:
            for index, value in _results(use, views[:count], cupy):
                cupy.copyto(views[count + index], value, casting="same_kind")
        finally:
            cupy.cuda.get_current_stream().synchronize()


def _results(use: Use, inputs: list[Any], library: Any) -> Iterator[tuple[int, Any]]:
    """Calls the function, and gives each value to write, checked."""
    with untraced():
        returned = use.function(*inputs, **use.settings)
    wanted = use.differentiable or (True,) * len(use.writes)
    values = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(values) != len(wanted):
        what = "input" if use.differentiable else "result"
        raise ValueError(
            f"{use.where}: expected one array for each {what}, so {len(wanted)}, got {len(values)}."
        )
    values = [value for value, is_wanted in zip(values, wanted, strict=True) if is_wanted]
    for index, (value, (shape, dtype)) in enumerate(zip(values, use.writes, strict=True)):
        if value is None and not use.differentiable:
            raise TypeError(f"{use.where}: expected an array, got None. Return the result.")
        array = library.zeros(shape, dtype) if value is None else library.asarray(value)
        if array.shape != shape:
            fix = "Sum over the axes that were broadcast." if use.differentiable else "Give shape=."
            raise ValueError(f"{use.where}: expected shape {shape}, got {array.shape}. {fix}")
        if not np.can_cast(array.dtype, dtype, "same_kind"):
            raise TypeError(f"{use.where}: expected {dtype}, got {array.dtype}. Convert it.")
        yield index, array


def _cupy(where: str, device: Device) -> Any:
    is_hip = device.backend == "hip"
    package = "cupy-rocm-7-0" if is_hip else "cupy-cuda12x"
    if not is_hip and int(device.facts["driver_version"]) >= 13000:
        package = "cupy-cuda13x" if int(device.facts["architecture"][3:]) >= 75 else package
    cupy = required("cupy", package, f"{where} on a GPU")
    if bool(cupy.cuda.runtime.is_hip) != is_hip:
        raise ImportError(
            f"{where}: this CuPy is not built for {device}. Uninstall it, then run: "
            f"pip install {package}"
        )
    return cupy
