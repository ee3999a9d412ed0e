"""Tiny models of each family, with random weights.

Running this file records transformers' and timm's configs, tensors' names and outputs for them.
The weights follow from those names, so the record is small, and the tests need neither library.
"""

import functools
import json
import re
import tempfile
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RECORD = Path(__file__).with_name("fixtures") / "tiny.json"
WORDS = ["[PAD]", "[UNK]", "[SEP]", "[CLS]", "[MASK]", "a", "b", "c", "d", "e", "f"]
IDS = np.array([[3, 5, 9, 2, 7, 6, 2], [3, 8, 10, 2, 0, 0, 0]], np.int32)
PROMPTS = [[3, 5, 9, 4, 7, 6, 1] * 3, [8]]
NEW_TOKENS = 12

_BLOCKS = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=24)
_BERT = dict(_BLOCKS, vocab_size=11, max_position_embeddings=10, pad_token_id=0)
_DISTILBERT = dict(vocab_size=11, max_position_embeddings=8, dim=16, n_layers=1, hidden_dim=24)
_ENDS = dict(vocab_size=11, bos_token_id=0, eos_token_id=0)
_GPT2 = dict(_ENDS, n_positions=300, n_embd=16, n_layer=2, n_head=2)
_LLAMA = _BLOCKS | _ENDS | dict(num_attention_heads=4, num_key_value_heads=2)
_LLAMA3 = dict(rope_type="llama3", rope_theta=50.0, factor=4.0, low_freq_factor=1.0)
_LLAMA3 |= dict(high_freq_factor=4.0, original_max_position_embeddings=48)
_RESNET = dict(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2])
CASES = {
    "BertForMaskedLM": _BERT,
    "BertForSequenceClassification": _BERT,
    "BertForQuestionAnswering": _BERT,
    "RobertaForMaskedLM": _BERT,
    "RobertaForSequenceClassification": _BERT,
    "DistilBertForMaskedLM": dict(_DISTILBERT, n_heads=2),
    "DistilBertForSequenceClassification": dict(_DISTILBERT, n_heads=2),
    "DistilBertForTokenClassification": dict(_DISTILBERT, n_heads=4),
    "GPT2LMHeadModel": _GPT2,
    "GPT2ForSequenceClassification": dict(_GPT2, pad_token_id=0),
    "LlamaForCausalLM": dict(_LLAMA, head_dim=6, rope_parameters=_LLAMA3),
    "Qwen2ForCausalLM": dict(_LLAMA, tie_word_embeddings=True),
    "ViTForImageClassification": dict(_BLOCKS, image_size=16, patch_size=8),
    "ResNetForImageClassification": _RESNET,
    "ResNetModel": dict(_RESNET, layer_type="basic"),
    "resnet18": None,
}
_IMAGES = dict(size=16, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.25])
_NOISE = np.random.RandomState(0).standard_normal(100_003).astype(np.float32)


@functools.cache
def record(name):
    return json.loads(RECORD.read_text())[name]


def tensor_for(key, shape):
    if key.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    noise = np.resize(np.roll(_NOISE, zlib.crc32(key.encode()) % len(_NOISE)), shape)
    if len(shape) > 1:
        return noise * np.float32(1.5 / np.sqrt(np.prod(shape[1:])))
    return 1 + 0.2 * np.tanh(noise) if re.search("(weight|var)$", key) else 0.1 * noise


def write(folder, config, shapes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {key: tensor_for(key, shape) for key, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    if config.get("model_type") in ("resnet", "vit"):
        (folder / "preprocessor_config.json").write_text(json.dumps(_IMAGES))
    elif "model_type" in config:
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    return folder


def folder_of(name, parent, **changes):
    return write(parent / name, record(name)["config"] | changes, record(name)["shapes"])


def inputs_for(name):
    if name.lower().startswith(("resnet", "vit")):
        return np.random.RandomState(1).randint(256, size=(2, 16, 16, 3)).astype(np.uint8)
    return IDS


def real_parts(outputs):
    """Without the steps that are padding, whose outputs mean nothing."""
    return outputs[IDS != 0] if outputs.ndim == 3 else outputs


def _recorded(name, folder):
    import timm
    import torch
    import transformers

    if CASES[name] is None:
        model = timm.create_model(name, num_classes=2)
        inner = dict(input_size=[3, 16, 16], mean=_IMAGES["image_mean"], std=_IMAGES["image_std"])
        config = dict(architecture=name, num_classes=2, pretrained_cfg=inner)
        shapes = {key: list(x.shape) for key, x in model.state_dict().items()}
        model.load_state_dict({k: torch.tensor(tensor_for(k, x)) for k, x in shapes.items()})
    else:
        from safetensors.numpy import load_file

        kind = getattr(transformers, name)
        kind(kind.config_class(**CASES[name])).save_pretrained(folder)
        config = json.loads((folder / "config.json").read_text())
        shapes = {k: list(x.shape) for k, x in load_file(folder / "model.safetensors").items()}
        model = kind.from_pretrained(write(folder, config, shapes))
    x, entry = torch.tensor(inputs_for(name)), dict(config=config, shapes=shapes)
    if x.ndim == 4:
        mean, deviation = (torch.tensor(_IMAGES[key]) for key in ("image_mean", "image_std"))
        outputs = model.eval()(((x / 255 - mean) / deviation).permute(0, 3, 1, 2))
    else:
        segments = torch.tensor([[0, 0, 0, 0, 1, 1, 1], [0] * 7])
        more = dict(token_type_ids=segments) if name.startswith("Bert") else {}
        outputs = model.eval()(x.long(), attention_mask=x != 0, **more)
    if name.endswith("Answering"):
        outputs = torch.stack([outputs.start_logits, outputs.end_logits], -1)
    outputs = outputs.pooler_output.flatten(1) if name == "ResNetModel" else outputs
    outputs = real_parts(getattr(outputs, "logits", outputs).detach().numpy())
    entry["outputs"] = outputs.astype(float).round(6).tolist()
    if name.endswith(("CausalLM", "LMHeadModel")):
        options = dict(max_new_tokens=NEW_TOKENS, do_sample=False, repetition_penalty=3.0)
        model.generation_config.eos_token_id = None
        entry["generated"] = [
            model.generate(torch.tensor([p]), **options)[0].tolist() for p in PROMPTS
        ]
    return json.dumps(entry, separators=(",", ":"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as parent:
        lines = [f'"{name}": {_recorded(name, Path(parent, name))}' for name in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
