"""Every case recorded from real Caffe. make_caffe_goldens.py describes the keys."""

import numpy as np
import pytest

from caffe.running import GOLDENS, assert_close, cases, curves, snapshot
from crosstrain import caffe
from crosstrain._caffe import commands


def test_all_cases_are_there():
    assert (len(cases("layer")), len(cases("solver"))) == (95, 33)


def parameters(net, prefix, side):
    return {
        f"{prefix}/{name}/{index}": getattr(blob, side).copy()
        for name, blobs in net.params.items()
        for index, blob in enumerate(blobs)
    }


def under(expected, prefix):
    return {k.removeprefix(prefix): v for k, v in expected.items() if k.startswith(prefix)}


@pytest.mark.parametrize("case", cases("layer"))
def test_layer(case, on_device):
    folder = GOLDENS / case
    expected = dict(np.load(folder / "expected.npz"))
    is_test = "phase: TEST" in (folder / "net.prototxt").read_text()
    net = caffe.Net(folder / "net.prototxt", caffe.TEST if is_test else caffe.TRAIN)
    if net.params:
        net.copy_from(folder / "weights.caffemodel")
    found = parameters(net, "param", "data")
    outputs = net.forward(**under(expected, "in/"))
    assert outputs.keys() == under(expected, "out/").keys()
    found |= {f"out/{name}": array for name, array in outputs.items()}
    found |= parameters(net, "param_after", "data")
    found["loss"] = sum(w * net.blobs[name].data.sum() for name, w in net.blob_loss_weights.items())
    for key, array in under(expected, "param/").items():
        expected.setdefault(f"param_after/{key}", array)
    if diffs := under(expected, "out_diff/"):
        for name, array in diffs.items():
            if not net.blob_loss_weights[name]:
                net.blobs[name].diff[...] = array
            found[f"out_diff/{name}"] = net.blobs[name].diff.copy()
        found |= {f"in_diff/{name}": array for name, array in net.backward().items()}
        found |= parameters(net, "param_diff", "diff")
    for key, array in expected.items():
        if not key.startswith("in/"):
            assert_close(found[key], array, key)


def check_solver(case, job, command):
    job(case)
    expected = dict(np.load("expected.npz"))
    log = command("train", "--solver=solver.prototxt", "--weights=init.caffemodel")
    found = curves(log) | snapshot("snap_iter_12")
    found["first_inputs"] = caffe.Net("net.prototxt", caffe.TRAIN).forward(["data"])["data"][:2]
    results = {key for key in expected if not key.startswith(("train_", "test_", "resume/"))}
    assert found.keys() == results
    for key in results:
        assert_close(found[key], expected[key], key)
    np.testing.assert_allclose(found["lr"], expected["lr"], rtol=2e-5)


@pytest.mark.parametrize("case", cases("solver"))
def test_solver(case, job, command):
    check_solver(case, job, command)


@pytest.mark.parametrize("case", ["solver_batchnorm_test_crop", "solver_clip_iter_size"])
def test_solver_on_each_backend(case, job, command, device, monkeypatch):
    monkeypatch.setattr(commands, "opened", lambda *_: device)
    check_solver(case, job, command)


@pytest.mark.parametrize("suffix", ["", ".h5"])
@pytest.mark.parametrize("case", ["solver_snapshot", "solver_snapshot_adam"])
def test_caffes_snapshot_resumes_as_if_never_stopped(case, suffix, job, command):
    job(case)
    expected = np.load("expected.npz")
    log = command(
        "train", "-solver", "solver.prototxt", "-snapshot", f"snap_iter_6.solverstate{suffix}"
    )
    for key, array in snapshot("snap_iter_12").items():
        assert_close(array, expected[key], key)
    for key, array in curves(log).items():
        assert_close(array, expected[key][-len(array) :], key)
