"""Finds and runs the compilers' tools."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_REMEDIES = {
    "cuobjdump": "pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm",
    "llvm-objdump": "apt install llvm-22",
    "llvm-readelf": "apt install llvm-22",
    "cmake": "pip install cmake ninja",
}


class ToolError(Exception):
    """A tool is missing, fails, or prints something that can't be understood."""


def _search_path() -> str:
    from_pip = Path(sysconfig.get_path("purelib")).glob("nvidia/cu*/bin")
    scripts = sysconfig.get_path("scripts")
    return os.pathsep.join([os.environ.get("PATH", ""), scripts, *map(str, from_pip)])


def find_tool(tool: str) -> str | None:
    # Distributions put the version in the names of LLVM's tools. The newest knows the most GPUs.
    versions = range(30, 14, -1) if tool.startswith("llvm-") else ()
    names = [*(f"{tool}-{version}" for version in versions), tool]
    return next(filter(None, (shutil.which(name, path=_search_path()) for name in names)), None)


def run(tool: str, *arguments: str | Path) -> str:
    program = find_tool(tool)
    if program is None:
        raise ToolError(f"{tool} was not found. Try: {_REMEDIES.get(tool, 'installing it')}")
    result = subprocess.run(
        [program, *arguments],
        capture_output=True,
        text=True,
        env={**os.environ, "PATH": _search_path()},
    )
    if result.returncode != 0:
        raise ToolError(f"{tool} failed:\n{result.stdout[-4000:]}{result.stderr[-4000:]}")
    return result.stdout
