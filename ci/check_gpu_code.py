"""Compiles the GPU kernels and checks the machine code. It needs the compilers, but no GPU."""

import argparse
import json
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_gates.readers import Kernel, read_kernels
from compiler_gates.rules import faults, host_entries, least_fma_share
from compiler_gates.tools import ROOT, ToolError, run

BUILD_FOLDER = ROOT / "build/gates"


def build(targets: str) -> list[Path]:
    """Make the code objects just as a release does."""
    settings = f"-DCROSSTRAIN_TARGETS={targets}", f"-DPython_EXECUTABLE={sys.executable}"
    # The cache would hold on to the last run's compilers.
    (BUILD_FOLDER / "CMakeCache.txt").unlink(missing_ok=True)
    run("cmake", "-S", ROOT, "-B", BUILD_FOLDER, "-G", "Ninja", *settings)
    code = "crosstrain_cuda_code", "crosstrain_hip_code"
    run("cmake", "--build", BUILD_FOLDER, "--parallel", str(os.cpu_count()), "--target", *code)
    manifest = json.loads((BUILD_FOLDER / "code/manifest.json").read_text())
    for reason in manifest["left_out"]:
        print("Not checked:", reason)
    objects = [BUILD_FOLDER / "code" / row["file"].removesuffix(".z") for row in manifest["built"]]
    made_from_others = [
        p for p in objects if p.suffix == ".cubin" or p.with_suffix(".sample").exists()
    ]
    from_source = [path for path in objects if path not in made_from_others]
    for headers in (Path(f"{path}.d") for path in from_source):
        if not headers.exists() or "device.hpp" not in headers.read_text():
            raise ToolError(f"{headers} lists no headers, so editing one would leave stale code.")
    return objects


def describe(name: str, kernels: Mapping[str, Kernel]) -> str:
    """One row: the most that any of the kernels uses, and the least share of FMAs."""
    shares = [
        min(
            (
                f"{kernel.loop.fma_share:.1%}"
                for entry, kernel in kernels.items()
                if kernel.loop and family in entry and (entry == name or least_fma_share(entry))
            ),
            default="-",
        )
        for family in ("gemm", "conv")
    ]
    registers = max((kernel.registers or 0 for kernel in kernels.values()), default=0) or "-"
    shared = max((kernel.shared_bytes for kernel in kernels.values()), default=0)
    scratch = max((kernel.scratch_bytes for kernel in kernels.values()), default=0)
    return row(name, registers, shared, scratch, *shares)


def row(name: str, *cells: object) -> str:
    return f"{name:30}" + "".join(f"{cell:>11}" for cell in cells)


def check(paths: list[Path], verbose: bool) -> list[str]:
    if not paths:
        raise ToolError("no code object was built, so nothing was checked.")
    entries, found = host_entries(), []
    print(row("", "registers", "shared", "scratch", "GEMM FMAs", "conv FMAs"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for path, kernels in zip(paths, pool.map(read_kernels, paths), strict=True):
            print(describe(path.stem, kernels), flush=True)
            for name in sorted(kernels) if verbose else ():
                print(describe(name, {name: kernels[name]}))
            found += faults(path.stem, kernels, entries)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--targets", default="all", help="all, or a list such as 'sm_86;gfx906'")
    source.add_argument("--files", type=Path, nargs="+", help="code objects that are already built")
    parser.add_argument("--verbose", action="store_true", help="give each kernel a row")
    arguments = parser.parse_args()
    try:
        found = check(arguments.files or build(arguments.targets), arguments.verbose)
    except (ToolError, OSError) as error:
        sys.exit(f"check_gpu_code: {error}")
    if found:
        sys.exit("\n".join(found))
    print("Every gate holds.")


if __name__ == "__main__":
    main()
