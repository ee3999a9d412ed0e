"""Converts, copies and checks arrays where they lie on a device. Each returns once it is done."""

import functools
import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.composed.decoding import Decoded, Restride, decode
from crosstrain._graph.dtypes import DTYPES, is_float, is_integer, size_of, standard_dtype
from crosstrain._graph.ops.batches import Samples
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._graph.trace import BatchStore, Effects
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Device
from crosstrain._runtime.strided import StridedArray, span_of

_ELEMENTS_AT_A_TIME = 1 << 20  # which bounds the scratch memory


def graph_dtype(array: StridedArray | NDArray[Any]) -> str:
    return standard_dtype(array.dtype)


def converted(array: StridedArray, dtype: str, where: str) -> StridedArray:
    """Dense, and of `dtype`. It is not copied if it is so already."""
    is_ready = array.is_dense and array.element == dtype
    return array if is_ready else copied(array, dtype, where)


def copied(array: StridedArray, dtype: str, where: str) -> StridedArray:
    buffer = array.device.allocate(array.size * size_of(dtype))
    write(array, dtype, buffer.address, where)
    return StridedArray.dense(array.device, buffer.address, array.shape, dtype, buffer)


def write(array: StridedArray, dtype: str, address: int, where: str) -> None:
    if _run(array, dtype, address):
        limit = "2^24 as float64" if array.element == "float64" else "2^31"
        limit = "0 to 255" if dtype == "uint8" else limit
        raise ValueError(
            f"{where}: expected values that fit {dtype}, got {array.element} values that are NaN "
            f"or beyond {limit}. Convert the array yourself."
        )


def holds_only_indices(array: StridedArray, extent: int) -> bool:
    """Whether each value is a whole number from 0 to extent - 1."""
    return not _run(array, extent, 0)


def _run(array: StridedArray, goal: str | int, target: int) -> bool:
    """`goal` is a dtype to write, or an extent to check. Returns whether any value is unfit."""
    if not array.size:
        return False
    is_unfit = False
    with array.device.lock:
        for part in _parts(array):
            job = _job(part.device, part.element, part.shape, part.strides, goal)
            start = part.address - span_of(part.shape, part.strides)[0] * part.itemsize
            job.plan.program({job.source: start, job.target: target}).run()
            job.plan.wait()
            is_unfit |= any(job.plan.results())
            target += part.size * (size_of(goal) if isinstance(goal, str) else 0)
    return is_unfit


def _parts(array: StridedArray) -> list[StridedArray]:
    if array.size == 1 or array.is_dense:  # so that one plan serves most of any dense array
        array = StridedArray.dense(
            array.device, array.address, (array.size,), array.element, array.owner
        )
    rows = max(_ELEMENTS_AT_A_TIME // math.prod(array.shape[1:]), 1)
    return [array[start : start + rows] for start in range(0, len(array), rows)]


class _Job(NamedTuple):
    plan: Plan
    source: Samples
    target: Samples


@functools.lru_cache(4)
def _workspace(device: Device) -> Workspace:
    return Workspace(device)


@functools.lru_cache(32)
def _job(device: Device, element: str, shape: Shape, strides: Shape, goal: str | int) -> _Job:
    itemsize = StridedArray(device, 0, shape, strides, element, None).itemsize
    is_dtype = element in DTYPES and element != "float64"
    part = element if is_dtype else "uint8" if itemsize < 4 else "int32"
    count, (before, span) = itemsize // size_of(part), span_of(shape, strides)
    source = Samples((span * count,), part)
    steps = tuple(stride * count for stride in strides)
    parts = [Restride(shape, steps, before * count + each)(source) for each in range(count)]
    values = decode(element, parts)

    target, effects = Samples(shape, goal if isinstance(goal, str) else "float32"), Effects()
    fits: Tensor | None = None
    if isinstance(goal, int):
        fits = _is_index(values, goal, "float" in element)
    else:
        result = values.floats if is_float(goal) else values.is_nonzero
        if is_integer(goal):
            result, fits = values.integers, values.fits
            if goal == "uint8" != element:
                fits = fits & (result >= 0) & (result < 256)
        result = ops.expand_dims(parts[0] if goal == element else ops.cast(result, goal), 0)
        effects.stores.append(BatchStore(target, result, ops.full((), 0, "int32")))
    verdicts = [] if fits is None or not fits.shape else [ops.max(~fits)]
    return _Job(Plan(verdicts, effects, _workspace(device)), source, target)


def _is_index(values: Decoded, extent: int, may_be_fraction: bool) -> Tensor:
    is_inside = ops.logical_and(values.integers >= 0, values.integers < extent)
    is_whole = ops.equal(values.floats, ops.floor(values.floats)) if may_be_fraction else True
    return ops.logical_and(ops.logical_and(values.fits, is_inside), is_whole)
