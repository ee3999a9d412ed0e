"""Builds kernels.cu outside the project with the shipped CMake helper, and makes an op of it."""

import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

from crosstrain import custom
from crosstrain._runtime import code

_PROJECT = """cmake_minimum_required(VERSION 3.20)
project(trial LANGUAGES CXX)
find_package(crosstrain CONFIG REQUIRED)
crosstrain_add_kernels(trial SOURCE kernels.cu DESTINATION kernels)
"""
CMAKE = shutil.which("cmake") or shutil.which("cmake", path=Path(sys.executable).parent)


def build(folder, targets):
    (folder / "CMakeLists.txt").write_text(_PROJECT)
    shutil.copy(Path(__file__).with_name("kernels.cu"), folder)
    settings = [f"-Dcrosstrain_DIR={custom.cmake_folder()}", f"-DCROSSTRAIN_TARGETS={targets}"]
    for words in (
        ["-B", "build", *settings],
        ["--build", "build"],
        ["--install", "build", "--prefix", "."],
    ):
        done = subprocess.run([CMAKE, *words], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
    return folder / "kernels"


def launch(name, x, result, gradient=None, size=None):
    """As ct::launch would give it."""
    size = size or int(np.prod(x.shape))
    addresses = gradient.address if gradient else 0, x.address, result.address
    return name, (-(-size // 64), 1, 1), struct.pack("3Pq", *addresses, size)


def wave_op(folder):
    return custom.kernel_op(
        folder,
        lambda x, y: launch("wave_forward", x, y),
        lambda g, y, x, at_x: [launch("wave_backward", x, at_x, g)],
        name="wave",
    )


def standin_targets():
    """For each vendor, the last architecture that the package is built for."""
    return {each.backend: each.target for each in code.built() if "compute" not in each.target}
