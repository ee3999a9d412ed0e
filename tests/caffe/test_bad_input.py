"""Files as people save them work, and wrong ones are refused with their place."""

import os
import random
import re
import shutil
from pathlib import Path

import lmdb
import pytest

from caffe.running import FINETUNE, GOLDENS, TRAIN, assert_same_snapshots, edit, snapshot
from crosstrain._cli import main


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_files_as_people_save_them(encoding, newline, job, command):
    job("solver_mean_file")
    command(*FINETUNE)
    expected = snapshot("snap_iter_12")
    os.rename("train_lmdb", "mes données")
    for path in map(Path, ("net.prototxt", "solver.prototxt")):
        text = path.read_text().replace("train_lmdb", "mes données").replace('"snap"', "'déjà vu'")
        text = "# été\n" + text.replace("\n", " # a {comment\n\t").replace(": ", ":\t") + "\n\n"
        path.write_text(text, encoding, newline=newline)
    command(*FINETUNE)
    assert_same_snapshots(snapshot("déjà vu_iter_12"), expected)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("solver", "base_lr", "base_rl", "unknown field 'base_rl'. Did you mean 'base_lr'"),
        ("solver", '"fixed"', '"fxed"', "Did you mean 'fixed'"),
        ("solver", '"fixed"', "fixed", "straight quotes"),
        ("solver", "CPU", "cpu", "Did you mean 'CPU'"),
        ("solver", "display: 1", 'type: "adam"', "Did you mean 'Adam'"),
        ("solver", "display: 1", "display: 1 display: 2", "given twice"),
        ("solver", "display: 1", "display: 1.5", "integer"),
        ("solver", "display", "\u200bdisplay", r"got \\u200b"),
        ("solver", "display", "\x1b[1mdisplay", r"got \\x1b"),
        ("solver", "display: 1", "iter_size: 0", "1 or more"),
        ("solver", "display: 1", "gamma: nan", "finite"),
        ("solver", "net.prototxt", "nett.prototxt", "relative to the working directory"),
        ("solver", '"snap"', '"net.prototxt/snap"', "cannot write snapshots"),
        ("net", '"ReLU"', '"Relu"', "Did you mean 'ReLU'"),
        ("net", '"ReLU"', '"Python"', "Python layers are not supported. .*HDF5"),
        ("net", '"Data"', '"WindowData"', "WindowData layers are not supported. .*ImageData"),
        ("net", "backend: LMDB", "backend: LEVELDB", "LevelDB is not supported. .*convert"),
        ("net", 'bottom: "data"', 'bottom: "dta"', "Did you mean 'data'"),
        ("net", 'bottom: "data"', 'bottom: "score"', "cycle"),
        ("net", 'top: "p"', 'top: "data"', "already made"),
        ("net", 'top: "p"', 'top: "p" top: "q"', "expected 1 'top'"),
        ("net", "kernel_size: 3 pad", "kernal_size: 3 pad", "Did you mean 'kernel_size'"),
        ("net", "pad: 1", 'weight_filler { type: "xaver" }', "Did you mean 'xavier'"),
        ("net", "pad: 1", "group: 2", "divides both"),
        ("net", "MAX", "MXA", "Did you mean 'MAX'"),
        ("net", "stride: 2", "stride: 0", "positive"),
        ("net", "scale:", "crop_size: 99 scale:", "no smaller than the crop"),
    ],
)
def test_a_mistake_names_its_line(file, old, new, message, job, command):
    job("solver_mean_file")
    path = Path(f"{file}.prototxt")
    line = path.read_text().partition(old)[0].count("\n") + 1
    edit(path, old, new)
    assert re.search(f"train: {path}:{line}: .*{message}", command(*FINETUNE, status=1))


@pytest.mark.parametrize(
    ("pattern", "new", "message"),
    [
        (r"batch_size: \d+", "batch_size: 4000000000", "2,147,483,647 elements"),
        (r"num_output: \d+", "num_output: 2000000000", "2,147,483,647 elements"),
        (r"pad: 1", "pad: 1000000000", "2,147,483,647 elements"),
        (r"kernel_size: 3 stride: 2", "kernel_size: 99", "does not fit"),
        (
            r"(?<=product_param { )num_output: \d+",
            "num_output: 1",
            r"record \d+ has the label [1-9]",
        ),
        (r'(?s)layer \{\n  name: "relu.*', "layer {" + " include {" * 5000, "net.prototxt"),
    ],
    ids=["batch", "outputs", "pad", "window", "label", "nesting"],
)
def test_sizes(pattern, new, message, job, command):
    job("solver_sgd")
    Path("net.prototxt").write_text(re.sub(pattern, new, Path("net.prototxt").read_text(), count=1))
    assert re.search(message, command(*TRAIN, status=1))


