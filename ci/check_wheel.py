"""Checks what the release wheels hold, and holds their GPU code to the compiler gates."""

import argparse
import json
import os
import re
import runpy
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from check_gpu_code import check
from compiler_gates.tools import ROOT, ToolError, run

MOST_BYTES = 25_000_000
REQUIRED = [
    "crosstrain/py.typed",
    "crosstrain/datasets/digits.npz",
    "*.dist-info/licenses/LICENSE",
    "*.dist-info/licenses/NOTICE",
]
MODULES = {
    "linux": ["_native.cpython-311-*.so", "_native.abi3.so", "crosstrain_hip.so"],
    "windows": ["_native.cp311-win_amd64.pyd", "_native.pyd", "crosstrain_hip.dll"],
}
SYSTEM_LIBRARY = {
    "linux": r"(libc|libm|libdl|libpthread|libstdc\+\+|libgcc_s|ld-linux-[\w-]+)\.so\.\d",
    "windows": r"(?i)(api-ms-win-[\w-]+|kernel32|ntdll|advapi32|python3|python311)\.dll",
}
CODE = "crosstrain/_lib/code"
# Only CUDA 13 builds for Jetson Thor, whose driver compiles PTX instead.
BEYOND_CUDA_12 = {"sm_110"}


def expected_targets() -> set[str]:
    if (listed := os.environ.get("CROSSTRAIN_TARGETS") or "all") != "all":
        return set(re.findall(r"\w+", listed))
    text = "".join((ROOT / vendor / "targets.cmake").read_text() for vendor in ("cuda", "hip"))
    return set(" ".join(re.findall(r"set\(CT_ALL_\w+\s([^)]*)\)", text)).split())


def faults(folder: Path, system: str) -> Iterator[str]:
    """Of an unpacked wheel."""
    required = REQUIRED + [f"crosstrain/_lib/{name}" for name in MODULES[system]]
    yield from (f"{pattern} is missing" for pattern in required if not any(folder.glob(pattern)))
    for library in sorted(folder.rglob("*")):
        if {".so", ".dll", ".pyd"} & set(library.suffixes):
            headers = run("llvm-objdump", "--private-headers", library)
            for needed in re.findall(r"(?:NEEDED|DLL Name:)\s+(\S+)", headers):
                if not re.fullmatch(SYSTEM_LIBRARY[system], needed):
                    yield f"{library.name} links {needed}"
    built = json.loads((folder / CODE / "manifest.json").read_text())["built"]
    for target in sorted(expected_targets() - BEYOND_CUDA_12 - {row["target"] for row in built}):
        yield f"there is no code for {target}"


def packed_code(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (folder / CODE).iterdir()}


def unpacked_code(folder: Path) -> list[Path]:
    unpack = runpy.run_path(str(folder / "crosstrain/_runtime/packing.py"))["unpack"]
    objects = [path.with_suffix("") for path in sorted((folder / CODE).glob("*.z"))]
    for path in objects:
        path.write_bytes(unpack(Path(f"{path}.z")))
    return objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path, nargs="+")
    wheels, found = parser.parse_args().wheels, []
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, wheel.stem) for wheel in wheels]
        try:
            for wheel, folder in zip(wheels, folders, strict=True):
                with zipfile.ZipFile(wheel) as archive:
                    archive.extractall(folder)
                own = list(faults(folder, "windows" if "win_" in wheel.name else "linux"))
                if (size := wheel.stat().st_size) >= MOST_BYTES:
                    own.append(f"it should take under {MOST_BYTES:,} bytes")
                if packed_code(folder) != packed_code(folders[0]):
                    own.append(f"its GPU code differs from that of {wheels[0].name}")
                found += [f"{wheel.name}: {fault}" for fault in own]
                print(f"{wheel.name} takes {size / 1e6:.1f} MB.")
            found += check(unpacked_code(folders[0]), verbose=False)
        except ToolError as error:
            sys.exit(f"check_wheel: {error}")
    if found:
        sys.exit("\n".join(found))
    print("The wheels are complete.")


if __name__ == "__main__":
    main()
