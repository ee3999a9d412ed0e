"""LoRA for a whole model."""

import fnmatch
from collections.abc import Collection, Sequence
from typing import Any

from crosstrain._keras import checks
from crosstrain._keras.layers.core import Embedding
from crosstrain._keras.layers.lora import _Adaptable


def enable_lora(
    model: Any,
    rank: int,
    lora_alpha: float | None = None,
    targets: str | Sequence[str] | None = None,
    keep: Collection[str] = (),
) -> None:
    """Give a built model's layers adapters, and freeze every other weight.

    `targets` are layers' names or their last parts, such as "q_proj", or patterns such as "h.5.*".
    By default they are all Dense, EinsumDense and convolution layers. The layers named in `keep`,
    such as a new head, are trained whole instead. Compile the model afterwards.
    """
    layers = layers_by_path(model, "enable_lora")
    checks.count("enable_lora", "rank", rank)
    if lora_alpha is not None:
        checks.number("enable_lora", "lora_alpha", lora_alpha)
    if adapted_layers(layers):
        raise ValueError(f"enable_lora: {model._where} has adapters. Call merge_lora() first.")
    kept = {x for layer in _matching(layers, keep, "keep") for x in layer._family()}
    able = {path: x for path, x in layers.items() if isinstance(x, _Adaptable) and x not in kept}
    chosen = [layer for layer in able.values() if not isinstance(layer, Embedding)]
    if targets is not None:
        chosen = _matching(able, targets, "targets")
    if not chosen:
        raise ValueError(f"enable_lora: {model._where} has no layer that can take an adapter.")
    for layer in chosen:
        if layer._description(layer._adapts)["constraint"] is not None:
            raise ValueError(f"enable_lora: {layer._where} has a constraint. Remove it.")
    for layer in chosen:
        layer.enable_lora(rank, lora_alpha)
    train_only(model, {*chosen}, kept)


def train_only(model: Any, adapted: set[Any], kept: set[Any]) -> None:
    model.trainable = True
    for layer in model._family():
        if layer not in kept and not (adapted | kept) & {*layer._family()}:
            layer.trainable = False  # so that a batch norm also keeps its statistics
        elif layer not in kept:
            for weight in layer._own_weights():
                weight.trainable = layer in adapted and any(weight is w for w in layer._adapter)


def merge_lora(model: Any) -> None:
    """Add each adapter into its layer's weight. The whole model is then trainable again."""
    for layer in adapted_layers(
        layers_by_path(model, "merge_lora"), needed_by="merge_lora"
    ).values():
        layer.merge_lora()
    model.trainable = True


def layers_by_path(model: Any, where: str) -> dict[str, Any]:
    """Each one once, by its path of names from the model."""
    if not model.built:
        raise ValueError(f"{where}: {model._where} has no weights yet. Call it, or build(), first.")
    paths = {model: ""}
    for parent in model._family():
        for child in parent._sublayers():
            paths.setdefault(child, f"{paths[parent]}/{child.name}".lstrip("/"))
    layers = {path: layer for layer, path in paths.items()}
    if len(layers) < len(paths):
        raise ValueError(f"{where}: two layers of {model._where} share a name. Rename one.")
    return layers


def adapted_layers(layers: dict[str, Any], needed_by: str | None = None) -> dict[str, Any]:
    found = {path: x for path, x in layers.items() if getattr(x, "lora_enabled", False)}
    if needed_by and not found:
        raise ValueError(f"{needed_by}: the model has no adapters. Call enable_lora() first.")
    return found


def _matching(layers: dict[str, Any], patterns: Collection[str], argument: str) -> list[Any]:
    found: list[Any] = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        paths = [pattern] if pattern in layers else []
        paths = paths or [
            path
            for path in layers
            if any(fnmatch.fnmatchcase(path, start + pattern) for start in ("", "*[./]"))
        ]
        if not paths:
            endings = sorted({path.replace("/", ".").rpartition(".")[2] for path in layers})
            raise ValueError(
                f"enable_lora: {argument} has '{pattern}', which names no fitting layer. Their "
                f"names end in: {', '.join(endings[:20])}."
            )
        found += [layers[path] for path in paths]
    return list(dict.fromkeys(found))