def test_a_net_larger_than_memory(job, command, monkeypatch):
    job("solver_sgd")
    monkeypatch.setattr("crosstrain._jobs.sizes.host_memory", lambda: 1 << 10)
    assert "Use smaller layers" in command(*TRAIN, status=1)


def test_a_label_that_the_net_computes(job, command):
    job("solver_sgd")
    shift = 'layer { type: "Power" bottom: "label" top: "label" power_param { shift: 9 } }'
    edit("net.prototxt", 'layer {\n  name: "relu', f'{shift} layer {{ name: "relu')
    assert "softmaxwithloss_loss: expected labels from 0" in command(*TRAIN, status=1)


def test_weights_that_match_nothing(job, command):
    job("solver_sgd")
    other = GOLDENS / "layer_bias" / "weights.caffemodel"
    assert "none of its layers (bias_y)" in command(*TRAIN, f"--weights={other}", status=1)
    assert "not both" in command(*FINETUNE, "--snapshot=x", status=1)
    assert "use --weights" in command(*TRAIN, "--snapshot=init.caffemodel", status=1)


def test_a_snapshot_of_another_solver(job, command):
    job("solver_snapshot_adam")
    edit("solver.prototxt", "Adam", "SGD")
    assert "expected 4 blobs" in command(*TRAIN, "--snapshot=snap_iter_6.solverstate", status=1)


def test_an_empty_database(job, command):
    job("solver_sgd")
    shutil.rmtree("train_lmdb")
    lmdb.open("train_lmdb").close()
    assert "train_lmdb: the database is empty" in command(*TRAIN, status=1)


def test_a_record_that_runs_off_the_end_of_the_database(job, command):
    job("solver_sgd")
    content = bytearray(Path("train_lmdb/data.mdb").read_bytes())
    content[content.index(b"00000003") - 6] = 0x40  # the third byte of the record's size
    Path("train_lmdb/data.mdb").write_bytes(content)
    assert "train_lmdb: expected an LMDB database" in command(*TRAIN, status=1)


BINARY_FILES = [
    "train_lmdb/data.mdb",
    "mean.binaryproto",
    *(f"snap_iter_6.{kind}{h5}" for kind in ("caffemodel", "solverstate") for h5 in ("", ".h5")),
]


def resuming(name):
    return [*TRAIN, "--snapshot=snap_iter_6.solverstate" + ".h5" * name.endswith(".h5")]


@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "noise"])
@pytest.mark.parametrize("name", BINARY_FILES)
def test_damaged_files(name, damage, job, command):
    job("solver_snapshot")
    content = Path(name).read_bytes()
    os.remove(name)
    if damage != "missing":
        noise = random.Random(0).randbytes(len(content))
        Path(name).write_bytes({"empty": b"", "cut": content[:-300], "noise": noise}[damage])
    assert name.split("/")[0] in command(*resuming(name), status=1).splitlines()[-1]
    assert not list(Path().glob("snap_iter_12*"))


@pytest.mark.parametrize("name", ["solver.prototxt", "net.prototxt", *BINARY_FILES])
def test_fuzzed_files_train_or_are_refused(name, job, capsys):
    job("solver_snapshot")
    edit("solver.prototxt", "max_iter: 12", "max_iter: 7 snapshot_after_train: false")
    assert main(resuming(name)) == 0
    original, chance, refused = Path(name).read_bytes(), random.Random(name), 0
    places = [at for at in range(len(original)) if any(original[max(at - 2, 0) : at + 1])]
    for _ in range(int(os.environ.get("CROSSTRAIN_FUZZ_ROUNDS", "15"))):
        content = bytearray(original)
        for at in chance.sample(places, 1 if name.endswith("txt") else 8):
            content[at] = chance.choice(b'0-{}":\n\xff' if name.endswith("txt") else range(256))
        os.remove(name)  # a new file, since the old one may still be mapped
        Path(name).write_bytes(content)
        refused += main(resuming(name))
        assert "Traceback" not in capsys.readouterr().err
    assert refused
