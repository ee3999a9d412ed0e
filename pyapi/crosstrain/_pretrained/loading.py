"""Builds the model that a folder describes, and gives it the folder's weights."""

import copy
import dataclasses
import json
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain import initializers, layers
from crosstrain._imagenet import imagenet_classes
from crosstrain._keras import checks
from crosstrain._keras.engine.weight import blank_weights
from crosstrain._pretrained import images, tensors, vocabularies
from crosstrain._pretrained.builder import Builder, Family
from crosstrain._pretrained.card import Card
from crosstrain._pretrained.families import FAMILIES, TIMM
from crosstrain._pretrained.folders import Folder, parsed
from crosstrain._pretrained.model import PretrainedModel
from crosstrain._pretrained.settings import Settings

# Counters, masks and tables that PyTorch saves with the weights, and that follow from the config.
_BUFFERS = re.compile(
    r"(.*\.(num_batches_tracked|rotary_emb\.inv_freq)|rotary_emb\.inv_freq"
    r"|embeddings\.(position|token_type)_ids|h\.\d+\.attn\.(masked_)?bias)"
)
_HEAD_FIELDS = (
    *("id2label", "label2id", "num_labels", "_num_labels", "problem_type"),
    *("label_names", "label_descriptions"),
)
_PREPROCESSOR = "preprocessor_config.json"


def load(
    name_or_folder: str | os.PathLike[str],
    *,
    num_classes: int | None = None,
    labels: Sequence[str] | None = None,
    task: str | None = None,
    dtype: Any = None,
    image_size: int | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
) -> PretrainedModel:
    """A model from the Hugging Face Hub, or from a folder of config.json and safetensors.

    It has the head that it was published with, and gives logits. `num_classes`, or `labels` for
    the classes' names, puts on a new head. `task` chooses another kind of head: "classify",
    "classify_tokens", "answer", "fill_mask", "generate", or "features" for none. `dtype` is a
    policy, such as "mixed_bfloat16". `revision` and `token` go to huggingface_hub.

        model = pretrained.load("distilbert/distilgpt2")
        print(model.generate("The river", max_new_tokens=30))
    """
    folder = Folder(name_or_folder, revision, token)
    blank = Blank(folder, num_classes, labels, task, dtype, image_size)
    blank.fill()
    return blank.model


