"""Reads each kernel's resources and instructions from a cubin, PTX or an AMD code object."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from compiler_gates.loops import Instruction, Kind, Loop, main_loop
from compiler_gates.tools import ToolError, run


@dataclass(frozen=True)
class Kernel:
    threads: int
    argument_bytes: int
    shared_bytes: int
    scratch_bytes: int  # for each thread: its stack, indexed arrays and spilled registers
    registers: int | None = None  # PTX leaves these two to the driver
    loop: Loop | None = None


def _sections(heading: str, text: str) -> dict[str, str]:
    """The text under each heading, by the name that the pattern captures."""
    parts = re.split(heading, text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if found is None:
        raise ToolError(f"expected {pattern!r} in:\n{text[:1000]}")
    return int(found[1], 0)


def _nvidia_instructions(listing: str) -> Iterator[Instruction]:
    pattern = r"/\*([0-9a-f]{4,})\*/\s+(?:\{\s+)?(@\S+\s+)?([A-Z0-9_]+)([^;}\n]*)"
    kinds: dict[str, Kind] = {"FFMA": "fma", "FFMA2": "fma", "HMMA": "matrix", "BAR": "barrier"}
    lines = re.findall(pattern, listing)
    addresses = [int(line[0], 16) for line in lines]
    for address, (_, predicate, name, rest) in zip(addresses, lines, strict=True):
        target = re.search(r"0x[0-9a-f]+\s*$", rest) if name in ("BRA", "CALL", "CAL") else None
        kind = kinds.get(name, "other")
        if name in ("LD", "LDG"):
            kind = "wide_load" if name == "LDG" and ".128" in rest else "slow_load"
        conditional = bool(predicate) or "," in rest
        yield Instruction(
            address,
            kind,
            # Before Volta, a branch may land on a scheduling word, which is not listed.
            addresses[bisect_left(addresses, int(target[0], 16))] if target else None,
            conditional or name not in ("BRA", "EXIT", "RET"),
        )


def read_cubin(path: Path) -> dict[str, Kernel]:
    usages = _sections(r"^ Function (\w+):", run("cuobjdump", "-res-usage", path))
    attributes = _sections(r"^\.nv\.info\.(\w+)$", run("cuobjdump", "-elf", path))
    listings = _sections(r"Function : (\w+)", run("cuobjdump", "-sass", path))
    return {
        name: Kernel(
            threads=_number(r"EIATTR_MAX_THREADS\s+Format:.*\s+Value:\s+(\w+)", attributes[name]),
            argument_bytes=_number(
                r"EIATTR_CBANK_PARAM_SIZE\s+Format:.*\s+Value:\s+(\w+)", attributes[name]
            ),
            shared_bytes=_number(r"SHARED:(\d+)", usage),
            scratch_bytes=_number(r"STACK:(\d+)", usage) + _number(r"LOCAL:(\d+)", usage),
            registers=_number(r"REG:(\d+)", usage),
            loop=main_loop(list(_nvidia_instructions(listings[name]))),
        )
        for name, usage in usages.items()
    }


def read_ptx(path: Path) -> dict[str, Kernel]:
    text = path.read_text()
    shared = dict(re.findall(r"\.shared \.align \d+ \.b8 (\S+)\[(\d+)\]", text))
    kernels = {}
    for name, rest in _sections(r"\.entry (\w+)\(", text).items():
        body = rest.partition("\n}\n")[0]
        kernels[name] = Kernel(
            threads=_number(r"\.maxntid (\d+)", body),
            argument_bytes=_number(r"_param_0\[(\d+)\]", body),
            shared_bytes=sum(int(size) for symbol, size in shared.items() if symbol in body),
            scratch_bytes=sum(map(int, re.findall(r"\.local .*\[(\d+)\]", body))),
        )
    return kernels


def _amd_instructions(listing: str) -> Iterator[Instruction]:
    lines = re.findall(r"^\s+(\w+).*// ([0-9A-F]+):[^<\n]*(?:<\w+\+(\w+)>)?", listing, re.MULTILINE)
    start = int(lines[0][1], 16)
    for name, address, offset in lines:
        kind: Kind = "barrier" if name in ("s_barrier", "s_barrier_wait") else "other"
        if re.match(r"v_(pk_|dual_)?(fmac?|mac|mad)_f32", name):
            kind = "fma"
        elif name.startswith(("v_wmma_", "v_mfma_")):
            kind = "matrix"
        elif re.match(r"(global|flat|buffer)_load", name):
            wide = name in ("global_load_dwordx4", "global_load_b128")
            kind = "wide_load" if wide else "slow_load"
        target = start + int(offset, 16) if offset else None
        yield Instruction(int(address, 16), kind, target, name not in ("s_branch", "s_endpgm"))


def read_amd_object(path: Path) -> dict[str, Kernel]:
    listings = _sections(r"^[0-9a-f]+ <(\w+)>:$", run("llvm-objdump", "-d", path))
    kernels = {}
    for notes in re.split(r"^  - ", run("llvm-readelf", "--notes", path), flags=re.MULTILINE):
        named = re.search(r"\.symbol:\s+(\w+)\.kd", notes)
        if named is None:
            continue
        kernels[named[1]] = Kernel(
            threads=_number(r"\.max_flat_workgroup_size:\s+(\d+)", notes),
            # This counts hidden arguments too, of which there should be none.
            argument_bytes=_number(r"\.kernarg_segment_size:\s+(\d+)", notes),
            shared_bytes=_number(r"\.group_segment_fixed_size:\s+(\d+)", notes),
            scratch_bytes=_number(r"\.private_segment_fixed_size:\s+(\d+)", notes)
            + 4 * _number(r"\.vgpr_spill_count:\s+(\d+)", notes)
            + 4 * _number(r"\.sgpr_spill_count:\s+(\d+)", notes),
            registers=_number(r"\.vgpr_count:\s+(\d+)", notes),
            loop=main_loop(list(_amd_instructions(listings[named[1]]))),
        )
    return kernels


READERS = {".cubin": read_cubin, ".ptx": read_ptx, ".co": read_amd_object}


def read_kernels(path: Path) -> dict[str, Kernel]:
    if path.suffix not in READERS:
        raise ToolError(f"{path}: expected a code object that ends in {', '.join(READERS)}.")
    return READERS[path.suffix](path)
