"""What a case is made of: one kernel call, with host arrays where the call has pointers."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes as ml_dtypes  # which teaches NumPy the name bfloat16
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from crosstrain._runtime.arguments import KERNELS, reals

Fields = dict[str, Any]
Random = np.random.Generator

# A NaN that no arithmetic makes, so an element that still holds it was never written.
POISON = 0x7FD5A5A5
# By element size. The second is a NaN in both 16-bit types.
_POISONS = {4: np.uint32(POISON), 2: np.uint16(0x7FD5), 1: np.uint8(0xA5)}


@dataclass(eq=False)
class Array:
    """Memory as it is before the call. The call's pointer is at flat element `start`."""

    values: NDArray[Any]
    writable: bool = False
    start: int = 0

    @property
    def dtype(self) -> str:
        return self.values.dtype.name.replace("uint32", "int32")


@dataclass(frozen=True)
class Case:
    """`build(random, **settings)` gives the call's fields.

    A float may be off by `tolerance` times the largest expected value of its array, or times
    `least_magnitude` where that is more. A 16-bit float may also round the other way.
    Integers must be exact. `build` gives Reals as float32, and they are then rounded to `dtype`.
    """

    kernel: str
    name: str
    build: Callable[..., Fields]
    settings: Mapping[str, Any]
    tolerance: float = 1e-5
    least_magnitude: float = 0.0
    dtype: str = "float32"
    result_dtype: str | None = None  # if it differs
    is_widened: bool = False  # whether the rounded values are handed over in float32

    def __str__(self) -> str:
        suffix = "".join(f"_{x}" for x in (self.dtype, self.result_dtype) if x)
        return f"{self.kernel}-{self.name}{'' if self.dtype == 'float32' else suffix}"

    def fields(self) -> Fields:
        fields = self.build(np.random.default_rng(zlib.crc32(str(self).encode())), **self.settings)
        if self.dtype != "float32":
            for key, array in reals(self.kernel, KERNELS[self.kernel].arguments.of(fields)):
                dtype = self.dtype if key == "dtype" else self.result_dtype or self.dtype
                if dtype == "float16":  # gfx90a's matrix cores take subnormal numbers for zero
                    array.values[np.abs(array.values) < 2.0**-14] = 0
                array.values = converted(array.values, dtype)
                array.values = converted(array.values, "float32" if self.is_widened else dtype)
        return fields


def in_16_bits(cases: Iterable[Case], names: str, result_dtype: str | None = None) -> list[Case]:
    """The cases of these names, in each 16-bit dtype."""
    return [
        replace(case, dtype=dtype, result_dtype=result_dtype)
        for case in cases
        if case.name in names.split()
        for dtype in ("bfloat16", "float16")
    ]


def converted(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Floats in another width, with poison where they had it."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = values.astype(dtype)
    old, new = poison_of(values.dtype), poison_of(dtype)
    result.view(new.dtype)[values.view(old.dtype) == old] = new
    return result


def table(
    kernel: str, build: Callable[..., Fields], rows: Mapping[str, Fields], tolerance: float = 1e-5
) -> list[Case]:
    return [Case(kernel, name, build, settings, tolerance) for name, settings in rows.items()]


def map_arrays(value: Any, convert: Callable[[Array], Any]) -> Any:
    """Copy nested fields, with each Array converted."""
    if isinstance(value, dict):
        return {name: map_arrays(item, convert) for name, item in value.items()}
    if isinstance(value, list):
        return [map_arrays(item, convert) for item in value]
    return convert(value) if isinstance(value, Array) else value


def name_arrays(value: Any, path: str = "") -> dict[Array, str]:
    """Each distinct Array in nested fields, with the path of the first field that holds it."""
    if isinstance(value, Array):
        return {value: path.lstrip(".")}
    names: dict[Array, str] = {}
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            for array, name in name_arrays(item, f"{path}.{key}").items():
                names.setdefault(array, name)
    return names


def given(values: ArrayLike, dtype: DTypeLike = np.float32, writable: bool = False) -> Array:
    return Array(np.array(values, dtype, order="C", ndmin=1), writable)


def normal(random: Random, *shape: int, scale: float = 1.0, writable: bool = False) -> Array:
    return given(random.standard_normal(shape) * scale, writable=writable)


def any_bits(random: Random, *shape: int) -> Array:
    """Integers that would not survive arithmetic on floats: NaNs, denormals and minus zero."""
    bits = random.integers(0, 2**32, shape, dtype=np.uint32)
    fragile = np.array([0x7F800001, 1, 0x80000000, 0xFFFFFFFF, 7], np.uint32)
    bits.flat[::3] = random.choice(fragile, len(bits.flat[::3]))
    return Array(bits.view(np.int32))


def output(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    return Array(np.full(shape, poison_of(dtype)).view(dtype), writable=True)


def poison_of(dtype: DTypeLike) -> Any:
    return _POISONS[min(np.dtype(dtype).itemsize, 4)]


def any_values(random: Random, dtype: str, *shape: int) -> Array:
    """Across the type's range, with ties."""
    if dtype in ("int32", "uint8", "bool"):
        low, high = {"int32": (-(2**31), 2**31), "uint8": (0, 256), "bool": (0, 2)}[dtype]
        values = random.integers(low, high, shape).astype(dtype)
    else:
        values = (random.standard_normal(shape) * 4.0 ** random.integers(-3, 4, shape)).astype(
            dtype
        )
    values.flat[3::7] = values.flat[0]
    return Array(values)


def fault_flag() -> Array:
    return given(0, np.int32, writable=True)


def plant_nan(random: Random, array: Array) -> None:
    array.values.flat[random.integers(array.values.size)] = np.nan
