"""Several ranks must compute what one process does, and a fault must end them all."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpu.conftest import machine, sound_machine  # noqa: F401
from keras_api.small_models import assert_same_bits
from keras_api.twins import assert_all_close

HERE = Path(__file__).parent
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def obstacle():
    if not MPIEXEC:
        return "needs mpiexec: pip install mpi4py mpich"
    trial = subprocess.run([MPIEXEC, "-n", "1", "true"], capture_output=True, text=True, input="")
    return "Open MPI does not run as root" if "run as root" in trial.stderr else ""


pytestmark = pytest.mark.skipif(bool(OBSTACLE := obstacle()), reason=OBSTACLE)


def launch(ranks, job, folder, *arguments, two_hosts=False):
    """`ranks` is their number on the CPU, or each one's backend."""
    script = ["bash", HERE / "two_hosts.sh"]
    command = ["unshare", "-rn", *script, MPIEXEC] if two_hosts else [MPIEXEC]
    for backend in ["cpu"] * ranks if isinstance(ranks, int) else ranks:
        command += ["-n", "1", "env", f"CROSSTRAIN_BACKEND={backend}", "OPENBLAS_NUM_THREADS=1"]
        command += [*script, "rank"] * two_hosts
        command += [sys.executable, HERE / "jobs.py", job, folder, *arguments, ":"]
    return subprocess.run(command[:-1], capture_output=True, text=True, timeout=240, input="")


def succeed(*arguments, **keywords):
    done = launch(*arguments, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def results(folder, name, ranks):
    """Of rank 0, after checking that the others have the same bits."""
    first, *others = (
        list(np.load(folder / f"{name}.{rank}.npz").values()) for rank in range(ranks)
    )
    for other in others:
        assert_same_bits(other, first)
    return first


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    succeed(1, "train_all", folder)
    succeed(1, "resumable", folder, "-1")
    return lambda name: results(folder, name, 1)


def test_ranks_agree_under_each_policy(tmp_path):
    succeed(1, "train_in_16_bits", tmp_path)
    ulps = dict(mixed_bfloat16=2.0**-7, mixed_float16=2.0**-10)
    expected = {policy: results(tmp_path, policy, 1) for policy in ulps}
    succeed(3, "train_in_16_bits", tmp_path)
    for policy, ulp in ulps.items():
        # Both sides round, and at different places.
        assert_all_close(results(tmp_path, policy, 3), expected[policy], 2 * ulp)


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_end_on_the_weights_of_one_process(ranks, alone, tmp_path):
    done = succeed(ranks, "train_all", tmp_path)
    for name in ("convnet", "tagger", "adversaries"):
        assert_all_close(results(tmp_path, name, ranks), alone(name))
    count = results(tmp_path, "unsynchronized", ranks)[-2]
    assert count.tolist() == [7]  # the last rank's callback stopped them all after one batch
    assert f"Distributed over {ranks} ranks" in done.stdout
    assert (done.stdout.count("Epoch 1/2"), done.stderr) == (3, "")
    assert [path.name for path in tmp_path.glob("saved*")] == ["saved by 0"]


def test_unlike_backends_share_a_job(alone, sound_machine, tmp_path):  # noqa: F811
    sound_machine.install("cuda", sound_machine.target("sm_"))
    sound_machine.install("hip", sound_machine.target("gfx9"))
    done = succeed(["cpu", "cuda", "hip"], "train", tmp_path)
    assert_all_close(results(tmp_path, "convnet", 3), alone("convnet"))
    assert all(f"1 on {backend}:" in done.stdout for backend in ("cpu", "cuda", "hip"))
    assert "through the host, because the ranks are not all on one vendor's GPUs" in done.stdout


@pytest.mark.parametrize(
    ("cards", "error", "route"),
    [(2, 0, "by NCCL"), (2, 1, "because NCCL gave a wrong sum"), (1, 0, "share a GPU")],
)
def test_the_gpus_sum_only_if_they_can(cards, error, route, alone, sound_machine, tmp_path):  # noqa: F811
    sound_machine.install("cuda", ",".join([sound_machine.target("sm_")] * cards))
    path = os.pathsep.join([str(HERE / "mock_cupy"), *filter(None, [os.environ.get("PYTHONPATH")])])
    sound_machine.set(PYTHONPATH=path, MOCK_NCCL_ERROR=error)
    assert route in succeed(["cuda"] * 2, "train", tmp_path).stdout
    assert_all_close(results(tmp_path, "convnet", 2), alone("convnet"))


def kill_and_resume(folder, ranks_after, **keywords):
    assert launch(2, "resumable", folder, "2", **keywords).returncode != 0
    done = succeed(ranks_after, "resumable", folder, "-1", **keywords)
    assert "Epoch 2/4" not in done.stdout and "Epoch 4/4" in done.stdout
    return results(folder, "resumable", ranks_after), done.stdout


def test_a_killed_job_resumes_on_other_ranks(alone, tmp_path):
    assert_all_close(kill_and_resume(tmp_path, 3)[0], alone("resumable"))


def test_a_job_across_two_network_namespaces_resumes(alone, tmp_path):
    trial = "unshare -rnm sh -c 'ip link add type veth && mount -t sysfs none /sys'"
    if subprocess.run(trial, shell=True, capture_output=True).returncode:
        pytest.skip("needs `ip`, and the right to make network namespaces")
    weights, output = kill_and_resume(tmp_path, 2, two_hosts=True)
    assert_all_close(weights, alone("resumable"))
    assert int(output.split()[-1]) > 8 * 4 * 275  # each step's gradients went over the cable


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("exception", "a callback's own mistake"),
        ("exit", "rank 1 at 'its exit'"),
        ("model", "rank 1 at 'fit of a model of 353 weights"),
        ("data", "on 20 samples"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job(fault, cause, tmp_path):
    done = launch(2, "faulty", tmp_path, fault)
    assert done.returncode != 0
    assert cause in done.stderr
    assert ("Epoch" in done.stdout) == (fault in ("exception", "exit"))


def test_drift_is_noticed_and_undone(tmp_path):
    assert "drifted apart" in succeed(2, "meddle", tmp_path).stderr
    assert np.isfinite(results(tmp_path, "meddled", 2)[0]).all()
