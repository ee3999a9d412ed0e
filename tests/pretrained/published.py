"""Compares published models with transformers and timm. It downloads about 2.5 GB.

`make test` does not collect this file. Run: pytest -s tests/pretrained/published.py
"""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

import crosstrain as keras
from crosstrain import pretrained

IMAGES = ["timm/resnet18.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224"]
ENCODERS = [
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
]
DECODERS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
WITHOUT_TOKENIZER_JSON = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["The quick brown fox jumps over the lazy dog, naïvely.", "Rivers run to the sea"]
PAIRS = ["It was not lazy at all.", "They do"]
LIMIT = 1e-4


def pictures():
    """Smooth, and of sizes whose margins are odd."""
    random = np.random.default_rng(0)
    coarse = (Image.fromarray(random.integers(256, size=(9, 7, 3), dtype="uint8")) for _ in "ab")
    return [x.resize(size, 3) for x, size in zip(coarse, [(401, 300), (250, 333)], strict=True)]


def oracle_of(source):
    """The model and its preprocessing, from a name or a folder."""
    config = transformers.utils.cached_file(source, "config.json")
    with open(config, encoding="utf-8") as file:
        fields = json.load(file)
    if "model_type" not in fields:
        model = timm.create_model(
            f"{'hf-hub' if source in IMAGES else 'local-dir'}:{source}", pretrained=True
        )
        resize = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return model.eval(), lambda images: dict(x=torch.stack([resize(x) for x in images]))
    kind = getattr(transformers, fields["architectures"][0])
    model, report = kind.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
    assert not report["missing_keys"]
    if fields["model_type"] in ("resnet", "vit"):
        processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
        return model.eval(), lambda images: processor(images, return_tensors="pt")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return model.eval(), lambda *texts: tokenizer(*texts, padding=True, return_tensors="pt")


def logits_of(oracle, inputs):
    outputs = oracle(**inputs)
    return getattr(outputs, "logits", outputs)


def raw_inputs(name):
    return (pictures(),) if name in IMAGES else (TEXTS,) if name in DECODERS else (TEXTS, PAIRS)


def assert_close(what, actual, expected):
    expected = np.asarray(expected)
    error = np.abs(np.asarray(actual) - expected).max() / np.abs(expected).max()
    print(f"\n{what}: {error:.1e}", end="")
    assert error < LIMIT


@pytest.mark.parametrize("name", [*IMAGES, *ENCODERS, *DECODERS, WITHOUT_TOKENIZER_JSON])
def test_outputs(name):
    model, (oracle, prepare) = pretrained.load(name), oracle_of(name)
    x, inputs = (
        (model.tokenizer or model.preprocessor)(*raw_inputs(name)),
        prepare(*raw_inputs(name)),
    )
    with torch.no_grad():
        expected = logits_of(oracle, inputs).numpy()
    actual = model.predict(x, verbose=0)
    if model.tokenizer:
        np.testing.assert_array_equal(x, inputs["input_ids"])
    if actual.ndim == 3:
        counts = inputs["attention_mask"].numpy() == 1
        actual, expected = actual[counts], expected[counts]
    assert_close(f"{name} outputs", actual, expected)
    if name.startswith("timm/"):
        describe = timm.data.ImageNetInfo().index_to_description
        assert model.labels == [describe(index).split(",")[0] for index in range(1000)]
    elif model.task == "classify":
        assert model.labels == [oracle.config.id2label[n] for n in range(actual.shape[-1])]


def share_relu_branches(model, oracle, x):
    """A dozen of ResNet-50's ReLU inputs are zero to rounding, where either slope is right.

    They move PyTorch's float32 gradient 6e-3 from its own float64 one. So the oracle's ReLUs pass
    what ours pass, which may differ from their own choice only where the input is that small.
    """
    relus = [layer.output for layer in model.layers if isinstance(layer, keras.layers.ReLU)]
    outputs = iter(keras.Model(model.input, relus).predict(x, verbose=0) if relus else [])

    def passed(module, inputs, _):
        mask, (given,) = torch.tensor(next(outputs) > 0).permute(0, 3, 1, 2), inputs
        assert (given.abs() * (mask != (given > 0))).max() < 1e-5 * given.abs().max()
        return given * mask

    for module in oracle.modules() if relus else ():
        if isinstance(module, torch.nn.ReLU):
            module.inplace = False
            module.register_forward_hook(passed)


