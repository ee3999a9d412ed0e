"""What a data set's files are, and where they are published."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Split = tuple[NDArray[np.uint8], NDArray[np.uint8]]
Splits = tuple[Split, Split]


class Source(NamedTuple):
    """Each mirror holds either `archive`, or every file with ".gz" added to its name."""

    name: str
    # "algorithm:digest" of each file's unzipped content, since mirrors zip it differently.
    checksums: Mapping[str, str]
    mirrors: tuple[str, ...]
    archive: str | None = None
    system_folder: str | None = None


class File(NamedTuple):
    origin: str  # for messages
    content: bytes
