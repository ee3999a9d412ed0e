"""The places where a vendor's driver library may be, best first."""

import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from crosstrain import _system
from crosstrain._lib import _native

_LINUX_NAMES = {"cuda": "libcuda.so.1", "hip": "libamdhip64.so*"}
_WINDOWS_NAMES = {
    "cuda": ["nvcuda.dll"],
    "hip": ["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"],
}
_SYSTEM_FOLDERS = ["usr/lib/wsl/lib", "run/opengl-driver/lib", "usr/lib64", "usr/lib"]


def usual_name(backend: str) -> str:
    return _WINDOWS_NAMES[backend][0] if _system.WINDOWS else _LINUX_NAMES[backend].rstrip("*")


def loaded(backend: str, root: Path) -> str | None:
    """The copy that is in this process already."""
    if _system.WINDOWS:
        return next(filter(None, map(_system.loaded_library, _WINDOWS_NAMES[backend])), None)
    # Builds and wheels put a hash before the suffix, or after the version.
    name = _LINUX_NAMES[backend].partition(".")[0] + r"(-[0-9a-f]+)?\.so[-.\w]*"
    found = re.search(rf" (/.*/{name})$", os.fsdecode(_read(root / "proc/self/maps")), re.MULTILINE)
    return found[1] if found else None


def installed(backend: str, root: Path) -> list[str]:
    if _system.WINDOWS:
        paths = [_system.system_folder() / name for name in _WINDOWS_NAMES[backend]]
        return [str(path) for path in paths if path.is_file()]
    suited = filter(_suits_this_process, _linux_candidates(backend, root))
    return list(dict.fromkeys(map(os.path.realpath, suited)))


def _linux_candidates(backend: str, root: Path) -> Iterator[Path]:
    """What the user has named, what the environment holds, AMD's installs, the distribution's."""
    pattern = _LINUX_NAMES[backend]
    folders = _folders(os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if backend == "hip":
        named = _folders(os.environ.get(name, "") for name in ("ROCM_PATH", "HIP_PATH"))
        wheels = [
            folder / "lib"
            for site in _folders(sys.path)
            for folder in [*site.glob("_rocm_sdk_core*"), site / "torch"]
        ]
        prefixes = _folders([sys.prefix, os.environ.get("CONDA_PREFIX", "")])
        folders = [
            *_rocm_folders(named),
            *wheels,
            *folders,
            *(prefix / "lib" for prefix in prefixes if prefix != Path("/usr")),
            *_rocm_folders([root / "opt/rocm", *_newest_first(root.glob("opt/rocm-*"))]),
        ]
    for folder in folders:
        yield from _newest_first(folder.glob(pattern))
    cached = [root / path[1:] for path in linker_cache(root) if Path(path).match(pattern)]
    yield from _newest_first(cached)
    for name in _SYSTEM_FOLDERS:
        yield from _newest_first((root / name).glob(pattern))


def _folders(entries: Iterable[str]) -> list[Path]:
    # An empty entry means the working folder, which is no place to take a driver from.
    return [Path(entry) for entry in entries if os.path.isdir(entry) and entry != "."]


def _rocm_folders(installs: Iterable[Path]) -> Iterator[Path]:
    """Later releases of ROCm keep each version's core in a folder of its own."""
    for install in _folders(map(str, installs)):
        for part in [install, install / "core", *_newest_first(install.glob("core-*"))]:
            yield from _folders(str(part / name) for name in ("lib", "lib64", "hip/lib"))


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda p: list(map(int, re.findall(r"\d+", p.name))), reverse=True)


def linker_cache(root: Path) -> list[str]:
    """The paths in ld.so.cache, best first. The order is the table's, and not its strings'."""
    cache = _read(root / "etc/ld.so.cache")
    cache = cache[cache.find(b"glibc-ld.so.cache1.1") :]  # an older table may come before it
    try:
        (count,) = struct.unpack_from("=20xI", cache)
        rows = struct.iter_unpack("=8xI12x", cache[48 : 48 + 24 * count])
        return [os.fsdecode(cache[start : cache.index(0, start)]) for (start,) in rows]
    except (struct.error, ValueError):
        return []


def _suits_this_process(library: Path) -> bool:
    """Drivers also install 32-bit libraries, under the same names."""
    theirs, ours = _read(library, 20), _read(Path(_native.__file__), 20)
    # ELF's magic, word size, byte order and machine
    return theirs[:6] + theirs[18:] == ours[:6] + ours[18:]


def _read(path: Path, count: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError:
        return b""
