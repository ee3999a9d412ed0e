"""The zip archive of a `.keras` file. Nothing in it is ever unpacked to disk."""

import datetime
import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crosstrain._files import replacing
from crosstrain._version import __version__

if TYPE_CHECKING:
    from zipfile import ZipFile

_METADATA, _CONFIG, _WEIGHTS = "metadata.json", "config.json", "model.weights.h5"
_MOST_TEXT_BYTES = 256 << 20
_SMALL_BYTES = 16 << 20
_MOST_EXPANSION = 100  # trained weights hardly compress at all


class Contents(NamedTuple):
    keras_version: tuple[int, int]
    config: bytes
    weights: bytes
    assets: dict[str, bytes]  # the vocabularies, by their paths


def is_archive(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"PK"


def is_oversized(unpacked: int, packed: int) -> bool:
    return unpacked > max(_SMALL_BYTES, _MOST_EXPANSION * packed)


def digest(config: bytes) -> str:
    import hashlib

    return hashlib.sha256(config).hexdigest()


def write(path: Path, config: bytes, weights: bytes) -> None:
    import zipfile

    metadata = dict(
        keras_version="3.16.0",  # whose notation we write
        date_saved=f"{datetime.datetime.now():%Y-%m-%d@%H:%M:%S}",
        crosstrain_version=__version__,
    )
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_METADATA, json.dumps(metadata))
        archive.writestr(_CONFIG, config)
        archive.writestr(_WEIGHTS, weights)


def read(path: Path) -> Contents:
    import zipfile

    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_members(path, archive)
                version = _version(path, _member(archive, _METADATA))
                config, weights = _member(archive, _CONFIG), _member(archive, _WEIGHTS)
                assets = {name: _member(archive, name) for name in _assets(archive)}
                return Contents(version, config, weights, assets)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            UnicodeError,
        ) as error:
            raise ValueError(
                f"{path}: the archive is damaged or truncated ({error}). Use another copy."
            ) from None


def _assets(archive: "ZipFile") -> list[str]:
    return [name for name in archive.namelist() if name.endswith("/vocabulary.txt")]


def _member(archive: "ZipFile", name: str) -> bytes:
    with archive.open(name) as member:
        # The bound stops a member that is larger than it says; the extra byte reaches its checksum.
        return member.read(archive.getinfo(name).file_size + 1)


def _check_members(path: Path, archive: "ZipFile") -> None:
    import zipfile

    for name in (_METADATA, _CONFIG, _WEIGHTS, *_assets(archive)):
        if name not in archive.namelist():
            raise ValueError(f"{path}: expected a .keras archive, got a zip file without {name}.")
        member = archive.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{path}: expected {name} to be stored or deflated. Zip it again.")
        packed = min(member.compress_size, path.stat().st_size)
        is_long_text = name != _WEIGHTS and member.file_size > _MOST_TEXT_BYTES
        if is_long_text or is_oversized(member.file_size, packed):
            raise ValueError(
                f"{path}: the archive is oversized: {name} would unpack to {member.file_size:,} "
                f"bytes from {packed:,}. If it is a real model, zip it again without compression."
            )


def _version(path: Path, metadata: bytes) -> tuple[int, int]:
    import zipfile

    try:
        version = str(json.loads(metadata)["keras_version"])
        major, minor = map(int, version.split(".")[:2])
    except (ValueError, LookupError, TypeError):
        raise zipfile.BadZipFile(f"{_METADATA} gives no keras_version") from None
    if major < 3:
        raise ValueError(
            f"{path}: expected a file of Keras 3, got one of Keras {version}. Load it in Keras 3, "
            "and save it again."
        )
    return major, minor
