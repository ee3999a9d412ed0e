"""Converts, copies and checks arrays where they lie on a device. Each returns once it is done."""

import functools
import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.composed.decoding import Decoded, Restride, decode
from crosstrain._graph.dtypes import device_dtype
from crosstrain._graph.ops.batches import Samples, load_batch
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._graph.trace import BatchStore, Effects
from crosstrain._graph.view import ELEMENT_BYTES
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Device
from crosstrain._runtime.strided import StridedArray, span_of

_ELEMENTS_AT_A_TIME = 1 << 20  # which bounds the scratch memory


def graph_dtype(array: StridedArray | NDArray[Any]) -> str:
    return {"b": "bool", "f": "float32"}.get(array.dtype.kind, "int32")


def converted(array: StridedArray, dtype: str, where: str) -> StridedArray:
    """Dense, and as kernels hold `dtype`. It is not copied if it is so already."""
    is_ready = array.is_dense and array.element == dtype != "bool"
    return array if is_ready else copied(array, dtype, where)


def copied(array: StridedArray, dtype: str, where: str) -> StridedArray:
    buffer = array.device.allocate(array.size * ELEMENT_BYTES)
    write(array, dtype, buffer.address, where)
    return StridedArray.dense(
        array.device, buffer.address, array.shape, device_dtype(dtype), buffer
    )


def write(array: StridedArray, dtype: str, address: int, where: str) -> None:
    if _run(array, dtype, address):
        limit = "2^24 as float64" if array.element == "float64" else "2^31"
        raise ValueError(
            f"{where}: expected values that fit int32, got {array.element} values that are NaN or "
            f"beyond {limit}. Convert the array yourself."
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
            job.plan.program({job.source: start, job.target: target, job.order: 0}).run()
            job.plan.wait()
            is_unfit |= any(job.plan.results())
            target += part.size * ELEMENT_BYTES
    return is_unfit


def _parts(array: StridedArray) -> list[StridedArray]:
    if array.size == 1 or array.is_dense:  # so that one plan serves most of any dense array
        array = StridedArray.dense(
            array.device, array.address, (array.size,), array.element, array.owner
        )
    row = math.prod(array.shape[1:])
    if array.itemsize < ELEMENT_BYTES:  # all the bytes that a part reaches over are widened
        row = max(row, abs(array.strides[0])) * array.itemsize
        if span_of(array.shape[1:], array.strides[1:])[1] > row:
            return [array]
    rows = max(_ELEMENTS_AT_A_TIME // row, 1)
    return [array[start : start + rows] for start in range(0, len(array), rows)]


class _Job(NamedTuple):
    plan: Plan
    source: Samples
    target: Samples
    order: Samples


@functools.lru_cache(4)
def _workspace(device: Device) -> Workspace:
    return Workspace(device)


@functools.lru_cache(32)
def _job(device: Device, element: str, shape: Shape, strides: Shape, goal: str | int) -> _Job:
    itemsize = StridedArray(device, 0, shape, strides, element, None).itemsize
    count = itemsize if itemsize < ELEMENT_BYTES else itemsize // ELEMENT_BYTES
    before, span = span_of(shape, strides)
    zero, order = ops.full((), 0, "int32"), Samples((), "int32", "int32")
    if itemsize < ELEMENT_BYTES:
        source = Samples((span * count,), "float32", "uint8")
        (row,) = load_batch(1, zero, order, [source])
    else:
        row = source = Samples((span * count,), "int32", "int32")
    steps = tuple(stride * count for stride in strides)
    parts = [Restride(shape, steps, before * count + part)(row) for part in range(count)]
    values = decode(element, [ops.cast(part, "int32") for part in parts])

    target, effects, fits = Samples(shape, "float32", "float32"), Effects(), None
    if isinstance(goal, int):
        fits = _is_index(values, goal, "float" in element)
    else:
        result = dict(float32=values.floats, int32=values.integers, bool=values.is_nonzero)[goal]
        effects.stores.append(BatchStore(target, ops.expand_dims(result, 0), zero))
        fits = values.fits if goal == "int32" and values.fits.shape else None
    verdicts = [] if fits is None else [ops.max(1.0 - ops.as_float(fits))]
    return _Job(Plan(verdicts, effects, _workspace(device)), source, target, order)


def _is_index(values: Decoded, extent: int, is_float: bool) -> Tensor:
    is_inside = ops.logical_and(values.integers >= 0, values.integers < extent)
    is_whole = ops.equal(values.floats, ops.floor(values.floats)) if is_float else True
    return ops.logical_and(ops.logical_and(values.fits, is_inside), is_whole)
