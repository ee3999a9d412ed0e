"""Checks what a release wheel holds, and holds its GPU code to the compiler gates."""

import argparse
import json
import lzma
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from check_gpu_code import check
from compiler_gates.tools import ROOT, ToolError, run

MOST_BYTES = 20_000_000
REQUIRED = [
    "crosstrain/py.typed",
    "crosstrain/datasets/digits.npz",
    "crosstrain/_lib/_native.cpython-311-*.so",
    "crosstrain/_lib/_native.abi3.so",
    "*.dist-info/licenses/LICENSE",
    "*.dist-info/licenses/NOTICE",
]
SYSTEM_LIBRARY = r"(libc|libm|libdl|libpthread|libstdc\+\+|libgcc_s|ld-linux-[\w-]+)\.so\.\d"
# Only CUDA 13 builds for Jetson Thor, whose driver compiles compute_30 instead.
BEYOND_CUDA_12 = {"sm_110"}


def known_targets() -> set[str]:
    text = "".join((ROOT / vendor / "targets.cmake").read_text() for vendor in ("cuda", "hip"))
    return set(" ".join(re.findall(r"set\(CT_ALL_\w+\s([^)]*)\)", text)).split())


def faults(folder: Path) -> Iterator[str]:
    """Of an unpacked wheel."""
    yield from (f"{pattern} is missing" for pattern in REQUIRED if not any(folder.glob(pattern)))
    for library in sorted(folder.rglob("*.so*")):
        for needed in re.findall(r"NEEDED.*\[(.*)\]", run("llvm-readelf", "--dynamic", library)):
            if not re.fullmatch(SYSTEM_LIBRARY, needed):
                yield f"{library.name} links {needed}"
    code = folder / "crosstrain/_lib/code"
    built = json.loads((code / "manifest.json").read_text())["built"]
    for target in sorted(known_targets() - BEYOND_CUDA_12 - {row["target"] for row in built}):
        yield f"there is no code for {target}"
    objects = [code / row["file"].removesuffix(".z") for row in built]
    for path in objects:
        path.write_bytes(lzma.decompress(Path(f"{path}.z").read_bytes()))
    yield from check(objects, verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    wheel = parser.parse_args().wheel
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        try:
            found = list(faults(Path(folder)))
        except ToolError as error:
            sys.exit(f"check_wheel: {error}")
    if (size := wheel.stat().st_size) >= MOST_BYTES:
        found.append(f"it takes {size:,} bytes, and should take under {MOST_BYTES:,}")
    if found:
        sys.exit("\n".join(f"{wheel.name}: {fault}" for fault in found))
    print(f"{wheel.name} is complete, in {size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
