"""Opens HDF5 files, so that any damage becomes one clear error."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._jobs.sizes import check_memory
from crosstrain._jobs.text import JobError, unreadable

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def is_hdf5(path: str, what: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE
    except (OSError, ValueError) as error:
        raise unreadable(path, what, error) from None


@contextlib.contextmanager
def reading(path: str, what: str) -> Iterator[Any]:
    import h5py  # slow to import, and most jobs never need it

    is_hdf5(path, what)
    try:
        with h5py.File(path, "r") as file:
            yield file
    except JobError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise JobError(f"{path}: cannot read {what} ({error}).") from None


def writing(stream: Any) -> Any:
    import h5py

    return h5py.File(stream, "w")


def floats(dataset: Any) -> NDArray[np.float32]:
    if dataset.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers in {dataset.name}, got {dataset.dtype}")
    check_memory(dataset.file.filename, dataset.size)
    with np.errstate(all="ignore"):
        return np.asarray(dataset[()], np.float32)
