"""Reads and checks the copies of a data set that are already on the machine.

They are read in memory, and not by pooch, which unpacks only to disk, without a bound on the size,
and on Python 3.11 wherever an archive's paths lead. No checksum vouches for a user's archive.
"""

import contextlib
import gzip
import hashlib
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

from crosstrain.datasets._source import File, Source

# Several times the largest real file, zipped or not.
SIZE_LIMIT = 512 * 2**20


def name_in(source: Source, path: str) -> str | None:
    """Which of the source's files it is. Unzipping tools and mirrors vary case, dots and suffix."""
    return {standard_name(name): name for name in source.checksums}.get(standard_name(path))


def standard_name(path: str) -> str:
    name = PurePath(path).name.lower()
    return name.removesuffix(".gz").removesuffix(".bin").replace(".", "-")


def is_published(source: Source, name: str, content: bytes) -> bool:
    algorithm, digest = source.checksums[name].split(":")
    return hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == digest


def unzip(stream: BinaryIO, origin: str) -> File:
    """Goes by the content, since a browser may unzip a download and keep its name."""
    zipped = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    with _reporting_damage(origin):
        content = (gzip.GzipFile(fileobj=stream) if zipped else stream).read(SIZE_LIMIT + 1)
    check_size(len(content), origin)
    return File(origin, content)


def untar(source: Source, stream: BinaryIO, origin: str) -> dict[str, File]:
    """The archive's paths are only compared, and never written to."""
    files = {}
    with _reporting_damage(origin), tarfile.open(fileobj=stream) as archive:
        for member in archive:
            check_size(member.offset_data + member.size, origin)
            if (name := name_in(source, member.name)) and member.isfile():
                reader = archive.extractfile(member)
                assert reader is not None
                files[name] = File(f"{origin}/{member.name}", reader.read())
        # Gzip checks its sum only at the end, and tar stops short of that.
        assert archive.fileobj is not None
        archive.fileobj.read(2**20)
    return files


def check_size(size: int, origin: str) -> None:
    if size > SIZE_LIMIT:
        raise ValueError(f"{origin}: holds over {SIZE_LIMIT:,} bytes, so it is not this data set.")


@contextlib.contextmanager
def _reporting_damage(origin: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise ValueError(f"{origin}: damaged or cut short ({reason}). Fetch it again.") from None
