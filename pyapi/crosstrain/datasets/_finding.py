"""Finds a data set's files: in CROSSTRAIN_DATA, the cache or a system package, or else online."""

import os
import warnings
from pathlib import Path

from crosstrain._files import cache_folder, is_content, replacing
from crosstrain.datasets._source import File, Source
from crosstrain.datasets._unpacking import is_published, name_in, untar, unzip


def find_files(source: Source) -> list[File]:
    """The files, unzipped, in the order of `source.checksums`."""
    cache = cache_folder() / "datasets" / source.name
    files = _read_users_copy(source) or _read_verified(source, cache)
    if not files and source.system_folder:
        files = _read_verified(source, Path(source.system_folder))
    if not files:
        from crosstrain.datasets._download import download

        files = download(source)
        _save(files, cache)
    return [files[name] for name in source.checksums]


def find_file(source: Source, path: str | os.PathLike[str]) -> File:
    """The one file of a data set. A `path` with a folder, or in the user's folder, comes first."""
    folder = users_folder(source)
    if os.path.dirname(path):
        path = Path(path).expanduser()
    elif folder and (folder / path).is_file():
        path = folder / path
    else:
        return find_files(source)[0]
    with open(path, "rb") as stream:
        return unzip(stream, str(path))


def users_folder(source: Source) -> Path | None:
    text = os.environ.get("CROSSTRAIN_DATA", "")
    if not text:
        return None
    root = Path(os.path.expanduser(text))
    if not root.is_dir():
        raise FileNotFoundError(
            f"CROSSTRAIN_DATA: expected a folder that holds {source.name}/, but {text!r} is not a "
            "folder. Correct it, or unset it to download the data."
        )
    if root.name == source.name and not (root / source.name).exists():
        return root  # a common slip, with only one meaning
    return root / source.name


def _read_users_copy(source: Source) -> dict[str, File]:
    """A user's files need not be the published ones, so they are checked only when parsed."""
    folder = users_folder(source)
    if folder is None or not folder.exists() or not any(folder.iterdir()):
        return {}
    files = _read_folder(source, folder)
    if missing := [name for name in source.checksums if name not in files]:
        raise FileNotFoundError(
            f"{folder}: lacks {', '.join(missing)}. Add what is missing, zipped or not, or remove "
            "the folder to download the data."
        )
    return files


def _read_verified(source: Source, folder: Path) -> dict[str, File]:
    try:
        files = _read_folder(source, folder)
        for name, file in files.items():
            if not is_published(source, name, file.content):
                raise ValueError(f"{file.origin}: does not match the published checksum.")
    except (OSError, ValueError) as error:
        warnings.warn(f"{error} Looking for another copy.", stacklevel=2)
        return {}
    return files if len(files) == len(source.checksums) else {}


def _read_folder(source: Source, folder: Path) -> dict[str, File]:
    """Also looks one level down, where archives and other libraries put the files."""
    paths = [path for glob in ("*", "*/*") for path in sorted(folder.glob(glob)) if path.is_file()]
    files: dict[str, File] = {}
    for path in paths:
        name = name_in(source, path.name)
        if name and name not in files:
            with path.open("rb") as stream:
                files[name] = unzip(stream, str(path))
    for path in paths:
        is_archive = path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))
        if is_archive and is_content(path.name) and len(files) < len(source.checksums):
            with path.open("rb") as stream:
                files = untar(source, stream, str(path)) | files
    return files


def _save(files: dict[str, File], folder: Path) -> None:
    try:
        for name, file in files.items():
            with replacing(folder / name) as output:
                output.write(file.content)
    except OSError as error:
        warnings.warn(
            f"The download is not kept, because {folder} cannot be written ({error.strerror}). "
            "Set XDG_CACHE_HOME to a folder that can.",
            stacklevel=2,
        )
