"""Where crosstrain caches things, which files it passes over, and how it writes one whole."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from crosstrain import _system


def cache_folder() -> Path:
    import platformdirs  # here, because most runs never need it

    return platformdirs.user_cache_path("crosstrain")


def is_content(name: str) -> bool:
    """Whether a file or folder is neither hidden nor the litter of a Mac's archive."""
    return not name.startswith(".") and name != "__MACOSX"


def followed(path: str | os.PathLike[str]) -> Path:
    """Where the path's symbolic links lead, even if nothing is there yet."""
    return Path(os.path.realpath(path))


def make_folder(path: str | os.PathLike[str]) -> None:
    followed(path).mkdir(parents=True, exist_ok=True)


def draft_of(target: Path) -> Path:
    """A hidden name beside the target, short enough for any file system."""
    return target.with_name(f".{target.name[:48]}.{os.urandom(6).hex()}.part")


def remove_drafts(path: Path) -> None:
    """Those that a kill during a save has left."""
    target = followed(path)
    for each in target.parent.glob(".*.part"):
        if each.name.rsplit(".", 2)[0] == draft_of(target).name.rsplit(".", 2)[0]:
            each.unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file whose content `path` gets once the block ends without an error.

    Links are followed, and the old file's permissions stay. A pipe or a device is written to.
    """
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    # A file without a name is one that /dev/fd leads to.
    if old and not (stat.S_ISREG(old.st_mode) and old.st_nlink):
        import shutil
        import tempfile

        with tempfile.TemporaryFile() as whole:  # HDF5 and zip writers seek
            yield whole
            whole.seek(0)
            with open(path, "wb") as stream:
                shutil.copyfileobj(whole, stream)
        return
    target = followed(path)
    make_folder(target.parent)
    draft, mode = draft_of(target), old.st_mode & 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old and not _system.WINDOWS:  # where a file takes its folder's
                _copy_permissions(target, old, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        _system.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(target: Path, old: os.stat_result, draft: int) -> None:
    """As far as this user and this file system allow. What fails leaves the draft more private."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(draft, owner, group)
    access_list, mode = "system.posix_acl_access", stat.S_IMODE(old.st_mode)
    with contextlib.suppress(OSError):
        os.removexattr(draft, access_list)  # the folder's default, which the old file may lack
    if os.fstat(draft).st_gid == old.st_gid:
        with contextlib.suppress(OSError):
            os.setxattr(draft, access_list, os.getxattr(target, access_list))
    else:  # another group gets only what everyone had
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with contextlib.suppress(OSError):
        os.fchmod(draft, mode)
