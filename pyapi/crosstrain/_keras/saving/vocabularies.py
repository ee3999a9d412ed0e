"""What layers have learnt by `adapt` and keep outside their weights: vocabularies and bins."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

IDF = "idf_weights"  # its name among a layer's variables, in Keras's files
_INNER = "_lookup_layer/"  # where Keras's TextVectorization looks for them too


def _holders(model: Any) -> list[Any]:
    return [layer for layer in model._family() if hasattr(layer, "_restore_table")]


def entry_of(model: Any) -> dict[str, Any]:
    """For a manifest. A config is not enough, since a subclass's does not hold its layers."""
    tables = [[type(layer).__name__, layer._table()] for layer in _holders(model)]
    return {"vocabularies": tables} if tables else {}


def restore(model: Any, manifest: Mapping[str, Any]) -> None:
    """A model that lacks the layers, as when its data is prepared outside, takes only weights."""
    layers, saved = _holders(model), manifest.get("vocabularies", [])
    if [type(layer).__name__ for layer in layers] == [kind for kind, _ in saved]:
        for layer, (_, table) in zip(layers, saved, strict=True):
            if table and table != layer._table():
                layer._restore_table(table)


def idf_arrays(group: str, layer: Any) -> dict[str, NDArray[Any]]:
    if getattr(layer, "output_mode", None) != "tf_idf" or not hasattr(layer, "_weights_of"):
        return {}
    inner = [f"{group.removesuffix('vars')}{_INNER}vars"] * hasattr(layer, "standardize")
    return {f"{each}/{IDF}": layer._weights_of(layer._depth()) for each in (group, *inner)}


def load_assets(
    path: Path,
    owners: Iterable[tuple[str, Any]],
    assets: Mapping[str, bytes],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """From a `.keras` file of Keras's, which has a text file for each adapted vocabulary."""
    for group, layer in owners:
        if not hasattr(layer, "_restore_table") or layer._table():
            continue
        name = f"assets/{group.removesuffix('vars')}vocabulary.txt"
        if name in assets:
            try:
                tokens = _tokens(assets[name], layer._key_dtype == "string")
                if len(tokens) > len(layer._special):
                    layer.set_vocabulary(tokens, arrays.get(f"{group}/{IDF}"))
            except ValueError as error:
                raise ValueError(f"{path}: {name} is not the layer's vocabulary. {error}") from None


def _tokens(content: bytes, are_strings: bool) -> Sequence[Any]:
    """Keras joins them by line breaks, so a token that is one shows as two blank lines."""
    lines = content.decode().replace("\r\n", "\n").split("\n")
    for index in range(1, len(lines) - 1):
        if lines[index : index + 2] == ["", ""]:
            lines[index : index + 2] = ["\n"]
    return lines if are_strings else [int(line) for line in lines if line]
