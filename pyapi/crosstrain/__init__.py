"""Train neural networks on NVIDIA and AMD GPUs, and on any CPU, with Keras 3's API."""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

from crosstrain import backend
from crosstrain._keras.absent import explaining as _explaining
from crosstrain._version import __version__
from crosstrain.backend import devices

if _typing.TYPE_CHECKING:
    from crosstrain._api import *  # noqa: F403

__all__ = [
    "DTypePolicy",
    "FloatDTypePolicy",
    "Function",
    "GradientTape",
    "Initializer",
    "Input",
    "InputSpec",
    "KerasTensor",
    "Layer",
    "Loss",
    "Metric",
    "Model",
    "Operation",
    "Optimizer",
    "Regularizer",
    "RematScope",
    "Sequential",
    "StatelessScope",
    "Variable",
    "__version__",
    "activations",
    "applications",
    "backend",
    "callbacks",
    "config",
    "constraints",
    "data",
    "datasets",
    "devices",
    "distillation",
    "distribution",
    "dtype_policies",
    "graph",
    "initializers",
    "layers",
    "losses",
    "metrics",
    "mixed_precision",
    "models",
    "name_scope",
    "ops",
    "optimizers",
    "preprocessing",
    "pretrained",
    "random",
    "regularizers",
    "remat",
    "saving",
    "tree",
    "utils",
    "version",
]


def __getattr__(name: str) -> object:
    """The front ends load on first use: the command line and the GPU probe need none of them."""
    if name.isidentifier() and name[0] != "_" and _find_spec(f"crosstrain.{name}"):
        return _importlib.import_module(f"crosstrain.{name}")
    if name not in __all__:
        return _explaining(__name__, "docs/keras.md lists what it has.")(name)
    globals()[name] = getattr(_importlib.import_module("crosstrain._api"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
