"""Data files, checkpoints and bad input."""

import os
import pickle
import random
import re
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

from convnet.jobs import (
    PLAIN,
    classifier,
    costs,
    costs_in_tests,
    dump,
    saved,
    write_data,
    write_job,
)
from crosstrain._cli import main
from crosstrain._convnet.batches import Cropper, DataFolder, read_dictionary
from crosstrain._convnet.checkpoints import read_checkpoint
from crosstrain._convnet.trainer import Trainer

BODY = {
    "conv": (dict(type="conv", inputs="data", channels=3, filters=4, filterSize=3), PLAIN),
    "pool": (dict(type="pool", pool="max", inputs="conv", channels=4, sizeX=2, stride=2), {}),
    "drop": (dict(type="dropout", inputs="pool", neuron="relu"), dict(enable="true")),
}


@pytest.fixture
def job():
    write_job(classifier(BODY, "drop", epsW="linear[base=0.01;tgtFactor=10]", updatePeriod=4))
    return write_data(dtype=np.uint8)


def assert_same_arrays(first, second):
    assert saved(first).keys() == saved(second).keys()
    for name, array in saved(first).items():
        np.testing.assert_array_equal(array, saved(second)[name], name)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_a_stopped_run_resumes_bit_for_bit(number, status, job, train, monkeypatch):
    flags = "--epochs=3", "--mini=4", "--inner-size=6", "--test-freq=2"
    train(*flags, "--save-file=whole")
    assert os.listdir("whole") == ["3.2"]
    real = Trainer.train

    def interrupted(self, block, progress):
        if progress > 0.3:
            signal.raise_signal(number)
        return real(self, block, progress)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train", interrupted)
        train(*flags, status=status)
    assert os.listdir("out") == ["2.1"]
    os.remove("layers.cfg")
    monkeypatch.chdir("data")
    assert main(["train", "-f", "../out"]) == 0
    assert_same_arrays("../whole", "../out")


def test_save_path_makes_a_folder_and_test_batches_take_turns(job, train):
    output = train(
        "--save-file=", "--save-path=a/b", "--test-range=2-3", "--test-freq=1", "--epochs=2"
    )
    (folder,) = Path("a/b").iterdir()
    assert folder.name.startswith("ConvNet__")
    assert re.findall(r"(?m)^\d\.\d \(.*?%", output) == [
        f"{epoch}.{batch} ({25 * (2 * epoch + batch - 3)}.00%"
        for epoch in (1, 2)
        for batch in (1, 2)
    ]
    averages = costs(output, r"Averages-+\n")
    np.testing.assert_allclose(averages[1], costs_in_tests(output)[:2].mean(0), atol=2e-6)


def test_a_run_without_a_seed_draws_one_and_keeps_it(job, train, monkeypatch):
    monkeypatch.setattr("crosstrain._convnet.job.new_seed", lambda: 2**31 - 1)
    flags = "--layer-def=layers.cfg --layer-params=params.cfg --data-path=data --train-range=1-2"
    assert main(["train", *flags.split(), "--test-range=3", "--epochs=1", "--save-file=drawn"]) == 0
    train(f"--seed={2**31 - 1}")
    assert_same_arrays("drawn", "out")
    assert read_checkpoint("drawn/1.2").flags["seed"] == str(2**31 - 1)


def test_divergence_keeps_the_last_checkpoint(job, train):
    train()
    write_job(classifier(BODY, "drop", epsW=1e30, wc=1e30))
    assert "last good checkpoint is out/1.2" in train("--epochs=9", "--mini=2", status=1)
    assert os.listdir("out") == ["1.2"]


def test_weights_that_the_last_update_ruined_are_not_saved(job, train):
    train()
    write_job(classifier(BODY, "drop", epsW=1e38))
    # One step a batch, so no training cost has seen the new weights when they would be saved.
    train("--epochs=9", "--mini=1000", "--test-freq=1", status=1)
    assert os.listdir("out") == ["1.2"]


def test_gpu_flag_without_a_gpu_warns(job, train, monkeypatch):
    monkeypatch.delenv("CROSSTRAIN_BACKEND")
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "-1")
    assert "Running on the CPU in spite of --gpu=0" in train("--gpu=0")


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_cifars_usual_layout(protocol, job):
    batches, _ = job
    columns = DataFolder("data", [1, 2, 3])
    for number, name in ((1, "data_batch_1"), (2, "data_batch_2"), (3, "test_batch")):
        rows, labels = batches[number]
        entries = {b"data": rows, b"labels": list(labels), b"filenames": [b"x.png"]}
        Path("data", name).write_bytes(pickle.dumps(entries, protocol))
    dump("data/batches.meta", label_names=list("abcd"))
    folder = DataFolder("data", [1, 2, 6])
    expected = batches[3][0].reshape(-1, 3, 8, 8).transpose(0, 2, 3, 1)
    for batch in (folder.batches[6], columns.batches[3]):
        np.testing.assert_array_equal(batch.images, expected)
        np.testing.assert_array_equal(batch.labels, batches[3][1])
    mean = np.vstack([batches[1][0], batches[2][0]]).mean(0).reshape(3, 8, 8).transpose(1, 2, 0)
    np.testing.assert_allclose(folder.mean([1, 2]), mean, rtol=1e-6)


