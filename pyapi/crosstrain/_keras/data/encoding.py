"""Turns labels and sequences into arrays of one shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.foreign import host_array
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.symbolic import KerasTensor, public_op


def to_categorical(x: Any, num_classes: int | None = None) -> Any:
    """One-hot float32 rows for class numbers. A last axis of extent 1 is replaced.

    An array gives an array, and a tensor a tensor. `num_classes` is by default the largest number
    plus one, but must be given inside a model or a loss.

    >>> keras.utils.to_categorical([2, 0])
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)
    """
    if isinstance(x, Tensor) and x._history is not None:
        return ops.as_tensor(to_categorical(x.numpy(), num_classes))
    if isinstance(x, Tensor | KerasTensor):
        classes = checks.count("to_categorical of a tensor", "num_classes", num_classes)
        flat = x[..., 0] if x.ndim > 1 and x.shape[-1] == 1 else x
        return public_op("ops", "one_hot")(public_op("ops", "cast")(flat, "int32"), classes)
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
    """The sequences as one array (sequences, maxlen, ...); by default as long as the longest.

    `padding` says where `value` is added, and `truncating` where steps are cut: "pre" or "post".

    >>> keras.utils.pad_sequences([[1, 2, 3], [4]], maxlen=2)
    array([[2, 3],
           [0, 4]], dtype=int32)
    """
    if isinstance(value, str) and np.dtype(dtype).kind not in "OUS":
        raise ValueError(
            f"pad_sequences: `dtype` {dtype} is not compatible with the string {value!r}. "
            "Pass dtype=object."
        )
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


def normalize(x: Any, axis: int = -1, order: int = 2) -> Any:
    """Each vector along the axis, divided by its norm of that order. Zeros stay zeros.

    An array gives an array, and a tensor a tensor.
    """
    if isinstance(x, Tensor | KerasTensor):
        return public_op("ops", "normalize")(x, axis, order)
    x = host_array(x, "normalize")
    norms = np.linalg.norm(x, order, axis, keepdims=True)
    return x / np.where(norms == 0, 1, norms)
