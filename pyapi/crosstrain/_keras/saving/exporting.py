"""A model's predictions as an ONNX file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import tree
from crosstrain._keras.engine.signatures import parameters_of
from crosstrain._onnx.export import Input, write


def export_model(model: Any, path: Path, format: str | None, signature: Any) -> None:
    if format != "onnx" and (format is not None or path.suffix.lower() != ".onnx"):
        raise ValueError(
            f"export: expected format='onnx', the only one supported, got {format!r} for '{path}'."
        )
    if path.is_dir():
        raise IsADirectoryError(f"{path}: expected a file's name, got a folder's.")
    if not model.built:
        raise ValueError(f"{model._where}: it has no weights yet. Call it, or build(), first.")
    nest, inputs = _inputs(model, signature)
    mode = dict(training=False) if "training" in parameters_of(type(model).call) else {}

    def predict(tensors: list[Tensor]) -> Mapping[str, Tensor]:
        outputs = model(tree.pack(nest, tensors), **mode)
        flat = [ops.as_tensor(x) for x in tree.flatten(outputs)]
        return dict(zip(_names(outputs, model.output_names, "output"), flat, strict=True))

    write(path, model.name, predict, inputs)


def _inputs(model: Any, signature: Any) -> tuple[Any, list[Input]]:
    declared = model._network.input_nest if model._network else None
    nest = (
        signature[0] if isinstance(signature, list | tuple) and len(signature) == 1 else signature
    )
    is_stated = nest is not None or declared is not None
    nest = next((each for each in (nest, declared, model._built_for) if each is not None), None)
    leaves = tree.flatten(nest)
    if not all(hasattr(leaf, "shape") and hasattr(leaf, "dtype") for leaf in leaves):
        raise TypeError(
            f"export: expected input_signature=[Input(shape)] for {model._where}, got {nest!r}."
        )
    known = [x.name for x in model.inputs] if model._network else []
    inputs = []
    for name, leaf in zip(_names(nest, known, "input"), leaves, strict=True):
        shape = tuple(leaf.shape) if is_stated else (None, *leaf.shape[1:])
        if None in shape[1:]:
            raise ValueError(
                f"export: only the batch axis can stay free, and '{name}' has the shape {shape}. "
                "State the other extents with input_signature=[Input(shape)]."
            )
        inputs.append(Input(name, shape, standard_dtype(leaf.dtype)))
    return nest, inputs


def _names(nest: Any, known: list[str], stem: str) -> list[str]:
    """A name of its own for each leaf: its key, its layer's name, or failing those a number."""
    count = len(tree.flatten(nest))
    if isinstance(nest, dict) and len(nest) == count:
        known = sorted(map(str, nest))
    names = known if len(known) == count else [stem] * count
    if len(set(names)) == count:
        return names
    return [f"{name}_{index}" for index, name in enumerate(names)]
