"""The compiler gates see each fault that they exist for, in real machine code."""

import dataclasses
import shutil
import subprocess
from pathlib import Path

import pytest

from compiler_gates.loops import Instruction, Loop, main_loop
from compiler_gates.readers import Kernel, read_kernels
from compiler_gates.rules import Entry, faults, host_entries, least_fma_share
from compiler_gates.tools import ROOT, find_tool

SOURCE = Path(__file__).with_name("faulty.cu")
AMD = "-x hip --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -mcode-object-version=4"
COMPILERS = {
    "sm_86.cubin": ("cuda", "nvcc -cubin -arch=sm_86", "cuobjdump"),
    "compute_86.ptx": ("cuda", "nvcc -ptx -arch=compute_86", "nvcc"),
    "gfx906.co": ("hip", f"clang++-22 {AMD} --offload-arch=gfx906", "llvm-objdump"),
}


@pytest.mark.parametrize("file", COMPILERS)
def test_faults_are_found_in_real_code(file, tmp_path):
    vendor, command, reader = COMPILERS[file]
    if not shutil.which(command.split()[0]) or not find_tool(reader):
        pytest.skip(f"needs {command.split()[0]} and {reader}")
    path = tmp_path / file
    flags = ["-std=c++17", "-O3", f"-I{ROOT / vendor}", f"-I{ROOT / 'backends/include'}"]
    subprocess.run([*command.split(), *flags, SOURCE, "-o", path], check=True)
    kernels = read_kernels(path)
    assert kernels["ct_gemm_128x128"].shared_bytes == 512
    entries = dict(
        ct_gemm_128x128=Entry(128, 16), indexes_an_array=Entry(128, 24), lost=Entry(1, 1)
    )
    expected = [
        "lost: is missing",
        "indexes_an_array: built for 64 threads, but the host launches 128",
        "indexes_an_array: takes 16 bytes, but the host passes 24",
        "indexes_an_array: spills or uses scratch memory",
    ]
    if path.suffix != ".ptx":
        assert kernels["ct_gemm_128x128"].loop.fmas == 4
        expected += ["ct_gemm_128x128: FMAs are", "ct_gemm_128x128: its main loop should load"]
    found = faults(path.stem, kernels, entries)
    assert len(found) == len(expected)
    for fault in expected:
        assert any(fault in line for line in found)


def test_limits_hold_to_the_last_unit():
    loop = Loop(instructions=100, fmas=80, barriers=1, wide_loads=2, slow_loads=0)
    good = Kernel(256, 4096, 32 * 1024, 0, 128, loop)

    def faults_with(**changes):
        kernel = dataclasses.replace(good, **changes)
        entries = {"ct_gemm_128x128": Entry(256, kernel.argument_bytes)}
        return len(faults("gfx906", {"ct_gemm_128x128": kernel}, entries))

    assert faults_with() == 0
    assert faults_with(shared_bytes=32 * 1024 + 1) == 1
    assert faults_with(argument_bytes=4097) == 1
    assert faults_with(loop=dataclasses.replace(loop, fmas=79)) == 1
    assert faults_with(loop=None) == 1


@pytest.mark.parametrize(
    ("target", "missing"),
    dict(
        sm_70=0, compute_75=1, sm_120=2, gfx906=0, gfx90c=0, gfx90a=2, gfx1030=0, gfx1201=2
    ).items(),
)
def test_each_family_needs_its_own_matrix_entries(target, missing):
    entries = dict.fromkeys(["ct_gemm_f16", "ct_gemm_bf16"], Entry(256, 8))
    assert len(faults(target, {}, entries)) == missing


@pytest.mark.parametrize(
    ("kinds", "count"), [("other matrix", 0), ("matrix fma", 1), ("fma fma", 1)]
)
def test_a_matrix_instruction_must_be_inside_the_loop(kinds, count):
    before, inside = kinds.split()
    code = [Instruction(0, before), Instruction(1, inside), Instruction(2, target=1)]
    kernel = Kernel(256, 8, 0, 0, 128, main_loop(code))
    assert len(faults("sm_75", {"ct_gemm_f16": kernel}, {"ct_gemm_f16": Entry(256, 8)})) == count


def test_a_loop_counts_blocks_that_lie_outside_its_span():
    code = [
        Instruction(0, "fma"),
        Instruction(1, target=7),
        Instruction(2, "fma"),
        Instruction(3, "fma"),
        Instruction(4, target=1),
        Instruction(5, "fma"),
        Instruction(6, falls_through=False),
        Instruction(7, "barrier"),
        Instruction(8, target=2, falls_through=False),
    ]
    assert main_loop(code) == Loop(6, fmas=2, barriers=1, wide_loads=0, slow_loads=0)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_each_share_that_is_gated_names_real_entries():
    shares = [least_fma_share(name) for name in host_entries()]
    assert (shares.count(0.80), shares.count(0.65)) == (1, 7)
