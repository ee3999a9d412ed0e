"""Show the memory that a training step needs, and if it does not fit, what would.

Nothing is allocated on the device, and of a published model only the small files are fetched. The
exit status is 0 if the step fits, and 3 if it does not.
"""

import argparse
import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from crosstrain import losses, models, optimizers, pretrained
from crosstrain._cli._caffe_flags import count
from crosstrain._keras import checks, tree
from crosstrain._keras.engine.weight import blank_weights
from crosstrain._keras.remat import RematScope
from crosstrain._keras.symbolic import input_like
from crosstrain._pretrained.folders import Folder
from crosstrain._pretrained.loading import Blank

_LENGTH = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a file from model.save(), or a published model's name or folder")
    add("--batch-size", type=count, default=32, help="the samples in a step (default: 32)")
    add("--length", type=count, help=f"for each open extent, such as tokens (default: {_LENGTH})")
    add("--optimizer", help="its name, in place of the saved one, or of adamw")
    add("--lora", type=count, metavar="RANK", help="train only adapters of this rank")
    add("--remat", action="store_true", help="compute activations again for the gradients")
    add("--predict", action="store_true", help="a step of prediction, in place of training")
    add("--available", type=float, metavar="GIB", help="in place of this device's free memory")
    add("--num-classes", type=count, help="for a published model: put on a new head")
    add("--dtype", help="for a published model: a policy, such as mixed_bfloat16")


def run(arguments: argparse.Namespace) -> int:
    available = arguments.available
    if available is not None:
        available = checks.positive("--available", "the GiB", available) * 2**30
    for flag in ("optimizer", "remat") if arguments.predict else ():
        if getattr(arguments, flag):
            raise ValueError(f"--{flag} is for training. Remove it, or --predict.")
    model = _model(arguments)
    if arguments.lora:
        with blank_weights():
            getattr(type(model), "enable_lora", pretrained.enable_lora)(model, arguments.lora)
    inputs = model.input if model._network else model._built_for
    if inputs is None:
        raise ValueError(f"{arguments.model}: it was saved before its inputs' shapes were known.")
    if arguments.length and not any(None in x.shape[1:] for x in tree.flatten(inputs)):
        raise ValueError("--length is for inputs with an open extent, and these have none.")
    x = tree.map_leaves(lambda each: _zeros(each, arguments.length or _LENGTH), inputs)
    y = None if arguments.predict else _compile(model, x, arguments)
    with RematScope() if arguments.remat else contextlib.nullcontext():
        needed = model.memory_needed(x, y, arguments.batch_size, available=available)
    print(needed)
    return 0 if needed.fits else 3


def _model(arguments: argparse.Namespace) -> Any:
    path = Path(arguments.model)
    if not path.is_file() and path.suffix.lower() not in (".keras", ".safetensors", ".h5"):
        folder = Folder(arguments.model, None, None)
        return Blank(folder, arguments.num_classes, dtype=arguments.dtype).model
    if arguments.num_classes or arguments.dtype:
        raise ValueError("--num-classes and --dtype are for a published model. Remove them.")
    return models.load_model(path, compile=not arguments.predict)


def _zeros(tensor: Any, length: int) -> Any:
    shape = (1, *(length if extent is None else extent for extent in tensor.shape[1:]))
    return np.full(shape, "", object) if tensor.dtype == "string" else np.zeros(shape, tensor.dtype)


def _symbolic(array: Any) -> Any:
    return input_like(array.shape, "string" if array.dtype == object else array.dtype.name)


def _compile(model: Any, x: Any, arguments: argparse.Namespace) -> Any:
    """Returns targets that suit the losses."""
    if not model.compiled:
        has_logits = getattr(model, "task", "features") != "features"
        model.compile("adamw", losses.SparseCategoricalCrossentropy(True) if has_logits else "mse")
    # A new one, since a saved optimizer knows only the weights that it trained.
    model.optimizer = optimizers.get(arguments.optimizer or optimizers.serialize(model.optimizer))
    outputs = model(tree.map_leaves(_symbolic, x))
    flat = tree.flatten(outputs)
    targets = [
        np.zeros((1, *y.shape[1:-1]), np.int32)
        if "sparse" in getattr(loss, "name", "")
        else np.zeros((1, *y.shape[1:]), np.float32)
        for y, loss in zip(
            flat, model._objectives.losses_for(outputs, model.output_names), strict=True
        )
    ]
    return tree.pack(outputs, targets)
