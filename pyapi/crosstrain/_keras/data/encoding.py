"""Turns labels and sequences into arrays of one shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.foreign import host_array
from crosstrain._keras import checks


def to_categorical(x: Any, num_classes: int | None = None) -> NDArray[np.float32]:
    """One-hot rows for class numbers. A last axis of extent 1 is replaced."""
    labels = host_array(x, "to_categorical")
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    if labels.dtype.kind not in "biuf":
        raise TypeError(f"to_categorical: expected class numbers, got {labels.dtype}.")
    with np.errstate(invalid="ignore"):
        numbers = labels.astype(np.int64)
    classes = num_classes or int(numbers.max(initial=0)) + 1
    strays = labels[(numbers != labels) | (numbers < 0) | (numbers >= classes)]
    if strays.size:
        raise ValueError(
            f"to_categorical: expected whole numbers from 0 to {classes - 1}, got {strays[0]}."
        )
    rows = np.zeros((*labels.shape, classes), np.float32)
    np.put_along_axis(rows, numbers[..., None], 1, -1)
    return rows


def pad_sequences(
    sequences: Sequence[Any],
    maxlen: int | None = None,
    dtype: Any = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> NDArray[Any]:
    """The sequences, cut or filled to `maxlen`: by default the longest one's length."""
    checks.choice("pad_sequences", "padding", padding, ("pre", "post"))
    checks.choice("pad_sequences", "truncating", truncating, ("pre", "post"))
    arrays = [_exactly(sequence, dtype) for sequence in sequences]
    if any(array.ndim == 0 for array in arrays):
        raise ValueError("pad_sequences: expected a list of sequences, got a list of numbers.")
    length = max(map(len, arrays), default=0) if maxlen is None else maxlen
    shapes = {array.shape[1:] for array in arrays if len(array)} or {()}
    if len(shapes) > 1:
        raise ValueError(f"pad_sequences: expected steps of one shape, got {sorted(shapes)}.")
    padded = np.full((len(arrays), length, *shapes.pop()), value, dtype)
    for row, array in zip(padded, arrays, strict=True):
        kept = min(len(array), length)
        if kept:
            place = slice(-kept, None) if padding == "pre" else slice(kept)
            row[place] = array[-kept:] if truncating == "pre" else array[:kept]
    return padded


def _exactly(sequence: Any, dtype: Any) -> NDArray[Any]:
    """In the dtype. NumPy would wrap a large integer around, and drop a fraction."""
    if np.dtype(dtype).kind not in "iu":
        return np.asarray(sequence, dtype)
    given = np.asarray(sequence)
    if given.dtype.kind not in "iuf":
        return np.asarray(sequence, dtype)
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype, copy=False)
    if array is not given and (array != given).any():
        raise ValueError(
            f"pad_sequences: expected values that fit {array.dtype}, got "
            f"{given[array != given][0]}. Pass dtype='float32', or another that holds them."
        )
    return array


def normalize(x: Any, axis: int = -1, order: int = 2) -> NDArray[Any]:
    """Each vector along the axis, divided by its norm. Zeros stay zeros."""
    x = host_array(x, "normalize")
    norms = np.linalg.norm(x, order, axis, keepdims=True)
    return x / np.where(norms == 0, 1, norms)
