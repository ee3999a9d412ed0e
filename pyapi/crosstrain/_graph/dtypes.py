"""The element types. Other widths of integers become int32, and float64 becomes float32."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.foreign import host_array


@dataclass(frozen=True)
class DType:
    name: str
    size: int
    kind: str  # bool, integer or float. Kernels compute integers in int32, and the rest in float32.
    rank: int  # in promotion

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name != "bfloat16":
            return np.dtype(self.name)
        import ml_dtypes  # which takes 8 MB, so only those who use it pay

        return np.dtype(ml_dtypes.bfloat16)


STRING = "string"  # of text, which stays on the host: see host.py


class _Table(dict[str, DType]):
    def __missing__(self, name: str) -> DType:
        raise TypeError(
            f"expected numbers, got a tensor of the dtype {name}. Turn text into numbers first, "
            "with TextVectorization or StringLookup."
        )


DTYPES = _Table(
    (each.name, each)
    for each in [
        DType("bool", 1, "bool", 0),
        DType("uint8", 1, "integer", 1),
        DType("int32", 4, "integer", 2),
        DType("bfloat16", 2, "float", 3),
        DType("float16", 2, "float", 3),
        DType("float32", 4, "float", 4),
        DType("float64", 8, "float", 5),  # only for the totals of metrics
    ]
)
HALVES = "bfloat16", "float16"
_NAMES = {np.dtype(name): name for name in DTYPES if name not in ("bfloat16", "float64")}
_BY_KIND = {"i": "int32", "u": "int32", "f": "float32"}


def is_float(dtype: str) -> bool:
    return dtype != STRING and DTYPES[dtype].kind == "float"


def is_integer(dtype: str) -> bool:
    return dtype != STRING and DTYPES[dtype].kind == "integer"


def size_of(dtype: str) -> int:
    return DTYPES[dtype].size


def name_of(dtype: np.dtype[Any]) -> str | None:
    """The dtype that stands for one of NumPy's, or None unless that holds real numbers."""
    known = _NAMES.get(dtype) or _BY_KIND.get(dtype.kind)
    return known or ("bfloat16" if dtype.name == "bfloat16" else None)


def standard_dtype(dtype: Any) -> str:
    """The dtype that stands for a name, a Python type or a NumPy type."""
    if dtype is str or (isinstance(dtype, str) and dtype in (STRING, "str")):
        return STRING
    try:
        is_ours = isinstance(dtype, str) and dtype in DTYPES
        found = name_of(DTYPES[dtype].numpy if is_ours else np.dtype(dtype))
    except TypeError:
        found = None
    if found is None or "float8" in str(dtype):  # float32 would not round as asked
        names = ", ".join(name for name in DTYPES if name != "float64")
        raise ValueError(f"Expected one of the dtypes {names}, got {dtype!r}.")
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
