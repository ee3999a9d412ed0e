"""The Keras examples run as scripts, on little data, and learn."""

import runpy
import sys
from pathlib import Path

import numpy as np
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


@pytest.mark.parametrize("name", ["mnist_mlp", "mnist_convnet", "custom_layer", "distillation"])
def test_digits(run, name, capsys):
    accuracy = run(name, "--epochs", 2)["accuracy"]
    assert accuracy > 0.85
    assert f"Test accuracy: {accuracy:.2%}" in capsys.readouterr().out


def write_digits(root, images, labels):
    for digit in (0, 1, 4):
        (root / str(digit)).mkdir(parents=True)
        for index, image in enumerate(images[labels == digit][:48]):
            Image.fromarray(image).save(root / str(digit) / f"{index}.png")


def test_resnet(run, tmp_path):
    for part, split in zip(("train", "test"), _digits.load_data(), strict=True):
        write_digits(tmp_path / part, *split)
    assert run("resnet", tmp_path, "--batch-size", 16, "--image-size", 16)["accuracy"] > 0.85


def test_text_transformer(run, tmp_path, capsys):
    sentence = "she sells sea shells, "
    (tmp_path / "text.txt").write_text(sentence * 600)
    found = run("text_transformer", tmp_path / "text.txt", "--context", 12, "--width", 32)
    assert found["model"].history.history["val_accuracy"][-1] > 0.85
    assert sentence * 2 in capsys.readouterr().out.splitlines()[-1]


def test_image_folder(run, tmp_path):
    write_digits(tmp_path, *_digits.load_data()[0])
    assert run("image_folder", tmp_path, "--image-size", 16, "--epochs", 8)["accuracy"] > 0.85


def test_text_classifier(run, tmp_path, capsys):
    random = np.random.default_rng(0)
    for kind, word in dict(good="Wonderful!", bad="dreadful").items():
        (tmp_path / "texts" / kind).mkdir(parents=True)
        for index in range(80):
            words = random.permutation([word, *random.choice(["a", "film", "and", "it"], 5)])
            (tmp_path / "texts" / kind / f"{index}.txt").write_text(" ".join(words))
    found = run("text_classifier", tmp_path / "texts", "--length", 8, "--output", tmp_path / "m")
    assert found["accuracy"] == 1
    assert capsys.readouterr().out.endswith(" is good\n")


def test_vae(run, tmp_path):
    found = run("vae", "--epochs", 3, "--output", tmp_path / "digits.png")
    mean = found["train"].mean(0).clip(1e-4, 1 - 1e-4)
    test = found["test"]
    without_a_code = -(test * np.log(mean) + (1 - test) * np.log(1 - mean)).sum(1).mean()
    assert found["figures"]["loss"] < 0.9 * without_a_code
    assert Image.open(tmp_path / "digits.png").size == (224, 224)


def test_wgan_gp(run, tmp_path):
    small = "--epochs", 4, "--samples", 320, "--batch-size", 8, "--width", 4
    found = run("wgan_gp", *small, "--output", tmp_path / "digits.png")
    assert found["drawn"].mean() < -0.4  # it starts at 0, and the digits' is -0.74
    assert Image.open(tmp_path / "digits.png").size == (224, 224)
