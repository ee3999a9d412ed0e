"""The Keras examples run as scripts, on little data, and learn."""

import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

import crosstrain
from crosstrain.datasets import _digits

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    monkeypatch.setattr(crosstrain.datasets.mnist, "load_data", _digits.load_data)
    return run


@pytest.mark.parametrize("name", ["mnist_mlp", "mnist_convnet", "custom_layer"])
def test_digits(run, name, capsys):
    accuracy = run(name, "--epochs", 2)["accuracy"]
    assert accuracy > 0.85
    assert f"Test accuracy: {accuracy:.2%}" in capsys.readouterr().out


def test_resnet(run, tmp_path):
    for part, (images, labels) in zip(("train", "test"), _digits.load_data(), strict=True):
        for digit in (0, 1, 4):
            folder = tmp_path / part / str(digit)
            folder.mkdir(parents=True)
            for index, image in enumerate(images[labels == digit][:48]):
                Image.fromarray(image).save(folder / f"{index}.png")
    assert run("resnet", tmp_path, "--batch-size", 16, "--image-size", 16)["accuracy"] > 0.85


def test_text_transformer(run, tmp_path, capsys):
    sentence = "she sells sea shells, "
    (tmp_path / "text.txt").write_text(sentence * 600)
    found = run("text_transformer", tmp_path / "text.txt", "--context", 12, "--width", 32)
    assert found["model"].history.history["val_accuracy"][-1] > 0.85
    assert sentence * 2 in capsys.readouterr().out.splitlines()[-1]
