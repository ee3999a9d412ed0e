"""The element types. Other widths of integers become int32, and float64 becomes float32."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.foreign import host_array


class DType(NamedTuple):
    numpy: np.dtype[Any]
    kind: str  # bool, integer or float. Kernels compute integers in int32, and the rest in float32.
    rank: int  # in promotion


STRING = "string"  # of text, which stays on the host: see host.py


class _Table(dict[str, DType]):
    def __missing__(self, name: str) -> DType:
        raise TypeError(
            f"expected numbers, got a tensor of the dtype {name}. Turn text into numbers first, "
            "with TextVectorization or StringLookup."
        )


DTYPES = _Table(
    bool=DType(np.dtype(np.bool_), "bool", 0),
    uint8=DType(np.dtype(np.uint8), "integer", 1),
    int32=DType(np.dtype(np.int32), "integer", 2),
    bfloat16=DType(np.dtype(ml_dtypes.bfloat16), "float", 3),
    float16=DType(np.dtype(np.float16), "float", 3),
    float32=DType(np.dtype(np.float32), "float", 4),
    float64=DType(np.dtype(np.float64), "float", 5),  # only for the totals of metrics
)
_NAMES = {each.numpy: name for name, each in DTYPES.items() if name != "float64"}
_BY_KIND = {"i": "int32", "u": "int32", "f": "float32"}


def is_float(dtype: str) -> bool:
    return dtype != STRING and DTYPES[dtype].kind == "float"


def is_integer(dtype: str) -> bool:
    return dtype != STRING and DTYPES[dtype].kind == "integer"


def size_of(dtype: str) -> int:
    return DTYPES[dtype].numpy.itemsize


def name_of(dtype: np.dtype[Any]) -> str | None:
    """The dtype that stands for one of NumPy's, or None unless that holds real numbers."""
    return _NAMES.get(dtype) or _BY_KIND.get(dtype.kind)


def standard_dtype(dtype: Any) -> str:
    """The dtype that stands for a name, a Python type or a NumPy type."""
    if dtype is str or (isinstance(dtype, str) and dtype in (STRING, "str")):
        return STRING
    try:
        found = name_of(np.dtype(dtype))
    except TypeError:
        found = None
    if found is None:
        raise ValueError(f"Expected one of the dtypes {', '.join(_NAMES.values())}, got {dtype!r}.")
    return found


def promote(*dtypes: str) -> str:
    """The dtype that can stand for them all. Only float32 holds both kinds of 16-bit float."""
    if "bfloat16" in dtypes and "float16" in dtypes:
        return "float32"
    return max(dtypes, key=lambda name: DTYPES[name].rank)


def standard_array(value: Any, where: str, dtype: str | None = None) -> NDArray[Any]:
    """The value as an array of one of DTYPES. Integers that do not fit are an error."""
    array = host_array(value, where)
    if (own := name_of(array.dtype)) is None:
        raise TypeError(f"{where}: expected real numbers, got {_describe(value, array)}.")
    dtype = dtype or own
    if is_integer(dtype) and not _fits(array, dtype):
        raise ValueError(
            f"{where}: expected values that fit {dtype}, got {array.min()} to {array.max()}. "
            "To use them as floats, ask for float32."
        )
    return array.astype(DTYPES[dtype].numpy, copy=False)


def is_wide(array: Any) -> bool:
    """Whether it is a NumPy array of integers, some of which int32 cannot hold."""
    return isinstance(array, np.ndarray) and array.dtype.kind in "iu" and not _fits(array, "int32")


def _fits(array: NDArray[Any], dtype: str) -> bool:
    if not array.size or np.can_cast(array.dtype, dtype):
        return True
    limits = np.iinfo(dtype)
    return float(array.min()) >= limits.min and float(array.max()) < limits.max + 1


def _describe(value: Any, array: NDArray[Any]) -> str:
    if array.ndim or isinstance(value, np.ndarray):
        return f"elements of dtype {array.dtype}"
    return "None" if value is None else f"a {type(value).__name__}"
