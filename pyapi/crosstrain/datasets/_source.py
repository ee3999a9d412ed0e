"""What a data set's files are, and where they are published."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Split = tuple[NDArray[np.uint8], NDArray[np.uint8]]
Splits = tuple[Split, Split]


class Source(NamedTuple):
    name: str
    # "algorithm:digest" of each file's unzipped content, which is what the cache holds.
    checksums: Mapping[str, str]
    # The SHA-256 of each .gz or .tar.gz file that the mirrors hold.
    archives: Mapping[str, str]
    mirrors: tuple[str, ...]
    system_folder: str | None = None


class File(NamedTuple):
    origin: str  # for messages
    content: bytes
