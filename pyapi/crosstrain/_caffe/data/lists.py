"""Records that a text file lists: images with their labels, or HDF5 files."""

import bisect
import itertools
import os
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe import hdf5
from crosstrain._caffe.data.records import Record, Records, decode_all, decode_image
from crosstrain._jobs.sizes import check_memory
from crosstrain._jobs.text import JobError, read_bytes, read_lines, suggest


class ListedImage(NamedTuple):
    path: str
    label: int
    line: int = 0


class ImageRecords(Records):
    channels = 3
    size: tuple[int, int] | None = None

    def __init__(self, path: str, images: list[ListedImage]) -> None:
        if not images:
            raise JobError(f"{path}: expected at least one image, got none.")
        self.path = path
        self.images = images
        self.count = len(images)

    @staticmethod
    def listed(path: str, root: str) -> "ImageRecords":
        """Caffe puts `root` straight before each name. A folder may leave out its last slash."""
        prefix = os.path.join(root, "") if os.path.isdir(root) else root
        images = []
        for number, line in _entries(path, "the list of images"):
            match = re.fullmatch(r"(.*\S)\s+([-+]?\d{1,9})", line)
            if not match:
                raise JobError(
                    f"{path}:{number}: expected a path, a space and a whole number, got "
                    f"{line[:200]!r}."
                )
            images.append(ListedImage(prefix + match[1], int(match[2]), number))
        return ImageRecords(path, images)

    def read(self, indices: Sequence[int]) -> list[Record]:
        return decode_all(self._decode, indices, len(self.content(indices[0])))

    def content(self, index: int) -> bytes:
        try:
            return read_bytes(self.images[index].path, "the image")
        except JobError as error:
            raise JobError(f"{self._origin(index)}{error}") from None

    def name_of(self, index: int) -> str:
        return self._origin(index) + self.images[index].path

    def _origin(self, index: int) -> str:
        return f"{self.path}:{line}: " if (line := self.images[index].line) else ""

    def _decode(self, index: int) -> Record:
        image = decode_image(self.content(index), self.name_of(index), self.channels, self.size)
        return image, np.array(self.images[index].label, np.float32)


class HDF5Records(Records):
    """Each top is the dataset of its name. One file is in memory at a time."""

    def __init__(self, path: str, names: list[str]) -> None:
        self.path = path
        self._names = names
        lines = [line for _, line in _entries(path, "the list of HDF5 files")]
        self._files = [name for line in lines for name in _names_in(line)]
        if not self._files:
            raise JobError(f"{path}: expected the names of HDF5 files, got none.")
        self._starts = [0, *itertools.accumulate(map(self._rows_in, self._files))]
        self.count = self._starts[-1]
        self._lock = threading.Lock()
        self._loaded: tuple[int, list[NDArray[Any]]] = -1, []

    def read(self, indices: Sequence[int]) -> list[Record]:
        with self._lock:
            places = map(self._locate, indices)
            return [tuple(a[row, ...] for a in self._arrays(file)) for file, row in places]

    def shuffled(self, generator: np.random.Generator) -> NDArray[np.int64]:
        """The files in any order, and the rows of each in any order."""
        spans = list(itertools.pairwise(self._starts))
        generator.shuffle(spans)
        return np.concatenate([a + generator.permutation(b - a) for a, b in spans])

    def name_of(self, index: int) -> str:
        file, row = self._locate(index)
        return f"{self._files[file]}: row {row}"

    def _locate(self, index: int) -> tuple[int, int]:
        file = bisect.bisect_right(self._starts, index) - 1
        return file, index - self._starts[file]

    def _rows_in(self, path: str) -> int:
        with hdf5.reading(path, "the HDF5 data") as file:
            for name in self._names:
                if name not in file:
                    raise JobError(f"{path}: has no dataset '{name}'. {suggest(name, file)}")
            shapes = [file[name].shape for name in self._names]
            if (
                len({shape[:1] for shape in shapes}) > 1
                or not shapes[0]
                or not all(map(all, shapes))
            ):
                raise JobError(
                    f"{path}: expected {', '.join(self._names)} to have the same number of rows, "
                    f"and not to be empty, got the shapes {shapes}."
                )
            check_memory(path, sum(file[name].size for name in self._names))
        return shapes[0][0]

    def _arrays(self, index: int) -> list[NDArray[Any]]:
        if self._loaded[0] != index:
            self._loaded = -1, []
            with hdf5.reading(self._files[index], "the HDF5 data") as file:
                arrays = [hdf5.floats(file[name]) for name in self._names]
            self._loaded = index, [a.transpose(0, 2, 3, 1) if a.ndim == 4 else a for a in arrays]
        return self._loaded[1]


def _names_in(line: str) -> list[str]:
    """Caffe splits a line at its spaces. Here one name may hold some too."""
    words = line.split()
    return words if not os.path.exists(line) and os.path.isfile(words[0]) else [line]


def _entries(path: str, what: str) -> list[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_lines(path, what)), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("# ")]
