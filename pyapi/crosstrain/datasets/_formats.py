"""Parses the files of MNIST and CIFAR into arrays that the caller may write to."""

import math
import pickle
import struct
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._pickles import parse_dictionary
from crosstrain.datasets._source import File, Split, Splits

# The data set, its classes, and in a binary record, the label's place and the first pixel's.
_CIFAR_LABELS = {
    "labels": ("CIFAR-10", 10, 0, 1),
    "coarse_labels": ("CIFAR-100", 20, 0, 2),
    "fine_labels": ("CIFAR-100", 100, 1, 2),
}
_CIFAR_PIXELS = 3 * 32 * 32


def parse_idx_splits(files: Sequence[File]) -> Splits:
    """From the training images and labels, then the test images and labels."""
    train, test = (
        _pair(parse_idx(images, rank=3), parse_idx(labels, rank=1), labels.origin)
        for images, labels in (files[:2], files[2:])
    )
    return train, test


def parse_idx(file: File, rank: int) -> NDArray[np.uint8]:
    magic, start = bytes([0, 0, 8, rank]), 4 + 4 * rank
    if not file.content.startswith(magic) or len(file.content) < start:
        raise ValueError(
            f"{file.origin}: expected an IDX file of {'labels' if rank == 1 else 'images'}, which "
            f"starts with {magic!r}, got one starting {file.content[:16]!r}."
        )
    shape = struct.unpack_from(f">{rank}I", file.content, 4)
    if len(file.content) != start + math.prod(shape):
        raise ValueError(
            f"{file.origin}: its header gives the shape {shape}, which takes "
            f"{start + math.prod(shape):,} bytes, but it has {len(file.content):,}. Fetch it again."
        )
    return np.frombuffer(file.content, np.uint8, offset=start).reshape(shape).copy()


def read_npz_splits(path: Path) -> Splits:
    """From a file like Keras's mnist.npz."""
    names = ("x_train", "y_train", "x_test", "y_test")
    with path.open("rb") as stream:
        try:
            arrays = np.lib.npyio.NpzFile(stream, allow_pickle=False)
            x_train, y_train, x_test, y_test = (arrays[name] for name in names)
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{path}: expected an .npz file of the arrays {', '.join(names)} ({error})."
            ) from None
    return _pair(x_train, y_train, str(path)), _pair(x_test, y_test, str(path))


def parse_cifar_split(files: Sequence[File], kind: str = "labels") -> Split:
    """From batches of either the Python version or the binary one. `kind` is in `_CIFAR_LABELS`."""
    batches = [
        (_parse_pickled_batch if file.content.startswith(pickle.PROTO) else _parse_batch)(
            file, kind
        )
        for file in files
    ]
    planes = np.concatenate([images for images, _ in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([labels for _, labels in batches])
    return np.ascontiguousarray(planes.transpose(0, 2, 3, 1)), labels[:, None]


def _parse_batch(file: File, kind: str) -> Split:
    name, classes, place, start = _CIFAR_LABELS[kind]
    record = start + _CIFAR_PIXELS
    if not file.content or len(file.content) % record:
        raise ValueError(
            f"{file.origin}: expected a {name} batch, in records of {record:,} bytes, got "
            f"{len(file.content):,} bytes. Fetch it again."
        )
    records = np.frombuffer(file.content, np.uint8).reshape(-1, record)
    return _pair(records[:, start:], records[:, place], file.origin, classes)


def _parse_pickled_batch(file: File, kind: str) -> Split:
    name, classes, *_ = _CIFAR_LABELS[kind]
    try:
        batch = parse_dictionary(file.content)
        images, labels = np.asarray(batch.get("data")), np.asarray(batch.get(kind))
        if images.dtype != np.uint8 or images.shape[1:] != (_CIFAR_PIXELS,):
            raise ValueError(f"its images are not rows of {_CIFAR_PIXELS:,} bytes")
    except (pickle.UnpicklingError, ValueError) as error:
        raise ValueError(
            f"{file.origin}: expected a {name} batch ({error}). Fetch it again."
        ) from None
    images, labels = _pair(images, labels, file.origin, classes)
    return images, labels.astype(np.uint8)


def _pair(images: NDArray[Any], labels: NDArray[Any], origin: str, classes: int = 10) -> Split:
    if labels.ndim != 1 or labels.shape != images.shape[:1]:
        raise ValueError(
            f"{origin}: expected a label for each image, got labels of shape {labels.shape} for "
            f"images of shape {images.shape}."
        )
    wrong = ~np.isin(labels, range(classes))
    if wrong.any():
        raise ValueError(
            f"{origin}: expected labels from 0 to {classes - 1}, got {labels[wrong][0]} for "
            f"image {wrong.argmax()}."
        )
    return images, labels
