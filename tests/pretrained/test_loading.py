"""Folders as people have them, and what is refused."""

import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from crosstrain import pretrained
from pretrained import tiny

BERT, GPT2, LLAMA = "BertForMaskedLM", "GPT2LMHeadModel", "LlamaForCausalLM"


def test_shards_of_16_bits_and_files_from_windows(tmp_path):
    folder = tiny.folder_of(BERT, tmp_path)
    expected = pretrained.load(folder)
    tensors = load_file(folder / "model.safetensors")
    places = {key: f"part-{index % 2}.safetensors" for index, key in enumerate(tensors)}
    for name in set(places.values()):
        own = {k: x.astype(ml_dtypes.bfloat16) for k, x in tensors.items() if places[k] == name}
        save_file(own, folder / name)
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps(dict(weight_map=places)))
    for path in (folder / "config.json", folder / "vocab.txt"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    model = pretrained.load(str(folder))
    for actual, exact in zip(model.get_weights(), expected.get_weights(), strict=True):
        np.testing.assert_array_equal(actual, exact.astype(ml_dtypes.bfloat16).astype(np.float32))
    np.testing.assert_array_equal(model.tokenizer(["A e", "d f"], ["c b", ""])[0], tiny.IDS[0])
    (folder / "part-1.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"part-1\.safetensors"):
        pretrained.load(folder)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (BERT, dict(model_type="t5"), "model_type='t5' is not supported"),
        (BERT, dict(architectures=["BertForMultipleChoice"]), "'BertForMultipleChoice'"),
        (BERT, dict(position_embedding_type="relative_key"), "position_embedding_type"),
        (BERT, dict(hidden_act="mish"), "hidden_act='mish'"),
        (BERT, dict(num_hidden_layers=3), "lack 'bert.encoder.layer.2"),
        (BERT, dict(num_hidden_layers=1), "hold 'bert.encoder.layer.1"),
        (BERT, dict(intermediate_size=8), r"shape \(8, 16\) for 'bert.encoder.layer.0"),
        (BERT, dict(num_attention_heads=3), "num_attention_heads to divide 16"),
        (GPT2, dict(scale_attn_by_inverse_layer_idx=True), "would change the result"),
        (GPT2, dict(auto_map={"AutoModel": "mine.Model"}), "never run"),
        (GPT2, dict(quantization_config={"bits": 4}), "quantization_config"),
        (GPT2, dict(n_layer="2"), "whole number"),
        (LLAMA, dict(rope_parameters={"rope_type": "yarn"}), "rope_type='yarn'"),
        (LLAMA, dict(tie_word_embeddings=True), "but they differ"),
    ],
)
def test_a_config_that_misfits_is_refused_by_name(name, changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pretrained.load(tiny.folder_of(name, tmp_path, **changes))


def test_files_that_are_no_weights(tmp_path):
    folder = tiny.folder_of(GPT2, tmp_path)
    weights = folder / "model.safetensors"
    for content, fix in ((weights.read_bytes()[:-9], "again"), (b"version https://git-", "lfs")):
        weights.write_bytes(content)
        with pytest.raises(ValueError, match=fix):
            pretrained.load(folder)
    weights.rename(folder / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match="never loaded"):
        pretrained.load(folder)
    with pytest.raises(FileNotFoundError, match="a model's folder"):
        pretrained.load(tmp_path / "absent")


def test_a_name_is_found_in_the_hubs_cache_offline(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    home, commit, entry = tmp_path / "models--someone--small", "a" * 40, tiny.record(GPT2)
    tiny.write(home / "snapshots" / commit, entry["config"], entry["shapes"])
    (home / "refs").mkdir()
    (home / "refs" / "v2").write_text(commit)
    assert pretrained.load("someone/small", revision="v2").task == "generate"
    with pytest.raises(OSError, match="no such folder, and the Hugging Face Hub did not give it"):
        pretrained.load("someone/small")


def test_loading_holds_one_copy(tmp_path):
    entry = tiny.record(GPT2)
    shapes = {k: [n * 16 if n % 16 == 0 else n for n in x] for k, x in entry["shapes"].items()}
    folder = tiny.write(tmp_path, entry["config"] | dict(n_embd=256), shapes)
    tracemalloc.start()
    model = pretrained.load(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * 4 * model.count_params()


def test_the_tokenizer_pads_and_cuts_only_when_told(tmp_path):
    tokenizer = pretrained.load(tiny.folder_of(BERT, tmp_path)).tokenizer
    assert tokenizer(["a ?", ""]).tolist() == [[3, 5, 1, 2], [3, 2, 0, 0]]
    assert tokenizer("a " * 20, max_length=4).tolist() == [[3, 5, 5, 2]]
    with pytest.raises(ValueError, match="Pass max_length=10"):
        tokenizer("a " * 20)
    with pytest.raises(TypeError, match="a string for text 1, got nan"):
        tokenizer(["a", float("nan")])


def test_a_folder_of_images_is_cropped_like_single_ones(tmp_path):
    preprocessor = pretrained.load(tiny.folder_of("ResNetModel", tmp_path)).preprocessor
    ramp = np.broadcast_to(np.arange(0, 240, 6, dtype=np.uint8), (18, 40))
    path = tmp_path / "images" / "ramps" / "one.PNG"
    path.parent.mkdir(parents=True)
    Image.fromarray(ramp).save(path)
    ((batch, _),) = preprocessor.dataset(tmp_path / "images", verbose=False)
    for pixels in (batch, preprocessor(path), preprocessor([ramp])):
        np.testing.assert_array_equal(pixels, np.stack([ramp[None, 1:17, 12:28]] * 3, -1))