class Blank:
    """The model before any weights are fetched. They take no memory until `fill`."""

    def __init__(
        self,
        folder: Folder,
        num_classes: int | None = None,
        labels: Sequence[str] | None = None,
        task: str | None = None,
        dtype: Any = None,
        image_size: int | None = None,
    ) -> None:
        self._folder = folder
        self._config = config = Settings(folder.json("config.json"), f"{folder.name}/config.json")
        self._family = family = _family_of(config)
        self._files = files = folder.companions()
        if labels is not None and num_classes is None:
            num_classes = len(labels)
        own_task = _task_of(config, family, is_needed=task is None and num_classes is None)
        task = _chosen_task(task, own_task, family, num_classes)
        self._has_new_head = num_classes is not None or (task == "answer" and task != own_task)
        classes, names = 0, None
        if num_classes is not None:
            classes = checks.count("load", "num_classes", num_classes)
        elif task.startswith("classify"):
            classes, names = _classes_of(config)

        self._builder = b = Builder(config, task, classes, dtype)
        ends: list[int] = []
        if family.takes_images:
            b.preprocessor = self._preprocessor(image_size)
        elif image_size is not None:
            raise ValueError(f"load: '{folder.name}' takes text. Remove image_size=.")
        else:
            ends = self._end_tokens()
            usual = dict(bert=[0], distilbert=[0], roberta=[1]).get(family.prefix[:-1], ends or [0])
            has_own = config.get("pad_token_id", -1) != -1
            b.padding = config.count("pad_token_id", least=0) if has_own else usual[0]
            if config.get("model_type") == "bert":
                b.separator = vocabularies.separator_of(files, folder.name)
        with blank_weights():
            outputs = family.build(b)
        if outputs.dtype != "float32":
            outputs = layers.Identity(name="float32", dtype="float32")(outputs)

        prefix = "" if task == "features" else family.prefix
        card = Card(
            *(folder.name, task, self._new_config(), files, prefix, b.links, b.head, names),
            *(b.preprocessor, b.padding, b.limit, ends),
        )
        name = re.split(r"[/\\]", folder.name.rstrip("/\\"))[-1]
        self.model = PretrainedModel(b.inputs, outputs, card, name=name)
        if labels is not None:
            self.model.labels = labels

    def _companion(self, name: str) -> Settings:
        where = f"{self._folder.name}/{name}"
        return Settings(parsed(self._files.get(name, "{}"), where), where)

    def _end_tokens(self) -> list[int]:
        ends = self._companion("generation_config.json").get("eos_token_id")
        ends = self._config.get("eos_token_id", []) if ends is None else ends
        listed = ends if isinstance(ends, list) else [ends]
        return [checks.count(self._config.where, "eos_token_id", end, 0) for end in listed]

    def _preprocessor(self, side: int | None) -> images.ImagePreprocessor:
        side = side if side is None else checks.count("load", "image_size", side)
        if self._family is TIMM:
            found = images.of_timm(self._config)
            return dataclasses.replace(found, size=(side, side)) if side else found
        if _PREPROCESSOR not in self._files:
            raise FileNotFoundError(
                f"{self._folder.name}: expected {_PREPROCESSOR}, which holds the images' size, "
                "mean and deviation, found none. Save the image processor to the folder too."
            )
        settings = self._companion(_PREPROCESSOR)
        if side:
            settings.fields = {**settings.fields, "size": side}
            self._files[_PREPROCESSOR] = json.dumps(settings.fields, indent=2)
        return images.of_transformers(settings, self._config.get("model_type"))

    def _new_config(self) -> dict[str, Any]:
        b, config = self._builder, copy.deepcopy(dict(self._config.fields))
        if self._has_new_head or not b.classes:
            config = {name: value for name, value in config.items() if name not in _HEAD_FIELDS}
        if self._family is TIMM:
            assert b.preprocessor
            inner = {k: v for k, v in config["pretrained_cfg"].items() if k not in _HEAD_FIELDS}
            inner |= dict(num_classes=b.classes, input_size=[3, *b.preprocessor.size])
            return config | dict(num_classes=b.classes, pretrained_cfg=inner)
        config["architectures"] = [self._family.classes[b.task]]
        if b.classes:
            config.setdefault("id2label", {str(n): f"LABEL_{n}" for n in range(b.classes)})
            if not self._family.takes_images:
                config["pad_token_id"] = b.padding
        return config

    def fill(self) -> None:
        """One tensor at a time, so that memory holds one copy of the model."""
        b, stored = self._builder, self._stored()
        weights = {
            link.key: next(w for w in b.made[link.layer].weights if w.name == link.weight)
            for link in b.links
        }
        new = set()
        if self._has_new_head:  # which keeps a published pooler, but never the last layer
            absent = (name for name in b.head if f"{name}.weight" not in stored)
            new = {b.head[-1], *absent}
        wanted = [link for link in b.links if link.layer not in new]
        self._check(wanted, weights, stored)
        for link in wanted:
            weights[link.key].assign(stored[link.key].read().transpose(link.axes))
        for link in b.links:
            if link.layer in new and link.weight == "kernel":
                weight = weights[link.key]
                weight.assign(initializers.RandomNormal(stddev=0.02)(weight.shape))

    def _stored(self) -> dict[str, tensors.Stored]:
        stored: dict[str, tensors.Stored] = {}
        for each in (x for path in self._folder.weight_files() for x in tensors.listed(path)):
            key = each.key.removeprefix(self._family.prefix)
            key = key.replace("LayerNorm.gamma", "LayerNorm.weight")
            key = key.replace("LayerNorm.beta", "LayerNorm.bias")
            if stored.setdefault(key, each) is not each:
                raise ValueError(f"{self._folder.name}: it holds the tensor '{key}' twice.")
        for twin, key in self._builder.twins.items():
            if (copy := stored.pop(twin, None)) is None or stored.setdefault(key, copy) is copy:
                continue
            if not np.array_equal(copy.read(), stored[key].read()):
                raise ValueError(
                    f"{self._folder.name}: config.json ties '{copy.key}' to '{stored[key].key}', "
                    "but they differ. Set tie_word_embeddings to false."
                )
        return stored

    def _check(
        self, wanted: list[tensors.Link], weights: dict[str, Any], stored: dict[str, tensors.Stored]
    ) -> None:
        where, prefix = self._folder.name, self._family.prefix
        if missing := [link for link in wanted if link.key not in stored]:
            names = tensors.some([prefix * link.is_in_body + link.key for link in missing])
            is_head = all(not x.is_in_body or x.layer in self._builder.head for x in missing)
            fix = "Pass num_classes= for a new head, or task='features'." * is_head
            raise ValueError(
                f"{where}: the weights lack {names}. {fix or 'They do not match config.json.'}"
            )
        if surplus := [
            each.key
            for key, each in stored.items()
            if key not in weights and not _BUFFERS.fullmatch(key) and not self._is_of_a_head(key)
        ]:
            raise ValueError(
                f"{where}: the weights hold {tensors.some(surplus)}, for which the model that "
                "config.json describes has no place."
            )
        for link in wanted:
            shape = tuple(weights[link.key].shape[axis] for axis in np.argsort(link.axes))
            if stored[link.key].shape != shape:
                raise ValueError(
                    f"{where}: by config.json, expected the shape {shape} for "
                    f"'{stored[link.key].key}', got {stored[link.key].shape}."
                )

    def _is_of_a_head(self, key: str) -> bool:
        """One that this model goes without."""
        layer = key.rpartition(".")[0]
        is_in_use = layer in self._builder.made and not self._has_new_head
        return key.startswith(self._family.head_keys) and not is_in_use


