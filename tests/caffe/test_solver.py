"""`crosstrain train`, `test` and `time`, beyond the reference cases."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from caffe.running import (
    FINETUNE,
    TRAIN,
    append,
    assert_close,
    assert_same_snapshots,
    curves,
    edit,
    layer,
    snapshot,
    write_net,
)
from crosstrain._caffe.data import feed
from crosstrain._caffe.passes import Training


def lines(log):
    """Without their times and speeds."""
    return re.findall(r"(?:loss|lr|accuracy) = .*", log)


@pytest.mark.parametrize("suffix", ["", ".h5"])
@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("solver_snapshot", "scale:", "mirror: true crop_size: 6 scale:"),
        ("solver_data_images", "batch_size", "shuffle: true rand_skip: 5 batch_size"),
        ("solver_data_hdf5", "batch_size", "shuffle: true batch_size"),
        ("solver_adadelta", "batch_size", "rand_skip: 5 batch_size"),
        ("solver_clip_iter_size", "scale:", "mirror: true scale:"),
    ],
)
def test_a_moved_snapshot_resumes_bit_for_bit(case, old, new, suffix, job, command):
    job(case)
    net = Path("net.prototxt").read_text().replace(old, new)
    dense = 'layer {\n  name: "innerproduct_score"'
    net = net.replace(dense, layer("Dropout", "p", "p", name="drop") + dense)
    Path("net.prototxt").write_text(
        net.replace("num_output", 'weight_filler { type: "msra" } num_output')
    )
    solver = Path("solver.prototxt").read_text().replace("snapshot: 6", "") + "average_loss: 4\n"
    Path("solver.prototxt").write_text(
        solver + "snapshot: 5\n" + "snapshot_format: HDF5" * bool(suffix)
    )
    whole = command(*TRAIN)
    last = [Path(f"snap_iter_12.{kind}{suffix}") for kind in ("caffemodel", "solverstate")]
    expected = [path.read_bytes() for path in last]
    os.mkdir("moved à")
    for kind in ("caffemodel", "solverstate"):
        shutil.move(f"snap_iter_5.{kind}{suffix}", f"moved à/best.{kind}{suffix}")
    resumed = lines(command(*TRAIN, f"--snapshot=moved à/best.solverstate{suffix}"))
    assert len(resumed) > 20
    assert resumed == lines(whole)[-len(resumed) :]
    assert [path.read_bytes() for path in last] == expected


@pytest.mark.parametrize(("policy", "bits"), [("mixed_bfloat16", 8), ("mixed_float16", 11)])
@pytest.mark.parametrize(
    "case", ["solver_batchnorm_test_crop", "solver_clip_iter_size", "solver_rmsprop"]
)
def test_a_policy_follows_float32_and_resumes_bit_for_bit(case, policy, bits, job, command):
    job(case)
    append("solver.prototxt", "snapshot: 5")
    wide = curves(command(*FINETUNE))["loss"]
    narrow = curves(command(*FINETUNE, f"--policy={policy}"))["loss"]
    assert 0 < np.abs(narrow - wide).max() < 16 * 2.0**-bits * wide.max()
    expected = Path("snap_iter_12.solverstate").read_bytes()
    command(*TRAIN, f"--policy={policy}", "--snapshot=snap_iter_5.solverstate")
    assert Path("snap_iter_12.solverstate").read_bytes() == expected
    command("time", "--model=net.prototxt", f"--policy={policy}", "--iterations=1")


def test_float16_skips_the_iterations_whose_gradients_overflow(job, command):
    job("solver_sgd")
    edit("net.prototxt", 'type: "SoftmaxWithLoss"', 'type: "SoftmaxWithLoss" loss_weight: 1e9')
    losses = curves(command(*FINETUNE, "--policy=mixed_float16"))["loss"]
    assert np.isfinite(losses).all()
    assert not any(
        x.any() for key, x in snapshot("snap_iter_12").items() if key.startswith("history")
    )


def test_a_new_batch_size_keeps_the_place_in_the_data(job, command):
    job("solver_data_hdf5")
    write_net(
        layer("HDF5Data", "", "label", 'hdf5_data_param { source: "train.txt" batch_size: 3 }')
    )
    append("solver.prototxt", "snapshot: 2")
    command(*TRAIN)
    edit("net.prototxt", "batch_size: 3", "batch_size: 2")
    log = command(*TRAIN, "--snapshot=snap_iter_2.solverstate")
    seen = np.array(re.findall(r"label = (\d)", log), float)
    np.testing.assert_array_equal(seen, np.resize(np.load("expected.npz")["train_labels"], 26)[6:])


def test_streamed_and_resident_data_agree(job, command, monkeypatch):
    job("solver_snapshot")
    expected = lines(command(*FINETUNE)), snapshot("snap_iter_12")
    monkeypatch.setattr(feed, "_LARGEST_RESIDENT", 0)
    monkeypatch.setattr(feed, "_load_whole", None)
    assert lines(command(*FINETUNE)) == expected[0]
    assert_same_snapshots(snapshot("snap_iter_12"), expected[1])


@pytest.mark.parametrize(
    ("number", "flags", "status", "saved"),
    [
        (signal.SIGINT, [], 0, [3]),
        (signal.SIGTERM, [], 143, [3]),
        (signal.SIGHUP, [], 0, [3, 12]),
        (signal.SIGINT, ["-sigint_effect=none"], 0, [12]),
        (signal.SIGHUP, ["--sighup_effect", "stop"], 0, [3]),
    ],
)
def test_signals(number, flags, status, saved, job, command, monkeypatch):
    job("solver_sgd")
    advance, calls = Training.advance, iter(range(1, 99))

    def interrupted(self, most):
        if next(calls) == 3:
            signal.raise_signal(number)
        return advance(self, most)

    monkeypatch.setattr(Training, "advance", interrupted)
    handler = signal.getsignal(number)
    command(*FINETUNE, *flags, status=status)
    assert {path.name for path in Path().glob("*.solverstate")} == {
        f"snap_iter_{n}.solverstate" for n in saved
    }
    assert signal.getsignal(number) is handler


def test_divergence_stops_and_keeps_the_last_good_snapshot(job, command):
    job("solver_sgd")
    solver = re.sub("base_lr: .*", "base_lr: 1e6\nsnapshot: 1", Path("solver.prototxt").read_text())
    Path("solver.prototxt").write_text(solver)
    (last,) = re.findall(r"last good snapshot is snap_iter_(\d+)", command(*FINETUNE, status=1))
    assert len(list(Path().glob("snap*"))) == 2 * int(last)
    assert all(np.isfinite(x).all() for x in snapshot(f"snap_iter_{last}").values())
    Path("solver.prototxt").write_text(solver.replace("base_lr: 1e6", "base_lr: 0"))
    log = command(*TRAIN, f"--weights=snap_iter_{last}.caffemodel")
    assert np.isfinite([float(x) for x in re.findall(r", loss = (\S+)", log)]).all()


@pytest.mark.parametrize(
    ("prefix", "stem"),
    [("", "solver"), ('snapshot_prefix: "a/b/c"', "a/b/c"), ('snapshot_prefix: "d/"', "d/solver")],
)
def test_snapshot_prefix_and_weights_in_the_solver(prefix, stem, job, command):
    job("solver_sgd")
    edit("solver.prototxt", 'snapshot_prefix: "snap"', f'{prefix} weights: "init.caffemodel"')
    command(*TRAIN)
    assert_close(snapshot(f"{stem}_iter_12")["history/0"], np.load("expected.npz")["history/0"])


def test_a_seed_repeats_a_run_on_dummy_data(command):
    shapes = "shape { dim: [4, 3] } shape { dim: [6] } shape { dim: 4 }"
    fillers = (
        'data_filler { type: "gaussian" } data_filler { type: "uniform" } data_filler { value: 1 }'
    )
    write_net(
        layer("DummyData", "", "x unused label", f"dummy_data_param {{ {shapes} {fillers} }}"),
        layer("Silence", "unused", ""),
        layer("InnerProduct", body="inner_product_param { num_output: 2 }"),
        layer("SoftmaxWithLoss", "y label", ""),
    )
    solver = 'net: "net.prototxt" base_lr: 0.5 lr_policy: "fixed" max_iter: 20 display: 10'
    losses = []
    for seed in (1, 1, 2**63 - 1):
        Path("solver.prototxt").write_text(f"{solver} solver_mode: CPU random_seed: {seed}")
        losses.append(curves(command(*TRAIN))["loss"].tolist())
    assert losses[0] == losses[1] != losses[2]
    assert losses[0][0] == pytest.approx(np.log(2), abs=1e-5)
    assert losses[0][-1] < 0.15


def test_several_test_nets_with_stages(job, command):
    job("solver_snapshot")
    append(
        "net.prototxt",
        layer("Power", "loss", "twice", 'power_param { scale: 2 } include { stage: "b" }'),
    )
    append(
        "solver.prototxt",
        'test_iter: 2 test_state { } test_state { stage: "b" } test_compute_loss: true',
    )
    log = command(*FINETUNE)
    expected = np.load("expected.npz")["test/loss"]
    assert_close(
        np.array(re.findall(r"Test net output #1: twice = (\S+)", log), float), 2 * expected
    )
    assert_close(np.array(re.findall(r"Test loss: (\S+)", log), float), expected.repeat(2))
    assert "Train net output #0: twice" in command(*FINETUNE, "-stage", "a,b")


def test_the_log_has_caffes_lines(job, command):
    job("solver_snapshot")

    def shapes(log):
        log = log[log.index("Starting Optimization") :]
        found = re.findall(r"(?m)^I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ (\S+\] .*)", log)
        kept = [line for line in found if not line.startswith(("data_layer", "blocking_queue"))]
        return [re.sub(r"(?<=[ (])-?\d[\d.e+-]*", "N", line) for line in kept]

    log = command(*FINETUNE, "-log_dir", "logs", "--alsologtostderr=1")
    assert shapes(log) == shapes(Path("train.log").read_text())
    assert next(Path("logs").iterdir()).read_text() == log


def test_devices(job, command, monkeypatch):
    job("solver_sgd")
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "-1")
    edit("solver.prototxt", "solver_mode: CPU", "solver_mode: GPU device_id: 1")
    assert re.search(
        r"(?m)^W.* CPU in spite of solver_mode: GPU: no GPU is usable", command(*FINETUNE)
    )
    assert "--gpu 0: no GPU is usable" in command(*FINETUNE, "-gpu", "0", status=1)
    assert "--gpu 0,1: no GPU is usable" in command(*FINETUNE, "--gpu=0,1", status=1)
    assert "different indices" in command(*FINETUNE, "--gpu=1,1", status=1)
    monkeypatch.setenv("CROSSTRAIN_BACKEND", "cpu")
    assert "in spite of" not in command(*FINETUNE)
    monkeypatch.setenv("CROSSTRAIN_BACKEND", "sim64")
    edit("solver.prototxt", "solver_mode: GPU", "solver_mode: CPU")
    assert "Use GPU. sim64" in command(*FINETUNE)


def test_test_command(job, command):
    job("solver_snapshot")
    log = command("test", "-model", "net.prototxt", "-weights=init.caffemodel", "--iterations", "2")
    expected = np.load("expected.npz")
    assert len(re.findall(r"\] Batch [01], (?:loss|accuracy) = ", log)) == 4
    for name in ("accuracy", "loss"):
        assert_close(float(re.findall(rf"\] {name} = (\S+)", log)[0]), expected[f"test/{name}"][0])


@pytest.mark.parametrize("case", ["solver_sgd", "layer_legacy_v1"])
def test_time_command(case, job, command):
    job(case)
    log = command("time", "--model=net.prototxt", "-iterations=3", "--trace=trace.json")
    times = {(n, way): float(t) for n, way, t in re.findall(r"(\S+)\t(\w+): (\S+) ms", log)}
    assert all(time > 0 for (name, _), time in times.items() if name.startswith("conv"))
    (total,) = re.findall(r"Average Forward-Backward: (\S+) ms", log)
    assert sum(times.values()) == pytest.approx(float(total), rel=1e-3)
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
