"""The ResNet-18 example computes PyTorch's logits, and fine-tunes. Nothing is downloaded."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import crosstrain
from keras_api.resnet18_reference import LOGITS, pixels, small_tensors

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pretrained_resnet18.py"))


def cached_tensors():
    hub = pytest.importorskip("huggingface_hub")
    path = hub.try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors")
    if not isinstance(path, str):
        pytest.skip("the real weights are not in the cache: run the example once")
    return load_file(path)


@pytest.mark.parametrize(
    ("name", "tensors", "size"), [("small", small_tensors, 64), ("real", cached_tensors, 224)]
)
def test_its_logits_are_pytorchs(name, tensors, size):
    logits = EXAMPLE["resnet18"](tensors(), size)(pixels(size))
    np.testing.assert_allclose(logits, np.load(LOGITS)[name], 0, 1e-3)


def test_it_fine_tunes_on_a_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_file(small_tensors(), "small.safetensors")
    for part, kind, index in np.ndindex(2, 2, 32):
        folder = Path(("train", "test")[part], str(kind))
        folder.mkdir(parents=True, exist_ok=True)
        image = np.roll(pixels(32)[0], 2 * index + part, 1) * np.roll([1, 0.2, 0.2], kind)
        Image.fromarray(image.astype(np.uint8)).save(folder / f"{index}.png")
    words = ". --weights small.safetensors --image-size 32 --batch-size 16 --epochs 8"
    monkeypatch.setattr(sys, "argv", ["example", *words.split()])
    EXAMPLE["main"]()
    assert float(capsys.readouterr().out.rpartition("Test accuracy: ")[2].strip("%\n")) > 90
    first = crosstrain.saving.load_model("resnet18.keras").get_weights()[0]
    assert 0 < np.abs(first - small_tensors()["conv1.weight"].transpose(2, 3, 1, 0)).max() < 0.02
