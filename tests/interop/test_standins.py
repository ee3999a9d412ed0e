"""The real cuda and hip backends, over the stand-in drivers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpu.conftest import lacking
from interop.building import standin_targets


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_gpu_arrays_and_custom_ops(sound_machine, kernel_folder, vendor):
    target = standin_targets().get(vendor) or lacking(f"GPU code for {vendor}")
    if not any(kernel_folder.glob(f"{target}.*")):
        pytest.skip("the kernels are built for this machine's own cards")
    paths = [Path(__file__).parents[1], *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    sound_machine.install(vendor, target, copies="log")
    sound_machine.set(CROSSTRAIN_BACKEND=vendor, PYTHONPATH=os.pathsep.join(map(str, paths)))
    command = [sys.executable, "-m", "interop.scenarios", sound_machine.root, kernel_folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
