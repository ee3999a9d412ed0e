"""Tensors in safetensors files, in PyTorch's layouts."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from crosstrain._files import replacing

_FLOATS = "F32", "BF16", "F16", "F64"


class Link(NamedTuple):
    """Ties a layer's weight to a file's tensor, whose axes in the order `axes` are the weight's."""

    layer: str
    weight: str
    key: str  # without the body's prefix
    axes: Sequence[int]
    is_in_body: bool


class Stored(NamedTuple):
    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: str

    def read(self) -> NDArray[Any]:
        if self.dtype not in _FLOATS:
            raise ValueError(
                f"{self.path}: expected floats for '{self.key}', got {self.dtype}. Quantized "
                "weights are not supported."
            )
        # Mapped anew for each tensor, or the whole file would stay in memory beside its copy.
        with opened(self.path) as file:
            return file.get_tensor(self.key)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    import ml_dtypes  # noqa: F401 (it teaches NumPy the name bfloat16)
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:  # type: ignore[no-untyped-call,unused-ignore]
            yield file
    except safetensors.SafetensorError as error:
        with open(path, "rb") as raw:
            is_pointer = raw.read(19) == b"version https://git"
        fix = "It is a Git LFS pointer: run git lfs pull." if is_pointer else "Fetch it again."
        raise ValueError(
            f"{path}: the file is truncated, or is not safetensors ({error}). {fix}"
        ) from None


def listed(path: Path) -> list[Stored]:
    with opened(path) as file:
        slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
        return [Stored(path, k, tuple(s.get_shape()), s.get_dtype()) for k, s in slices.items()]


def write(path: Path, arrays: dict[str, NDArray[Any]], metadata: dict[str, str]) -> None:
    import safetensors.numpy

    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(f"'{name}'" for name in names[:4]) + more
