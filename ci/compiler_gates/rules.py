"""What every code object must meet."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from compiler_gates.readers import Kernel
from compiler_gates.tools import ROOT, run

MAX_SHARED_BYTES = 48 * 1024
# With more, an AMD compute unit holds one block, and has nothing to run while that one waits.
MAX_AMD_SHARED_BYTES = 32 * 1024
MAX_ARGUMENT_BYTES = 4096

MATRIX_SUFFIXES = "_f16", "_bf16"

# The least share of FMAs among the instructions of a main loop, by the entry's name.
FMA_TARGETS = ("sm_86", "gfx906")
FMA_SHARES = {
    r"ct_gemm_128x128": 0.80,
    r"ct_conv(_weights)?_(128x128|64x64|64x64_sliced|128x32)": 0.65,
}


@dataclass(frozen=True)
class Entry:
    threads: int
    argument_bytes: int


def host_entries() -> dict[str, Entry]:
    """The entry points as the host's compiler lays them out."""
    with tempfile.TemporaryDirectory() as folder:
        program = os.path.join(folder, "entries")
        places = f"-DPROJECT_SOURCE_DIR={ROOT}", f"-DPROJECT_BINARY_DIR={folder}"
        run("cmake", *places, "-P", ROOT / "cmake/lists.cmake")
        includes = f"-I{ROOT}/backends", f"-I{ROOT}/backends/include", f"-I{folder}/generated"
        source = Path(__file__).with_name("entries.cpp")
        run(os.environ.get("CXX", "c++"), "-std=c++17", *includes, source, "-o", program)
        rows = map(str.split, run(program).splitlines())
    return {name: Entry(int(threads), int(size)) for name, threads, size in rows}


def matrix_suffixes(target: str) -> tuple[str, ...]:
    """Those of the entries for matrix cores that a target must have."""
    if nvidia := re.match(r"(?:sm|compute)_(\d+)", target):
        return MATRIX_SUFFIXES[: (int(nvidia[1]) >= 75) + (int(nvidia[1]) >= 80)]
    return MATRIX_SUFFIXES if re.match(r"gfx(11|120|12-|908|90a|942|950)", target) else ()


def least_fma_share(name: str) -> float | None:
    return next((share for key, share in FMA_SHARES.items() if re.fullmatch(key, name)), None)


def _kernel_faults(target: str, name: str, kernel: Kernel, entry: Entry) -> Iterator[str]:
    most_shared = MAX_AMD_SHARED_BYTES if target.startswith("gfx") else MAX_SHARED_BYTES
    least_share = least_fma_share(name) if target in FMA_TARGETS else None
    if kernel.threads != entry.threads:
        yield f"built for {kernel.threads} threads, but the host launches {entry.threads}"
    if kernel.argument_bytes != entry.argument_bytes:
        yield f"takes {kernel.argument_bytes} bytes, but the host passes {entry.argument_bytes}"
    if kernel.argument_bytes > MAX_ARGUMENT_BYTES:
        yield f"takes {kernel.argument_bytes} bytes of arguments, over {MAX_ARGUMENT_BYTES}"
    if kernel.shared_bytes > most_shared:
        yield f"uses {kernel.shared_bytes} bytes of shared memory, over {most_shared}"
    if kernel.scratch_bytes:
        yield f"spills or uses scratch memory: {kernel.scratch_bytes} bytes a thread"
    is_for_matrix_cores = name.endswith(MATRIX_SUFFIXES) and kernel.registers is not None
    if is_for_matrix_cores and not (kernel.loop and kernel.loop.matrix_instructions):
        yield "has no main loop with a matrix instruction"
    if least_share is None:
        return
    if kernel.loop is None or kernel.loop.barriers != 1:
        yield "has no main loop with one barrier"
        return
    if kernel.loop.fma_share < least_share:
        yield f"FMAs are {kernel.loop.fma_share:.1%} of its main loop, under {least_share:.0%}"
    if kernel.loop.slow_loads or not kernel.loop.wide_loads:
        yield "its main loop should load only 128 bits at a time, and name global memory"


def faults(target: str, kernels: Mapping[str, Kernel], entries: Mapping[str, Entry]) -> list[str]:
    lacked = MATRIX_SUFFIXES[len(matrix_suffixes(target)) :]
    entries = {name: entry for name, entry in entries.items() if not name.endswith(lacked)}
    found = [f"{name}: is missing" for name in entries if name not in kernels]
    for name, kernel in kernels.items():
        if name not in entries:
            found.append(f"{name}: is unknown to the host, on this target")
            continue
        found += (
            f"{name}: {fault}" for fault in _kernel_faults(target, name, kernel, entries[name])
        )
    return [f"{target}, {fault}" for fault in found]
