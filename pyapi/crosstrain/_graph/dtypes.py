"""The three element types. Wider and narrower ones are converted to them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.foreign import host_array

DTYPES = ("bool", "int32", "float32")  # in the order of promotion
_BY_KIND = {"b": "bool", "i": "int32", "u": "int32", "f": "float32"}


def standard_dtype(dtype: Any) -> str:
    """The dtype that stands for a name, a Python type or a NumPy type."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        found = np.dtype(dtype)
    except TypeError:
        found = None
    if found is None or found.kind not in _BY_KIND or found == np.float16:
        raise ValueError(f"Expected the dtype float32, int32 or bool, got {dtype!r}.")
    return _BY_KIND[found.kind]


def promote(*dtypes: str) -> str:
    return max(dtypes, key=DTYPES.index)


def standard_array(value: Any, where: str, dtype: str | None = None) -> NDArray[Any]:
    """The value as an array of one of DTYPES. Integers that do not fit are an error."""
    array = host_array(value, where)
    if array.dtype.kind not in _BY_KIND:
        raise TypeError(f"{where}: expected real numbers, got {_describe(value, array)}.")
    dtype = dtype or _BY_KIND[array.dtype.kind]
    if dtype == "int32" and not _fits_int32(array):
        raise ValueError(
            f"{where}: expected values that fit int32, got {array.min()} to {array.max()}. "
            "To use them as floats, ask for float32."
        )
    return array.astype(dtype, copy=False)


def is_wide(array: Any) -> bool:
    """Whether it is a NumPy array of integers, some of which int32 cannot hold."""
    return isinstance(array, np.ndarray) and array.dtype.kind in "iu" and not _fits_int32(array)


def _fits_int32(array: NDArray[Any]) -> bool:
    if not array.size or np.can_cast(array.dtype, np.int32):
        return True
    return float(array.min()) >= -(2**31) and float(array.max()) < 2**31


def device_array(array: NDArray[Any]) -> NDArray[Any]:
    """The array as kernels see it: they hold truth as 1.0 or 0.0."""
    return array.astype(np.float32) if array.dtype == bool else array


def device_dtype(dtype: str) -> str:
    return "float32" if dtype == "bool" else dtype


def _describe(value: Any, array: NDArray[Any]) -> str:
    if array.ndim or isinstance(value, np.ndarray):
        return f"elements of dtype {array.dtype}"
    return "None" if value is None else f"a {type(value).__name__}"
