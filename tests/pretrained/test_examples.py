"""The examples fine-tune tiny models, on files as people save them."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crosstrain import pretrained
from pretrained import tiny

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(example, model, words):
        path = EXAMPLES / f"pretrained_{example}.py"
        assert len(path.read_text().splitlines()) < 40
        folder = tiny.folder_of(model, tmp_path)
        monkeypatch.setattr(sys, "argv", [example, f"--model={folder}", *words.split()])
        return runpy.run_path(str(path))

    return run


def test_images(run, capsys):
    for kind, index in np.ndindex(2, 10):
        Path("images", name := ("red", "green")[kind]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20 + index, 20), name).save(f"images/{name}/{index}.png")
    run("resnet18", "ResNetModel", "images --epochs=8")
    assert "Test accuracy: 100.00%" in capsys.readouterr().out
    model = pretrained.load("resnet18-tuned")
    assert model.labels[np.argmax(model(model.preprocessor("images/red/0.png")))] == "red"


def test_a_table(run):
    rows = ['yes,"a, b"', "no ,c"] * 5
    Path("rows.csv").write_bytes("\r\n".join(["Label,Text", *rows, "", ","]).encode("utf-8-sig"))
    found = run("distilbert", "DistilBertForMaskedLM", "rows.csv --length=8")
    assert pretrained.load("distilbert-tuned").labels == ["no", "yes"]
    assert (found["x"][:, 1] == np.where(found["y"], 5, 7)).all()


def test_a_text(run):
    Path("text.txt").write_text("a b c d " * 40)
    found = run("gpt2_lora", "GPT2LMHeadModel", "text.txt --length=8 --epochs=4 --prompt=a")
    history = found["model"].history.history["loss"]
    assert history[-1] < history[0] and Path("lora.safetensors").exists()
