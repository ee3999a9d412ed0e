"""What a data set's files are, and where they are published."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Split = tuple[NDArray[np.uint8], NDArray[np.uint8]]
Splits = tuple[Split, Split]
Pair = tuple[NDArray[Any], NDArray[Any]]
KERAS_MIRROR = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"


class Source(NamedTuple):
    name: str
    # "algorithm:digest" of each file's unzipped content, which is what the cache holds.
    checksums: Mapping[str, str]
    # The checksum of each file that the mirrors hold, which may be a .gz or a .tar.gz.
    archives: Mapping[str, str]
    mirrors: tuple[str, ...]
    system_folder: str | None = None


class File(NamedTuple):
    origin: str  # for messages
    content: bytes


def single_file(name: str, file: str, checksum: str) -> Source:
    """A data set that Keras's mirror holds as one plain file."""
    return Source(name, {file: checksum}, {file: checksum}, (KERAS_MIRROR,))
