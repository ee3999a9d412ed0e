"""Arrays in Caffe's binary files."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from crosstrain._caffe import schema
from crosstrain._caffe.schema import Message
from crosstrain._files import replacing
from crosstrain._graph.tensor import Shape
from crosstrain._jobs.text import JobError, read_bytes

LARGEST_MESSAGE = 2**31 - 1


def read_message(path: str, message: Message, what: str) -> Message:
    content = read_bytes(path, what, LARGEST_MESSAGE)
    if not content:
        raise JobError(f"{path}: expected {what}, got an empty file.")
    try:
        message.ParseFromString(content)
    except (DecodeError, UnicodeDecodeError):
        raise JobError(
            f"{path}: expected {what}, got a file that is damaged, cut short or of another kind."
        ) from None
    return message


def array_of(blob: Message) -> NDArray[np.float32]:
    old_axes = "num", "channels", "height", "width"
    is_old = any(map(blob.HasField, old_axes))
    shape = tuple(getattr(blob, axis) for axis in old_axes) if is_old else tuple(blob.shape.dim)
    raw = schema.RawBlob.FromString(blob.SerializeToString())
    values = np.frombuffer(raw.data, "<f4")
    if raw.double_data:
        with np.errstate(all="ignore"):
            values = np.frombuffer(raw.double_data, "<f8").astype(np.float32)
    if values.size != math.prod(shape) or min(shape, default=1) < 1 or len(shape) > 32:
        raise ValueError(f"a blob of shape {shape} has {values.size:,} values.")
    return values.reshape(shape)


def put_array(blob: Message, array: NDArray[Any]) -> None:
    blob.shape.SetInParent()
    blob.shape.dim.extend(array.shape)
    raw = schema.RawBlob(data=np.asarray(array, "<f4").tobytes())
    blob.MergeFromString(raw.SerializeToString())


def fits(found: Shape, expected: Shape) -> bool:
    """Old files pad every shape to four axes with leading ones."""
    rank = max(len(found), len(expected))
    return (1,) * (rank - len(found)) + found == (1,) * (rank - len(expected)) + expected


def read_mean(path: str) -> NDArray[np.float32]:
    """Of shape (channels, height, width)."""
    blob = read_message(path, schema.Blob(), "a mean image")
    try:
        mean = array_of(blob)
    except ValueError as error:
        raise JobError(f"{path}: expected a mean image, but {error}") from None
    if mean.ndim < 3 or not fits(mean.shape, mean.shape[-3:]) or not np.isfinite(mean).all():
        raise JobError(f"{path}: expected one finite mean image, got the shape {mean.shape}.")
    return mean.reshape(mean.shape[-3:])


def write_mean(path: str, mean: NDArray[Any]) -> None:
    blob = schema.Blob(num=1, channels=mean.shape[0], height=mean.shape[1], width=mean.shape[2])
    put_array(blob, mean)
    blob.ClearField("shape")  # scripts that read means expect the four named axes
    with replacing(Path(path)) as file:
        file.write(blob.SerializeToString())
