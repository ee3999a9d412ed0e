"""The native file: a safetensors file with a version, a JSON manifest and a checksum.

Here and for Keras's files, libraries load on first use: together they take 4 MiB.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._files import replacing

VERSION = 1
Arrays = dict[str, NDArray[Any]]


def write(path: Path, manifest: Mapping[str, Any], arrays: Arrays) -> None:
    import safetensors.numpy

    text = json.dumps(manifest)
    metadata = dict(crosstrain_format=str(VERSION), manifest=text, sha256=_checksum(text, arrays))
    content = safetensors.numpy.save(arrays, metadata)
    with replacing(path) as file:
        file.write(content)


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:  # type: ignore[no-untyped-call,unused-ignore]
            metadata = file.metadata() or {}
            _check_version(path, metadata.get("crosstrain_format"))
            if any(file.get_slice(name).get_dtype() == "BF16" for name in file.keys()):  # noqa: SIM118
                import ml_dtypes  # noqa: F401, which tells NumPy of that dtype
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        if _is_cut_short(path):
            raise ValueError(
                f"{path}: the file is truncated. Copy it again, or use an earlier one."
            ) from None
        raise ValueError(
            f"{path}: the file is corrupt, or is not a crosstrain model ({error})."
        ) from None
    text = metadata.get("manifest", "")
    if metadata.get("sha256") != _checksum(text, arrays):
        raise ValueError(f"{path}: the file is corrupt: its checksum is wrong. Use another copy.")
    return json.loads(text), arrays


def _check_version(path: Path, version: str | None) -> None:
    if version is None or not version.isdecimal() or int(version) < 1:
        raise ValueError(
            f"{path}: the file is corrupt, or is a safetensors file that crosstrain did not write. "
            "Read other programs' tensors with safetensors.numpy.load_file(), for set_weights()."
        )
    if int(version) > VERSION:
        raise ValueError(
            f"{path}: the file has the newer format version {version}, and this crosstrain reads "
            f"up to {VERSION}. Upgrade crosstrain."
        )


def _checksum(manifest: str, arrays: Arrays) -> str:
    import hashlib

    digest = hashlib.sha256(manifest.encode())
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _is_cut_short(path: Path) -> bool:
    """Whether it starts like a safetensors file, and ends before what that start promises."""
    size = path.stat().st_size
    with open(path, "rb") as file:
        start = file.read(9)
        length = int.from_bytes(start[:8], "little")
        if len(start) < 9 or start[8:] != b"{" or length > 10**8:
            return len(start) < 9
        if size < 8 + length:
            return True
        try:
            entries = json.loads(b"{" + file.read(length - 1))
            ends = [entry.get("data_offsets", [0, 0])[1] for entry in entries.values()]
            return size < 8 + length + max(ends)
        except (ValueError, TypeError, LookupError, AttributeError):
            return False
