"""Reads pickles of arrays and plain data. Nothing that a file names is ever imported or called."""

import io
import math
import pickle
import struct
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

_NUMBER_TYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")


class _Recipe:
    """Keeps what NumPy would be given: the arguments of a call, and then the state."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _from_buffer(content: Any, dtype: _Recipe, shape: Any, order: Any) -> NDArray[Any]:
    code, byte_order = _text(dtype.arguments[0]), _text(dtype.state[1])
    if code not in _NUMBER_TYPES or byte_order not in ("<", ">", "|", "="):
        raise pickle.UnpicklingError(f"it holds an array of {code!r}, not of numbers")
    values = np.frombuffer(content, byte_order + code)
    if values.size != math.prod(shape):
        raise pickle.UnpicklingError(f"an array of shape {shape} has {values.size} values")
    return values.reshape(shape, order="F" if order == "F" else "C")


def _text(value: Any) -> Any:
    return value.decode("latin-1") if isinstance(value, bytes) else value


_STAND_INS: dict[str, Callable[..., Any]] = {
    "_reconstruct": _Recipe,
    "ndarray": _Recipe,
    "dtype": _Recipe,
    "_frombuffer": _from_buffer,
    "scalar": lambda dtype, content: _from_buffer(content, dtype, (), "C").item(),
}


# The Python version: the C one allocates whatever a damaged file's memo index asks for.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _STAND_INS:
            return _STAND_INS[name]
        if (module, name) == ("_codecs", "encode"):  # how Python 3 spells bytes for Python 2
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")

    def _load_byte_array(self: Any) -> None:
        (size,) = struct.unpack("<Q", self.read(8))
        self.append(self.read(size))

    def _build(self: Any) -> None:
        state = self.stack.pop()
        if not isinstance(self.stack[-1], _Recipe):
            raise pickle.UnpicklingError("it holds an object that is not an array")
        self.stack[-1].state = state

    dispatch: ClassVar[dict[int, Any]] = {
        **pickle._Unpickler.dispatch,
        pickle.BYTEARRAY8[0]: _load_byte_array,
        pickle.BUILD[0]: _build,
    }


def parse_dictionary(content: bytes) -> dict[str, Any]:
    """Its keys are text, whether Python 2 or 3 wrote it. An UnpicklingError says why it is none."""
    try:
        loaded = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        if not isinstance(loaded, dict):
            raise pickle.UnpicklingError(f"it holds a {type(loaded).__name__}")
        return {_text(key): _finished(value) for key, value in loaded.items()}
    except pickle.UnpicklingError:
        raise
    except Exception:  # a damaged pickle can raise nearly anything
        raise pickle.UnpicklingError("it is damaged or cut short") from None


def _finished(value: Any) -> Any:
    if not isinstance(value, _Recipe):
        return value
    *_, shape, dtype, is_column_major, content = value.state
    return _from_buffer(content, dtype, shape, "F" if is_column_major else "C")


class _QuickUnpickler(pickle.Unpickler):
    find_class = _Unpickler.find_class


def parse_objects(content: bytes, is_intact: bool = False) -> list[Any]:
    """The items of a pickled array of objects. If a checksum says `is_intact`, it reads faster."""
    try:
        kind = _QuickUnpickler if is_intact else _Unpickler
        items = kind(io.BytesIO(content), encoding="bytes").load().state[-1]
        if not isinstance(items, list):
            raise pickle.UnpicklingError("it holds no array of objects")
        return list(map(_finished, items))
    except pickle.UnpicklingError:
        raise
    except Exception:
        raise pickle.UnpicklingError("it is damaged or cut short") from None
