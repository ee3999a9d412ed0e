"""What CMake decides to build, with scripts in the place of compilers and cards."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CMAKE, MAKE = shutil.which("cmake"), shutil.which("ninja") or shutil.which("make")
pytestmark = pytest.mark.skipif(not (CMAKE and MAKE), reason="needs CMake")

PROJECT = f"""
cmake_minimum_required(VERSION 3.20)
project(trial NONE)
set(PROJECT_SOURCE_DIR "{ROOT}")
set(CROSSTRAIN_LIBRARY_FOLDER lib)
include("{ROOT}/cmake/code_objects.cmake")
function(crosstrain_add_gpu_backend)
endfunction()
function(crosstrain_compile_kernels file)
  file(APPEND ${{CMAKE_BINARY_DIR}}/compiled "${{file}} ")
endfunction()
add_subdirectory("{ROOT}/cuda" cuda)
add_subdirectory("{ROOT}/hip" hip)
crosstrain_write_manifest()
"""

TWINS = [
    group.split(",")
    for group in re.findall(r"\w+(?:,\w+)+", (ROOT / "hip/targets.cmake").read_text())
]
NVCC_13 = {"nvcc": "echo release 13.0 sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120"}
OLD_HIPCC = {"hipcc": 'case "$*" in *gfx1[12]*|*gfx942*) exit 1; esac'}
CLANG = {"clang++-19": ""}
PASCAL = {"nvidia-smi": "echo 6.1; echo 6.1"}


@pytest.fixture
def configure(tmp_path):
    def configure(targets, programs, kfd_versions=()):
        """Each target's compiler, and what was left out; or CMake's complaint."""
        (tmp_path / "CMakeLists.txt").write_text(PROJECT)
        (tmp_path / "bin").mkdir()
        for name, script in {"nvidia-smi": "echo", **programs}.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        for number, version in enumerate(kfd_versions):
            (node := tmp_path / f"nodes/{number}").mkdir(parents=True)
            (node / "properties").write_text(f"simd_count 8\ngfx_target_version {version}\n")
        settings = dict(
            CMAKE_MAKE_PROGRAM=MAKE,
            CMAKE_FIND_ROOT_PATH=tmp_path,
            CMAKE_FIND_ROOT_PATH_MODE_PROGRAM="ONLY",
            Python_EXECUTABLE=sys.executable,
            CROSSTRAIN_KFD_NODES=tmp_path / "nodes",
        )
        done = subprocess.run(
            [CMAKE, "-B", "out", "-G", "Ninja" if MAKE.endswith("ninja") else "Unix Makefiles"]
            + [f"-D{name}={value}" for name, value in settings.items()],
            cwd=tmp_path,
            env=dict(PATH=f"{tmp_path}/bin:{os.environ['PATH']}", CROSSTRAIN_TARGETS=targets),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            return " ".join(done.stderr.split())
        manifest = json.loads((tmp_path / "out/code/manifest.json").read_text())
        assert all(f"left out {entry}" in done.stdout for entry in manifest["left_out"])
        built = {each["target"]: each["compiler"] for each in manifest["built"]}
        return built, "\n".join(manifest["left_out"])

    return configure


def test_with_no_gpu_compiler_it_builds_and_says_what_is_missing(configure):
    built, left_out = configure("", {})
    assert built == {}
    assert "sm_75, compute_80, sm_80: nvcc was not found" in left_out
    assert "gfx1201: no hipcc or clang" in left_out


def test_with_no_card_it_builds_each_familys_matrix_instructions(configure):
    built, left_out = configure("native", NVCC_13 | OLD_HIPCC | CLANG)
    assert built == {
        **dict.fromkeys(["compute_75", "sm_75", "compute_80", "sm_80"], "nvcc 13.0"),
        **dict.fromkeys(["gfx90a", "gfx1030"], "hipcc"),
        **dict.fromkeys(["gfx942", "gfx1100", "gfx1200", "gfx1201"], "clang++-19"),
    }
    assert left_out == ""


def test_native_builds_for_the_cards_seen(configure):
    built, left_out = configure("native", NVCC_13 | OLD_HIPCC | CLANG | PASCAL, [0, 90012, 110001])
    assert built == {"compute_30": "clang++-19", "gfx90c": "hipcc", "gfx1101": "clang++-19"}
    assert "sm_61: nvcc 13.0 does not build for that" in left_out


def test_all_leaves_out_what_no_compiler_knows(configure):
    built, left_out = configure("ALL", NVCC_13 | OLD_HIPCC)
    assert {"compute_75", "compute_80", "sm_75", "sm_80", "sm_120"} <= built.keys()
    assert {"gfx803", "gfx902", "gfx1036"} <= built.keys()
    assert not {"sm_50", "compute_30", "gfx1201"} & built.keys()
    assert all(name in left_out for name in ("sm_50", "compute_30", "gfx1201"))


def test_code_that_targets_share_is_compiled_once(configure, tmp_path):
    built, _ = configure("sm_75 sm_86 sm_90 sm_120 gfx1031 gfx1036 gfx1100", NVCC_13 | CLANG)
    assert len(built) == 8
    rules = (tmp_path / "out/compiled").read_text()
    assert rules.split() == ["compute_75.ptx", "compute_86.ptx", "gfx1031.co", "gfx1100.co"]


def test_no_source_tells_apart_the_targets_that_share_code():
    sources = "".join(
        path.read_text() for path in [*ROOT.glob("cuda/*.hpp"), *ROOT.glob("hip/*.hpp")]
    )
    generations = re.search(
        r"CT_CUDA_GENERATIONS ([^)]*)", (ROOT / "cuda/targets.cmake").read_text()
    )
    assert set(re.findall(r"__CUDA_ARCH__ *([<>=!]+ *\d+)", sources)) <= {
        f"{sign} {first}0" for first in generations[1].split() for sign in ("<", ">=")
    }
    assert not [name for group in TWINS for name in group if f"__{name}__" in sources]


@pytest.mark.skipif(not shutil.which("clang++-22"), reason="needs clang 22")
@pytest.mark.parametrize("group", TWINS, ids=lambda group: group[0])
def test_a_twins_code_is_what_the_compiler_would_make(tmp_path, group):
    def compiled(target):
        command = ["clang++-22", "-x", "hip", "--cuda-device-only", f"--offload-arch={target}"]
        command += ["-mcode-object-version=4", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib"]
        command += ["-fuse-cuid=none", "-O3", "-Ihip", "-Ibackends/include", "cmake/trial.cu"]
        subprocess.run([*command, "-o", tmp_path / target], cwd=ROOT, check=True)
        return (tmp_path / target).read_bytes()

    relabel = runpy.run_path(ROOT / "hip/relabel.py")["relabel"]
    first, last = compiled(group[0]), compiled(group[-1])
    assert first != last == relabel(first, last)


def test_a_list_may_be_typed_loosely(configure):
    built, _ = configure(" SM_90, gfx906;sm_86 gfx906\r\n", NVCC_13 | CLANG)
    assert sorted(built) == ["compute_86", "gfx906", "sm_86", "sm_90"]


@pytest.mark.parametrize(
    ("targets", "programs", "message"),
    [
        (
            "sm75",
            NVCC_13,
            "expected native, all, none, or a list such as 'sm_61;gfx1030', got 'sm75'",
        ),
        ("sm_61", NVCC_13, "cannot build sm_61: nvcc 13.0 does not build for that. CUDA 12.9"),
        ("sm_99", NVCC_13 | CLANG, "cannot build sm_99"),
        ("gfx1100", OLD_HIPCC, "cannot build gfx1100: no hipcc or clang"),
    ],
)
def test_a_listed_target_that_cannot_be_built_is_an_error(configure, targets, programs, message):
    assert message in configure(targets, programs)
