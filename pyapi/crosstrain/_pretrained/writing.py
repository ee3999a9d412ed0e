"""The way back: a folder that transformers or timm loads."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from crosstrain._files import replacing
from crosstrain._pretrained import adapters, tensors
from crosstrain._pretrained.card import Card
from crosstrain._pretrained.folders import WEIGHTS
from crosstrain._training.process_group import current_process_group


def write_folder(model: Any, card: Card, folder: Path) -> None:
    if current_process_group().rank:
        return
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder}: expected a folder to write to, got a file.")
    layers = {layer.name: layer for layer in model.layers}
    arrays = {}
    for link in card.links:
        if link.layer not in layers:
            raise ValueError(
                f"save_pretrained: expected a layer named '{link.layer}', which is its name in "
                "the files. Give it that name again."
            )
        key = card.prefix * link.is_in_body + link.key
        value = adapters.merged_value(layers[link.layer], link.weight)
        arrays[key] = np.ascontiguousarray(value.transpose(np.argsort(link.axes)))
        if link.weight == "moving_mean":
            arrays[key.replace("running_mean", "num_batches_tracked")] = np.zeros((), np.int64)
    dtype = max(arrays.values(), key=np.size).dtype.name
    config = json.dumps(_config(card, dtype), indent=2) + "\n"
    tensors.write(folder / WEIGHTS, arrays, {"format": "pt"})
    for name, text in {**card.files, "config.json": config}.items():
        with replacing(folder / name) as file:
            file.write(text.encode())


def _config(card: Card, dtype: str) -> dict[str, Any]:
    config = dict(card.config)
    if "model_type" not in config:  # timm's
        return config | ({"label_names": card.labels} if card.labels else {})
    config.pop("dtype", None)
    config["torch_dtype"] = dtype  # which all versions of transformers read
    if card.labels:
        config["id2label"] = {str(index): name for index, name in enumerate(card.labels)}
        config["label2id"] = {name: index for index, name in enumerate(card.labels)}
    return config
