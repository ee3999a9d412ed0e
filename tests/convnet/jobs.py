"""Writes small cuda-convnet jobs, and reads what they leave."""

import pickle
import re
from pathlib import Path

import numpy as np

from crosstrain._convnet.checkpoints import find_checkpoint, read_checkpoint

SIDE, CLASSES = 8, 4
PLAIN = dict(epsW=0.01, epsB=0.02, momW=0.9, momB=0.8, wc=0.004)


def classifier(body, inputs="data", **tuning):
    """The layers of `body` between the data and a cost. Each is (definition, parameters)."""
    return {
        "data": (dict(type="data", dataIdx=0), {}),
        "labels": (dict(type="data", dataIdx=1), {}),
        **body,
        "scores": (dict(type="fc", inputs=inputs, outputs=CLASSES, initW=0.1), PLAIN | tuning),
        "probs": (dict(type="softmax", inputs="scores"), {}),
        "logprob": (dict(type="cost.logreg", inputs="labels,probs"), dict(coeff=1)),
    }


def write_job(layers):
    for index, path in enumerate(["layers.cfg", "params.cfg"]):
        sections = [
            f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in both[index].items())
            for name, both in layers.items()
            if both[index]
        ]
        Path(path).write_text("\n".join(sections))


def write_data(cases=10, dtype=np.float32):
    """Three batches in cuda-convnet's layout. Returns them, as rows, and their mean."""
    generator = np.random.default_rng(0)
    Path("data").mkdir()
    batches, width = {}, 3 * SIDE * SIDE
    for number in (1, 2, 3):
        rows = generator.uniform(0, 3, (cases, width)).astype(dtype)
        batches[number] = rows, generator.integers(CLASSES, size=cases)
        dump(f"data/data_batch_{number}", data=rows.T.copy(), labels=batches[number][1].tolist())
    mean = generator.uniform(1, 2, (width, 1)).astype(np.float32)
    dump("data/batches.meta", data_mean=mean, label_names=list("abcd"))
    return batches, mean.ravel()


def dump(path, protocol=2, **entries):
    Path(path).write_bytes(pickle.dumps(entries, protocol))


def saved(folder="out"):
    arrays = read_checkpoint(find_checkpoint(folder)).arrays
    return {name: array.astype(np.float64) for name, array in arrays.items()}


def costs(output, heading=r"\.\.\. "):
    """The loss and both errors, for each training batch or else each line after `heading`."""
    return np.array(re.findall(heading + r"logprob:  (\S+), (\S+), (\S+)", output), float)


def costs_in_tests(output):
    return costs(output, r"Test output=+\n")
