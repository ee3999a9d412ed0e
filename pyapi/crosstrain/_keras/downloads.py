"""`utils.get_file`: a download that is kept, checked and unpacked."""

import os
import re
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any

from crosstrain._extras import required
from crosstrain._files import draft_of, make_folder
from crosstrain._keras import checks
from crosstrain._keras.progbar import Progbar
from crosstrain._training.messages import say

_SILENCE_LIMIT_SECONDS = 30.0
_DIGITS = {"md5": 32, "sha256": 64}


def get_file(
    fname: str | os.PathLike[str] | None = None,
    origin: str | None = None,
    untar: bool = False,
    md5_hash: str | None = None,
    file_hash: str | None = None,
    cache_subdir: str | os.PathLike[str] = "datasets",
    hash_algorithm: str = "auto",
    extract: bool = False,
    archive_format: Any = "auto",
    cache_dir: str | os.PathLike[str] | None = None,
    force_download: bool = False,
) -> str:
    """Download a file unless it is there already, and give its path, or that of its contents.

    A download that fails, or whose hash is wrong, leaves an earlier copy as it was.

    Args:
        fname: the file's name, without a folder. By default, the last part of `origin`.
        origin: an http, https or file URL.
        untar: like `extract`, for a tar archive.
        md5_hash: like `file_hash`, for MD5.
        file_hash: its SHA-256 or MD5, in hexadecimal. A copy that differs is fetched again.
        cache_subdir: the folder inside `cache_dir`, or an absolute path.
        hash_algorithm: "sha256", "md5", or "auto" to tell by the hash's length.
        extract: whether to unpack it, and give the folder. That is "data_extracted" for the
            `fname` "data.zip"; for any other, it takes the file's name.
        archive_format: "tar" (also compressed), "zip", or "auto" for either.
        cache_dir: by default Keras's, so that the two share downloads: $KERAS_HOME or ~/.keras.
        force_download: whether to fetch it again in any case.
    """
    from urllib.parse import urlsplit

    if not isinstance(origin, str) or urlsplit(origin).scheme not in ("http", "https", "file"):
        raise ValueError(
            f"get_file: expected an http, https or file URL as origin, got {origin!r}."
        )
    name = os.fspath(fname or "") or urlsplit(origin).path.rpartition("/")[2]
    if name in ("", ".", "..") or PureWindowsPath(name).name != name:
        raise ValueError(
            f"get_file: expected fname to be a file's name, got {name!r}. "
            "Give the folder as cache_dir."
        )
    if file_hash is None and md5_hash is not None:
        file_hash, hash_algorithm = md5_hash, "md5"
    known_hash = _known_hash(file_hash, hash_algorithm)
    formats = _formats("tar" if untar else archive_format)
    home = cache_dir if cache_dir is not None else os.environ.get("KERAS_HOME") or "~/.keras"
    folder = Path(home).expanduser() / cache_subdir

    path = contents = folder / name
    if (extract or untar) and fname and "." in name[1:]:
        contents = folder / f"{name[0]}{name[1:].partition('.')[0]}_extracted"
    elif extract or untar:
        path = folder / f"{name}_archive"
    is_new = force_download or not (path.is_file() and _has_hash(path, known_hash))
    if is_new:
        _download(origin, path, known_hash)
    if contents != path and (is_new or not contents.is_dir()):
        _unpack(path, contents, formats)
    return str(contents)


def _known_hash(digest: str | None, algorithm: str) -> tuple[str, str] | None:
    checks.choice("get_file", "hash_algorithm", algorithm, ("auto", *_DIGITS))
    if digest is None:
        return None
    digest = digest.strip().lower()
    for name, digits in _DIGITS.items():
        if algorithm in ("auto", name) and re.fullmatch(f"[0-9a-f]{{{digits}}}", digest):
            return name, digest
    raise ValueError(
        f"get_file: expected 64 hexadecimal digits for SHA-256 or 32 for MD5, got {digest!r} "
        f"with hash_algorithm={algorithm!r}."
    )


def _formats(given: Any) -> list[str]:
    formats = ["tar", "zip"] if given == "auto" else [given] if isinstance(given, str) else given
    return [checks.choice("get_file", "archive_format", x, ("tar", "zip")) for x in formats or ()]


