"""Caffe's batch size is per rank, so N ranks of 1/N the batch must match real Caffe's record."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from caffe.running import GOLDENS, assert_close, curves, edit, snapshot
from distribution.test_ranks import MPIEXEC, pytestmark  # noqa: F401
from gpu.conftest import machine, sound_machine  # noqa: F401

TRAIN = [sys.executable, "-m", "crosstrain", "train", "--solver", "solver.prototxt"]


def split_job(case, folder, monkeypatch):
    """Copies the case with a smaller batch, and returns how many ranks make up the old one."""
    shutil.copytree(GOLDENS / case, folder, dirs_exist_ok=True)
    monkeypatch.chdir(folder)
    text = Path("net.prototxt").read_text()
    batch = int(re.search(r"batch_size: (\d+)", text)[1])
    ranks = min(n for n in range(2, batch + 1) if batch % n == 0)
    edit("net.prototxt", f"batch_size: {batch}", f"batch_size: {batch // ranks}")
    return ranks


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, input="")
    assert done.returncode == 0, done.stderr
    expected, losses = np.load("expected.npz"), curves(done.stderr)["loss"][:-1]
    for key, array in snapshot("snap_iter_12").items():
        assert_close(array, expected[key], key)
    # The closing loss is of rank 0's batch alone.
    assert_close(losses, expected["loss"][-len(losses) - 1 : -1])
    return done.stderr


@pytest.mark.parametrize("case", ["solver_iter_size", "solver_data_hdf5"])
def test_ranks_match_caffe(case, tmp_path, monkeypatch):
    ranks = split_job(case, tmp_path, monkeypatch)
    log = check(MPIEXEC, "-n", str(ranks), *TRAIN, "--weights", "init.caffemodel")
    assert log.count("Starting Optimization") == 1


def test_ranks_resume_a_snapshot(tmp_path, monkeypatch):
    launcher = MPIEXEC, "-n", str(split_job("solver_snapshot", tmp_path, monkeypatch))
    check(*launcher, *TRAIN, "--weights", "init.caffemodel")
    Path("snap_iter_12.caffemodel").unlink()
    check(*launcher, *TRAIN, "--snapshot", "snap_iter_6.solverstate")


@pytest.mark.parametrize("gpus", ["1,0", "all"])
def test_the_gpu_flag_starts_the_ranks(gpus, sound_machine, tmp_path, monkeypatch):  # noqa: F811
    sound_machine.install("cuda", ",".join([sound_machine.target("sm_")] * 2))
    assert split_job("solver_sgd", tmp_path, monkeypatch) == 2
    log = check(*TRAIN, "--weights", "init.caffemodel", "--gpu", gpus)
    assert "Distributed over 2 ranks (2 on cuda" in log and "share a GPU" not in log