@pytest.mark.parametrize("name", [*IMAGES, *ENCODERS, *DECODERS])
def test_a_step_and_the_way_back(name, tmp_path):
    """Without dropout, whose draws differ, and with batch norms frozen, as fine-tuning has them."""
    keras.utils.set_random_seed(0)
    model = pretrained.load(name, **({} if name in DECODERS else dict(labels=["a", "b", "c"])))
    for layer in model._family():
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
        elif isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    model.save_pretrained(tmp_path / "before")
    oracle, prepare = oracle_of(str(tmp_path / "before"))
    x, inputs = (
        (model.tokenizer or model.preprocessor)(*raw_inputs(name)),
        prepare(*raw_inputs(name)),
    )
    y = np.array([2, 0])
    if name in DECODERS:
        x, y, inputs = x[:1, :-1], x[:1, 1:], dict(input_ids=torch.tensor(x[:1, :-1]).long())

    # Large, so that rounding the weights does not hide an error in their change.
    rate = 1.0 if name == "microsoft/resnet-50" else 0.1
    share_relu_branches(model, oracle, x)
    model.compile(keras.optimizers.SGD(rate), keras.losses.SparseCategoricalCrossentropy(True))
    loss = model.train_on_batch(x, y)
    for module in oracle.modules():
        module.requires_grad_(not isinstance(module, torch.nn.BatchNorm2d))
    logits = logits_of(oracle, inputs).flatten(0, -2)
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(y).long().flatten())
    expected.backward()
    assert_close(f"{name} loss", loss, expected.item())

    model.save_pretrained(tmp_path / "after")
    written, _ = oracle_of(str(tmp_path / "after"))
    changes, gradients = [], []
    for old, new in zip(oracle.parameters(), written.parameters(), strict=True):
        if old.grad is not None:
            changes.append((old - new).detach().numpy().ravel() / rate)
            gradients.append(old.grad.numpy().ravel())
    assert_close(f"{name} step", np.concatenate(changes), np.concatenate(gradients))
    with torch.no_grad():
        assert_close(f"{name} written", model.predict(x, verbose=0), logits_of(written, inputs))


@pytest.mark.parametrize("name", DECODERS)
def test_greedy_text(name):
    model, (oracle, prepare) = pretrained.load(name), oracle_of(name)
    prompts = [*TEXTS, "Once upon a time, " * 30]
    together = model.generate(prompts, 30)
    for prompt, text in zip(prompts, together, strict=True):
        inputs = prepare([prompt])
        expected = oracle.generate(**inputs, max_new_tokens=30, do_sample=False).numpy()
        np.testing.assert_array_equal(model.generate(inputs["input_ids"].numpy(), 30), expected)
        assert text == model.tokenizer.decode(expected)


def test_chat():
    name, messages = DECODERS[1], [dict(role="user", content="What is the capital of France?")]
    model, (oracle, _) = pretrained.load(name), oracle_of(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    ids = oracle.generate(**inputs, max_new_tokens=40, do_sample=False)[0]
    reply = tokenizer.decode(ids[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert model.chat(messages, 40) == reply
    assert "Paris" in reply


@pytest.mark.parametrize("name", [ENCODERS[1], ENCODERS[2], DECODERS[0]])
def test_a_vocabulary_alone_gives_the_same_tokens(name):
    files = pretrained.load(name)._card.files
    kind = json.loads(Path(hf_hub_download(name, "config.json")).read_text())["model_type"]
    names = ["vocab.txt"] if kind == "bert" else ["vocab.json", "merges.txt"]
    bare = {each: Path(hf_hub_download(name, each)).read_text("utf-8") for each in names}
    texts = [*TEXTS, " Éclair 東京 <mask> [MASK] 😀\n<|endoftext|>x"]
    whole, derived = (pretrained.Tokenizer(x, name, kind, 0, 512) for x in (files, bare))
    np.testing.assert_array_equal(derived(texts, texts), whole(texts, texts))
    assert derived.decode(whole(texts)) == whole.decode(whole(texts))