def test_python_2_pickle():
    Path("old").write_bytes(
        b"\x80\x02}U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x02K\x02\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff"
        b"\xffJ\xff\xff\xff\xffK\x00tb\x88U\x04\x01\x80\xfe\xfftbs."
    )
    assert read_dictionary("old", "data")["data"].tolist() == [[1, 254], [128, 255]]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"cos\nmkdir\n(S'made'\ntR.", "asks to run os.mkdir"),
        (pickle.dumps({"data": np.array([None])}), "not of numbers"),
        (b"cnumpy\ndtype\n}b.", "not an array"),
        (b"\x80\x05\x96" + struct.pack("<Q", 2**40), "cut short"),
        (b"\x80\x02]r\xff\xff\xff\xff.", "holds a list"),
        (b"", "cut short"),
    ],
)
def test_pickles_hold_only_data(content, reason, job, train):
    Path("data/data_batch_1").write_bytes(content)
    assert re.search(f"data_batch_1: .*{reason}", train(status=1))
    assert not os.path.exists("made")


def test_training_crops_reach_every_place_both_ways():
    images = np.broadcast_to(np.arange(16).reshape(4, 4, 1), (300, 4, 4, 1))
    crops = Cropper(4, 2, True, 1).for_training(images, np.random.default_rng(0))
    places = [images[0, y : y + 2, x : x + 2] for y in range(3) for x in range(3)]
    expected = {tuple(place[:, ::way].flat) for place in places for way in (1, -1)}
    assert {tuple(crop.flat) for crop in crops} == expected


def test_a_folder_without_its_files_is_refused(job, train, capsys):
    train()
    assert main(["train", "--load-file=out", "--epochs=2", "--layer-path=elsewhere"]) == 1
    assert "--layer-params" in capsys.readouterr().err


def test_files_as_people_save_them(job, train):
    train("--save-file=plain")
    Path("mon modèle").mkdir()
    for name in ("layers.cfg", "params.cfg"):
        text = (
            Path(name)
            .read_text()
            .replace("\n", " # é\r\n\t")
            .replace("filterSize=", "FILTERSIZE =\t")
        )
        Path("mon modèle", name).write_text(f"\ufeff; first\r\n{text}\r\n\r\n", "utf-8")
    train("--layer-path=mon modèle")
    assert_same_arrays("plain", "out")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("layers", "filterSize=3", "filtreSize=3", r"cfg:14: .*Did you mean 'filterSize'"),
        ("layers", "type=conv", "type=cnv", r"cfg:10: .*Did you mean 'conv'"),
        ("layers", "type=conv", "type=cnorm", r"cfg:10: .*cnorm: it is not supported"),
        ("layers", "inputs=conv", "inputs=comv", r"cfg:19: .*Did you mean 'conv'"),
        ("layers", "inputs=data", "inputs=pool", r"cfg:11: .*cycle"),
        ("layers", "filters=4", "filters=4,4", r"cfg:13: .*for each of 1 inputs"),
        ("layers", "filters=4", "filters=999999999", r"cfg:9: .*elements"),
        ("layers", "filters=4", "filters=4\ninitWFunc=os.system", r"cfg:14: .*not supported"),
        ("layers", "channels=4", "channels=5", r"cfg:20: .*It has 4"),
        ("layers", "neuron=relu", "neuron=tanh", r"cfg:27: .*tanh\[a,b\]"),
        ("layers", "outputs=4", "outputs=2", r"has the label 3"),
        ("layers", "[pool]", "[conv]", r"cfg:16: .*twice"),
        ("layers", "[pool]", "pool", r"cfg:16: expected \[name\]"),
        ("params", "momW=0.9", "momW=0,9.x", r"cfg:4: .*expected a number"),
        ("params", "momB=0.8\n", "", r"params.cfg:1: .*momB is missing"),
        ("params", "[conv]", "[conv1]", r"cfg:1: .*Did you mean 'conv'"),
        ("params", "linear[", "linaer[", r"cfg:12: .*Did you mean 'linear'"),
    ],
)
def test_mistakes_name_their_line(file, old, new, message, job, train):
    path = Path(f"{file}.cfg")
    path.write_text(path.read_text().replace(old, new, 1))
    assert re.search(message, train(status=1))


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--train-range=1-999999999", "data_batch_4: cannot read"),
        ("--train-range=2-1", "such as 1-5"),
        ("--data-provider=image", "not supported"),
        ("--inner-size=9", "images' size, 8"),
        ("--load-file=params.cfg", "expected a checkpoint"),
        ("--load-file=data/batches.meta", "cuda-convnet's own checkpoints"),
        ("--save-file=params.cfg/x", "cannot write"),
        ("--test-only=1", "needs a checkpoint"),
        ("--solver=x", "flags of one"),
    ],
)
def test_bad_flags(flag, message, job, train):
    assert message in train(flag, status=1)


@pytest.mark.parametrize(
    "name", ["layers.cfg", "params.cfg", "data/data_batch_1", "data/batches.meta", "start/1.2"]
)
def test_fuzzed_files_train_or_are_refused(name, job, train, capsys):
    train("--save-file=start")
    flags = "--layer-def=layers.cfg --layer-params=params.cfg --data-path=data --train-range=1"
    flags += " --test-range=3 --epochs=1 --save-path=runs --seed=1"
    words = ["-f", "start", "--test-only"] if name.startswith("start") else flags.split()
    assert main(["train", *words]) == 0
    original, chance, refused = Path(name).read_bytes(), random.Random(name), 0
    for _ in range(25):
        at = chance.randrange(chance.choice([200, len(original)]))
        patch = chance.choice([b"", b"0", b"-", b"99", b"\n", b",", chance.randbytes(2)])
        Path(name).write_bytes(original[:at] + patch + original[at + chance.randrange(3) :])
        refused += main(["train", *words])
        assert "Traceback" not in capsys.readouterr().err
    assert refused
