"""The manual's code runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

NO_DOWNLOADS = """
import os, shutil, sys
import numpy as np
import crosstrain
from crosstrain.datasets import _digits, fashion_mnist, mnist
mnist.load_data = fashion_mnist.load_data = _digits.load_data
"""
A_TRAINED_NET = f"""
from crosstrain import caffe
shutil.copy({str(ROOT / "examples/caffe_lenet/deploy.prototxt")!r}, ".")
start = caffe.Net("deploy.prototxt", caffe.TEST)
for weights, _ in start.params.values():
    weights.data[...] = np.random.default_rng(0).normal(0, 0.05, weights.data.shape)
start.save("trained.caffemodel")
images, one_hot = np.ones((3, 1, 28, 28)), np.eye(3, 10)
"""
NUMPY_FOR_CUPY = """
sys.modules["cupy"] = np
os.environ["CROSSTRAIN_BACKEND"] = "cpu"
x_train, y_train = np.ones((300, 4), "f"), np.ones((300, 2), "f")
model = crosstrain.Sequential([crosstrain.layers.Dense(3), crosstrain.layers.Dense(2)])
model.compile("sgd", "mse")
"""
TINY_MODELS = f"""
import functools, pathlib
sys.path.append({str(ROOT / "tests/pretrained")!r})
import tiny
def load(name, real=crosstrain.pretrained.load, **options):
    case = "DistilBertForMaskedLM" if "bert" in name else "LlamaForCausalLM"
    return real(tiny.folder_of(case, pathlib.Path()), **options)
crosstrain.pretrained.load = load
family = crosstrain.applications.mobilenet_v2
family.MobileNetV2 = functools.partial(family.MobileNetV2, weights=None)
"""
TRAINED = "int(model.optimizer.iterations) > 0"
# What a page's code takes as given, and what holds once it has run.
SETTINGS = {
    "README": (TINY_MODELS, TRAINED),
    "CONTRIBUTING": ("", "softsign([1]).numpy() == 0.5 and Scale(3)(np.ones(1)).numpy() == 3"),
    "caffe": (A_TRAINED_NET, "saliency.shape == images.shape and saliency.any()"),
    "custom-ops": ("", TRAINED),
    "data": ("", TRAINED),
    "datasets": ("", "x_train.shape[1:] == (28, 28)"),
    "distributed": ("", "keras.distribution.distribution().size == 1"),
    "export": ("", "os.path.getsize('model.onnx')"),
    "graph": ("", "int(optimizer.iterations) == 200"),
    "interop": (NUMPY_FOR_CUPY, "logits.shape == (256, 2) and kernel.shape == (3, 2)"),
    "keras": ("", TRAINED),
    "layers": ("", "features.shape == (None, 28, 28, 32)"),
    "mixed-precision": ("", TRAINED),
    "performance": ("", "'dense' in profile.by_layer() and os.path.getsize('step.json')"),
    "plots": ("", "os.path.getsize('curves.png') and os.path.getsize('model.png')"),
    "pretrained": (TINY_MODELS, "features.shape == (1, 1280) and os.path.isdir('tuned')"),
    "preprocessing": ("", TRAINED),
    "saving": ("", TRAINED),
    "steps": ("", TRAINED),
}


def prose_of(page):
    return re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text("utf-8"), flags=re.S)


def code_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    before, after = SETTINGS[page.stem]
    script = "\n".join([NO_DOWNLOADS, before, *code_of(page), f"assert {after}"])
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(path), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = prose_of(PAGES[0])
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
