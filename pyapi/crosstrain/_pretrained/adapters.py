"""Files that hold only what LoRA trains."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import checks
from crosstrain._keras.engine.weight import Weight
from crosstrain._keras.layers.adapters import adapted_layers, layers_by_path, train_only
from crosstrain._keras.layers.lora import _Adaptable
from crosstrain._pretrained import tensors
from crosstrain._pretrained.folders import parsed
from crosstrain._training.process_group import current_process_group

_MANIFEST = "crosstrain_lora"


def save_lora(model: Any, filepath: str | os.PathLike[str]) -> None:
    """A safetensors file of the adapters, and of the layers that are trained whole."""
    layers = layers_by_path(model, "save_lora")
    adapted = adapted_layers(layers, needed_by="save_lora")
    arrays = {}
    for path, layer in layers.items():
        is_whole = path not in adapted and any(w.trainable for w in layer._own_weights())
        for name, weight in _weights(layer).items():
            if is_whole or weight.trainable or name.startswith("lora_"):
                arrays[f"{path}/{name}"] = weight.numpy()
    manifest = {path: [layer.lora_rank, layer.lora_alpha] for path, layer in adapted.items()}
    if not current_process_group().rank:
        tensors.write(Path(filepath), arrays, {_MANIFEST: json.dumps(manifest)})


def load_lora(model: Any, filepath: str | os.PathLike[str]) -> None:
    """Give the model the adapters of a file from `save_lora`. A misfit changes nothing."""
    path, layers = Path(filepath), layers_by_path(model, "load_lora")
    with tensors.opened(path) as file:
        text = (file.metadata() or {}).get(_MANIFEST)
    if text is None:
        raise ValueError(f"{path}: expected a file from save_lora(), got other tensors.")
    manifest, stored = parsed(text, str(path)), {x.key: x for x in tensors.listed(path)}
    present = {name: [x.lora_rank, x.lora_alpha] for name, x in adapted_layers(layers).items()}
    if present and present != manifest:
        raise ValueError(f"{path}: {model._where} has other adapters. Load the model afresh.")
    shapes = {f"{p}/{n}": w.shape for p, x in layers.items() for n, w in _weights(x).items()}
    for name, entry in manifest.items():
        layer = layers.get(name)
        if not (isinstance(layer, _Adaptable) and isinstance(entry, list) and len(entry) == 2):
            raise ValueError(f"{path}: it adapts a layer '{name}', which {model._where} lacks.")
        rank = checks.count(str(path), "a rank", entry[0])
        checks.number(str(path), "lora_alpha", entry[1])
        *rows, columns = layer._base.shape
        for part, shape in dict(a=(*rows, rank), b=(rank, columns)).items():
            shapes[key := f"{name}/lora_{layer._adapts}_{part}"] = shape
            if key not in stored:
                raise ValueError(f"{path}: the file lacks '{key}'. Use another copy.")
    for key, each in stored.items():
        if shapes.get(key) != each.shape:
            raise ValueError(
                f"{path}: it holds '{key}' of shape {each.shape}, where {model._where} has "
                f"{shapes.get(key, 'none')}. Load the model as it was for training, head included."
            )
    arrays = {key: each.read() for key, each in stored.items()}
    for name, (rank, alpha) in ({} if present else manifest).items():
        layers[name].enable_lora(rank, alpha)
    owners = {key.rpartition("/")[0] for key in arrays}
    train_only(model, {layers[x] for x in manifest}, {layers[x] for x in owners - {*manifest}})
    for key, array in arrays.items():
        owner, _, name = key.rpartition("/")
        _weights(layers[owner])[name].assign(array)


def merged_value(layer: Any, name: str) -> NDArray[Any]:
    """The weight as it acts, with any adapter added."""
    weight = _weights(layer)[name]
    if getattr(layer, "lora_enabled", False) and weight is layer._base:
        return layer._merged_values().astype(np.dtype(weight.dtype))
    return weight.numpy()


def _weights(layer: Any) -> dict[str, Weight]:
    return {weight.name: weight for weight in layer._own_weights()}