def _family_of(config: Settings) -> Family:
    kind = config.get("model_type")
    if config.get("auto_map"):
        raise ValueError(
            f"{config.where}: its auto_map names the repository's own code, which is never run."
        )
    config.choice("quantization_config", None)
    config.choice("pruned_heads", {})
    config.choice("add_cross_attention", False)
    if kind is None and config.get("architecture"):
        return TIMM
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise ValueError(
            f"{config.where}: model_type={kind!r} is not supported. These are: "
            f"{', '.join(FAMILIES)}, and timm's ResNets."
        )
    return FAMILIES[kind]


def _task_of(config: Settings, family: Family, is_needed: bool) -> str | None:
    """That of the published head."""
    if family is TIMM:
        return "classify" if _classes_of(config)[0] else "features"
    tasks = {name: task for task, name in family.classes.items()}
    if "BertModel" in tasks:
        tasks["BertForPreTraining"] = "fill_mask"
    names = config.get("architectures") or [family.classes["features"]]
    name = str(names[0] if isinstance(names, list) else names)
    if name not in tasks and is_needed:
        raise ValueError(
            f"{config.where}: the architecture '{name}' is not supported. These are: "
            f"{', '.join(tasks)}. For its body alone, pass task='features' or num_classes=."
        )
    return tasks.get(name)


def _chosen_task(task: str | None, own: str | None, family: Family, classes: int | None) -> str:
    if task is None:
        task = own if classes is None or own == "classify_tokens" else "classify"
    checks.choice("load", "task", task, family.classes)
    assert task
    if classes is not None and not task.startswith("classify"):
        raise ValueError(f"load: the task '{task}' has no classes. Remove num_classes and labels.")
    if classes is None and task.startswith("classify") and task != own:
        raise ValueError(f"load: a new head for '{task}' needs num_classes= or labels=.")
    return task


def _classes_of(config: Settings) -> tuple[int, list[str] | None]:
    if config.get("model_type") is None:
        inner = config.inner("pretrained_cfg")
        classes = config.count("num_classes", inner.get("num_classes", 1000), least=0)
        names = config.get("label_names", inner.get("label_names"))
        if names is None and classes == 1000 and str(inner.get("tag")).endswith("in1k"):
            names = [name for _, name in imagenet_classes()]
        is_list = isinstance(names, list) and len(names) == classes
        return classes, [str(name) for name in names] if is_list else None
    table = config.inner("id2label").fields
    if not table:
        return config.count("num_labels", 2), None
    if set(table) != {str(index) for index in range(len(table))}:
        raise ValueError(f"{config.where}: expected id2label to number its classes from 0.")
    return len(table), [str(table[str(index)]) for index in range(len(table))]
