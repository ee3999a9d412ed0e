"""The work on a model grows in step with its layers. It is counted in calls, and not timed."""

import cProfile
import pstats
import zipfile

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers


def chain(depth):
    return keras.Sequential([keras.Input((2,)), *(layers.Dense(2) for _ in range(depth))])


def residual(depth):
    x = start = keras.Input((2,))
    for _ in range(depth):
        x = x + layers.Dense(2)(x)
    return keras.Model(start, x)


def without_notes(path):
    """A config that has changed is read as Keras's own is."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("edited.keras", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name) + b" " * (name == "config.json"))
    return "edited.keras"


def calls_made(build, depth):
    counts = {}

    def counted(name, function, *arguments):
        with cProfile.Profile() as profile:
            result = function(*arguments)
        counts[name] = pstats.Stats(profile).total_calls
        return result

    model = counted("build", build, depth)
    model.compile("adam", "mse")
    counted("plan", model.train_on_batch, np.ones((2, 2)), np.ones((2, 2)))
    for name in ("m.safetensors", "m.keras"):
        counted(f"save {name}", model.save, name)
    for name in ("m.safetensors", without_notes("m.keras")):
        counted(f"load {name}", keras.models.load_model, name)
    counted("clone", keras.models.clone_model, model)
    counted("export", model.export, "m.onnx")
    return counts


@pytest.mark.parametrize("build", [chain, residual])
def test_five_times_the_layers_take_five_times_the_work(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, small, large = (calls_made(build, depth) for depth in (1, 12, 60))
    assert {name: large[name] / n for name, n in small.items() if large[name] > 5.5 * n} == {}
