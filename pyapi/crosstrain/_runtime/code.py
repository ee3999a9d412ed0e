"""The GPU code objects in this build, and which of them a card can load."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._runtime.device import LIBRARY_FOLDER

FOLDER = LIBRARY_FOLDER / "code"

_FIRST_DRIVER_OF_CUDA = {"10": 410, "11": 450, "12": 525, "13": 580}


class CodeObject(NamedTuple):
    backend: str
    target: str  # sm_75 is a cubin, compute_75 is PTX, gfx906 is AMD's machine code
    file: str
    compiler: str
    least_driver: int

    def read(self) -> bytes:
        try:
            from lzma import LZMAError

            from crosstrain._runtime.packing import unpack
        except ImportError as error:
            raise _native.DeviceUnavailableError(
                "this Python was built without the lzma module, which unpacks the GPU code. Use "
                "another, or install liblzma's headers (liblzma-dev or xz-devel) and rebuild it."
            ) from error
        try:
            return unpack(FOLDER / self.file)
        except (OSError, LZMAError) as error:
            raise _native.DeviceUnavailableError(
                f"{FOLDER / self.file} cannot be read ({error}). Reinstall crosstrain."
            ) from error


def built(backend: str | None = None) -> list[CodeObject]:
    objects = [CodeObject(**fields) for fields in _manifest()["built"]]
    return [code for code in objects if backend in (None, code.backend)]


def left_out() -> list[str]:
    """Targets that the build wanted and could not make, each with its reason."""
    return _manifest()["left_out"]


def fitting(backend: str, facts: Mapping[str, str]) -> list[CodeObject]:
    """The objects that a card should load, best first. Raises, with the fix, if there are none."""
    architecture = facts["architecture"]
    held = built(backend)
    found = suited(held, backend, architecture)
    if not found:
        holds = ", ".join(code.target for code in held) or f"no {backend} code"
        where = " on Linux," if _system.WINDOWS else ""
        raise _native.DeviceUnavailableError(
            f"this build holds {holds}. Rebuild{where} with {_compiler_for(architecture)} and "
            f"CROSSTRAIN_TARGETS={architecture}."
        )
    loadable = [code for code in found if code.least_driver <= int(facts["driver_version"])]
    if not loadable:
        major, minor = divmod(min(code.least_driver for code in found) // 10, 100)
        needed = f"{major}.{minor}" if minor else str(major)
        first = _FIRST_DRIVER_OF_CUDA.get(needed)
        update = f"Update to driver {first} or later" if first else "Update the driver"
        raise _native.DeviceUnavailableError(
            f"the driver is too old: it supports {facts['driver']}, and this build needs CUDA "
            f"{needed}. {update}, or rebuild with clang and CROSSTRAIN_TARGETS=compute_30."
        )
    return loadable


def suited(held: list[CodeObject], backend: str, architecture: str) -> list[CodeObject]:
    """Those that run on the architecture, best first."""
    if backend != "cuda":
        return [code for code in held if code.target == architecture]
    capability = _number(architecture)
    older = [code for code in held if _number(code.target) <= capability]
    older.sort(key=lambda code: -_number(code.target))
    ptx = [code for code in older if code.target.startswith("compute_")]
    same_major = [code for code in older if _number(code.target) // 10 == capability // 10]
    return [code for code in same_major if code not in ptx] + ptx


def _compiler_for(architecture: str) -> str:
    if not architecture.startswith("sm_"):
        return "hipcc or clang"
    capability = _number(architecture)
    return "clang" if capability < 50 else "CUDA 12" if capability < 75 else "nvcc"


def _number(target: str) -> int:
    return int(target.partition("_")[2])


def _manifest() -> dict[str, Any]:
    try:
        return json.loads((FOLDER / "manifest.json").read_bytes())
    except (OSError, ValueError) as error:
        problem = f"every target: the list of code cannot be read ({error}). Reinstall crosstrain."
        return {"built": [], "left_out": [problem]}
