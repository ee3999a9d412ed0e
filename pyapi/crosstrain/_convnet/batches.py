"""The folder of pickled data batches, and the crops that the net sees of them."""

import math
import os
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crosstrain._graph.tensor import Shape
from crosstrain._jobs.text import JobError, read_bytes
from crosstrain._pickles import parse_dictionary


class Batch(NamedTuple):
    images: NDArray[Any]  # (cases, side, side, channels)
    labels: NDArray[np.int32]


class DataFolder:
    """cuda-convnet's batches have a column for each case; CIFAR-10's usual ones have a row."""

    def __init__(self, path: str, numbers: Iterable[int]) -> None:
        self._path = path
        self._meta_path = os.path.join(path, "batches.meta")
        self._meta = read_dictionary(self._meta_path, "the data's description")
        self.batches: dict[int, Batch] = {}
        for number in numbers:
            if number not in self.batches:
                self.batches[number] = self._read(self._file_of(number))
        shapes = sorted({batch.images.shape[1:] for batch in self.batches.values()})
        if len(shapes) > 1:
            raise JobError(f"{path}: expected images of one shape, got {shapes}.")
        self.image_shape: Shape = shapes[0]
        self.classes = max(int(batch.labels.max()) for batch in self.batches.values()) + 1

    def mean(self, training: Sequence[int]) -> NDArray[np.float32]:
        """The folder's data_mean, or without one, the mean of these batches."""
        if "data_mean" not in self._meta:
            images = [self.batches[number].images for number in training]
            total = sum(each.sum(0, np.float64) for each in images)
            return np.asarray(total / sum(map(len, images)), np.float32)
        mean, (side, _, channels) = self._meta["data_mean"], self.image_shape
        is_sound = isinstance(mean, np.ndarray) and mean.size == side * side * channels
        if not is_sound or not (abs(mean) < 1e30).all():
            raise JobError(
                f"{self._meta_path}: expected a data_mean of {side * side * channels:,} numbers."
            )
        return mean.reshape(channels, side, side).transpose(1, 2, 0).astype(np.float32)

    def _file_of(self, number: int) -> str:
        path, test = (os.path.join(self._path, n) for n in (f"data_batch_{number}", "test_batch"))
        return test if number == 6 and os.path.exists(test) and not os.path.exists(path) else path

    def _read(self, path: str) -> Batch:
        batch = read_dictionary(path, "a data batch")
        data, labels = batch.get("data"), batch.get("labels")
        if isinstance(labels, list) and all(isinstance(x, int | float) for x in labels):
            labels = np.array([x if 0 <= x < 2**24 else -1 for x in labels])
        if not (isinstance(data, np.ndarray) and data.ndim == 2 and isinstance(labels, np.ndarray)):
            raise JobError(f"{path}: expected a matrix named data, and numbers named labels.")
        if not data.size or labels.size not in data.shape:
            raise JobError(f"{path}: has {labels.size:,} labels for data of shape {data.shape}.")
        labels = labels.ravel()
        is_valid = (labels >= 0) & (labels < 2**24) & (labels == np.floor(labels))
        if not is_valid.all():
            raise JobError(
                f"{path}: expected whole labels from 0 up, unlike case {is_valid.argmin()}."
            )
        is_square = data.shape[0] == data.shape[1]
        has_columns = "data_mean" in self._meta if is_square else labels.size == data.shape[1]
        rows = data.T if has_columns else data
        channels = self._meta.get("num_colors", 3 if _side(rows.shape[1], 3) else 1)
        if not isinstance(channels, int) or not (side := _side(rows.shape[1], channels)):
            raise JobError(f"{path}: its cases of {rows.shape[1]:,} values are not square images.")
        images = rows.reshape(-1, channels, side, side).transpose(0, 2, 3, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            images = np.ascontiguousarray(
                images, np.uint8 if data.dtype == np.uint8 else np.float32
            )
        return Batch(images, labels.astype(np.int32))


def read_dictionary(path: str, what: str) -> dict[str, Any]:
    try:
        return parse_dictionary(read_bytes(path, what, 1 << 34))
    except pickle.UnpicklingError as error:
        raise JobError(
            f"{path}: expected {what}, a pickled dictionary of arrays and plain data, but {error}."
        ) from None


def _side(values: int, channels: int) -> int:
    side = math.isqrt(values // channels) if channels > 0 else 0
    return side if side * side * channels == values else 0


class Cropper(NamedTuple):
    side: int
    size: int
    augments: bool
    views: int  # in a test: 1, 9 as in cuda-convnet2, or 10 as in cuda-convnet

    def centre(self, images: NDArray[Any]) -> NDArray[Any]:
        start = (self.side - self.size) // 2
        return images[..., start : start + self.size, start : start + self.size, :]

    def for_training(self, images: NDArray[Any], generator: np.random.Generator) -> NDArray[Any]:
        if not self.augments:
            return images
        tops, lefts = generator.integers(self.side - self.size + 1, size=(2, len(images)))
        windows = np.moveaxis(sliding_window_view(images, (self.size,) * 2, (1, 2)), 3, -1)
        crops = windows[np.arange(len(images)), tops, lefts]
        is_flipped = generator.random(len(images)) < 0.5
        crops[is_flipped] = crops[is_flipped, :, ::-1]
        return crops

    def for_testing(self, images: NDArray[Any]) -> NDArray[Any]:
        """(cases, views, size, size, channels)"""
        if self.views == 1:
            return self.centre(images)[:, None]
        starts = [place * (self.side - self.size) // 2 for place in range(3)]
        views = [images[:, y : y + self.size, x : x + self.size] for y in starts for x in starts]
        if self.views == 10:  # the corners and the centre, and their mirror images
            views = [*views[::2], *(view[:, :, ::-1] for view in views[::2])]
        return np.stack(views, 1)
