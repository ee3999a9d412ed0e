"""Runs Caffe jobs in this process, and reads what they leave."""

import os
import re
from pathlib import Path

import numpy as np

from crosstrain._caffe import schema
from crosstrain._caffe.blobs import array_of

# Point this at the output of make_caffe_goldens.py to check another seed.
GOLDENS = Path(os.environ.get("CROSSTRAIN_CAFFE_GOLDENS") or Path(__file__).with_name("goldens"))

_CURVES = {
    "loss": r"\] Iteration \d+(?: \(.*\))?, loss = (\S+)",
    "lr": r"\] Iteration \d+, lr = (\S+)",
    "clipped_norm": r"\(L2 norm (\S+) >",
    "test/iter": r"Iteration (\d+), Testing net",
    "test/accuracy": r"Test net output #\d+: accuracy = (\S+)",
    "test/loss": r"Test net output #\d+: loss = (\S+)",
}


def cases(prefix):
    return sorted(path.name for path in GOLDENS.glob(f"{prefix}_*"))


def assert_close(actual, expected, name=""):
    assert np.shape(actual) == np.shape(expected), name
    tolerance = 1e-4 * max(1.0, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, 0, tolerance, equal_nan=False, err_msg=name)


def curves(log):
    found = {key: re.findall(pattern, log) for key, pattern in _CURVES.items()}
    return {key: np.array(values, float) for key, values in found.items() if values}


def snapshot(stem):
    layers = schema.Net.FromString(Path(f"{stem}.caffemodel").read_bytes()).layer
    history = schema.SolverState.FromString(Path(f"{stem}.solverstate").read_bytes()).history
    return {
        f"param/{layer.name}/{index}": array_of(blob)
        for layer in layers
        for index, blob in enumerate(layer.blobs)
    } | {f"history/{index}": array_of(blob) for index, blob in enumerate(history)}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def append(path, text):
    with open(path, "a") as file:
        file.write(text + "\n")


def layer(kind, bottoms="x", tops="y", body="", name=None):
    links = [f'bottom: "{each}"' for each in bottoms.split()]
    links += [f'top: "{each}"' for each in tops.split()]
    name = name or tops.replace(" ", "_") or kind
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {body} }}\n'


def write_net(*layers, **inputs):
    declared = [
        f'input: "{n}" input_shape {{ dim: {list(shape)} }}\n' for n, shape in inputs.items()
    ]
    Path("net.prototxt").write_text("".join([*declared, *layers]))
    return "net.prototxt"


def assert_same_snapshots(first, second):
    assert first.keys() == second.keys()
    for key, array in first.items():
        np.testing.assert_array_equal(array, second[key], key)


TRAIN = "train", "--solver=solver.prototxt"
FINETUNE = (*TRAIN, "--weights=init.caffemodel")