def _has_hash(path: Path, known_hash: tuple[str, str] | None) -> bool:
    pooch = required("pooch", "pooch", "get_file")
    return known_hash is None or pooch.file_hash(path, known_hash[0]) == known_hash[1]


def _download(origin: str, path: Path, known_hash: tuple[str, str] | None) -> None:
    import shutil
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    pooch = required("pooch", "pooch", "get_file")
    say(f"Downloading {origin}")
    make_folder(path.parent)
    draft = draft_of(path)
    try:
        try:
            if urlsplit(origin).scheme == "file":
                shutil.copyfile(url2pathname(urlsplit(origin).path), draft)
            else:
                # Without this header, a server may zip the file and the client unzip a .gz.
                headers = {"Accept-Encoding": "identity"}
                fetch = pooch.HTTPDownloader(
                    _Bar(), timeout=_SILENCE_LIMIT_SECONDS, headers=headers
                )
                fetch(origin, str(draft), None)
        except OSError as error:
            raise ConnectionError(
                f"get_file: {origin} cannot be fetched ({error}). To work offline, put the file "
                f"at {path}."
            ) from None
        if known_hash and not _has_hash(draft, known_hash):
            algorithm, expected = known_hash
            raise ValueError(
                f"get_file: expected {origin} to have the {algorithm} {expected}, got "
                f"{pooch.file_hash(draft, algorithm)}. The file is damaged, or it has changed."
            )
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


class _Bar:
    """The part of tqdm's interface that pooch uses."""

    total = 0

    def __init__(self) -> None:
        self._bar: Progbar | None = None
        self._bytes = 0
        self._is_complete = False

    def update(self, size: int) -> None:
        self._bar = self._bar or Progbar(self.total >> 10 or None, unit_name="KiB")
        if not self._is_complete:
            self._bytes = min(self._bytes + size, self.total or self._bytes + size)
            self._bar.update(self._bytes >> 10, finalize=False)

    def reset(self) -> None:
        self._is_complete = True  # pooch would now fill the bar a second time

    def close(self) -> None:
        if self._bar:
            self._bar.update(self._bytes >> 10, finalize=True)


def _unpack(archive: Path, target: Path, formats: list[str]) -> None:
    """Through a draft, so that a folder that exists is whole. Pooch's own unpacking is not used,
    because on Python 3.11 it writes wherever an archive's paths lead."""
    import shutil
    import tarfile
    import zipfile
    import zlib

    draft = draft_of(target)
    draft.mkdir()
    try:
        if "tar" in formats and tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                _untar(tar, draft)
        elif "zip" in formats and zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                for name in zipped.namelist():
                    _check_inside(name, archive)
                zipped.extractall(draft)
        else:
            raise ValueError(
                f"get_file: expected {archive} to be a {' or '.join(formats) or 'named kind of'} "
                "archive. Pass extract=False for a plain file."
            )
        if target.is_dir():  # which may hold the user's own files by now
            shutil.copytree(draft, target, dirs_exist_ok=True)
        else:
            os.replace(draft, target)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(
            f"get_file: {archive} is damaged or cut short ({error}). Pass force_download=True."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _untar(tar: Any, folder: Path) -> None:
    import shutil

    skipped = []
    for member in tar:
        _check_inside(member.name, tar.name)
        place = folder / member.name
        if member.isdir():
            place.mkdir(parents=True, exist_ok=True)
        elif member.isfile():
            place.parent.mkdir(parents=True, exist_ok=True)
            with open(place, "wb") as file:
                shutil.copyfileobj(tar.extractfile(member), file)
        else:
            skipped.append(member.name)
    if skipped:
        warnings.warn(
            f"get_file: left out {len(skipped)} links and devices of {tar.name}, such as "
            f"'{skipped[0]}'.",
            stacklevel=4,
        )


def _check_inside(name: str, archive: Any) -> None:
    path = PureWindowsPath(name)  # which knows both kinds of slash
    if path.anchor or ".." in path.parts:
        raise ValueError(
            f"get_file: {archive} holds '{name}', which lies outside its folder. Nothing was "
            "unpacked."
        )
