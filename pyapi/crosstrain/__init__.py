"""Train neural networks on NVIDIA and AMD GPUs, and on any CPU, with Keras 3's API."""

from crosstrain import (
    activations,
    backend,
    callbacks,
    constraints,
    datasets,
    distribution,
    graph,
    initializers,
    layers,
    losses,
    metrics,
    models,
    ops,
    optimizers,
    random,
    regularizers,
    saving,
    utils,
)
from crosstrain._keras.absent import explaining as _explaining
from crosstrain._keras.engine.input_layer import Input
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.engine.model import Model
from crosstrain._keras.engine.sequential import Sequential
from crosstrain._keras.engine.symbolic import KerasTensor
from crosstrain._keras.engine.weight import Weight as Variable
from crosstrain._version import __version__
from crosstrain.backend import devices
from crosstrain.initializers import Initializer
from crosstrain.losses import Loss
from crosstrain.metrics import Metric
from crosstrain.optimizers import Optimizer
from crosstrain.regularizers import Regularizer

__all__ = [
    "Initializer",
    "Input",
    "KerasTensor",
    "Layer",
    "Loss",
    "Metric",
    "Model",
    "Optimizer",
    "Regularizer",
    "Sequential",
    "Variable",
    "__version__",
    "activations",
    "backend",
    "callbacks",
    "constraints",
    "datasets",
    "devices",
    "distribution",
    "graph",
    "initializers",
    "layers",
    "losses",
    "metrics",
    "models",
    "ops",
    "optimizers",
    "random",
    "regularizers",
    "saving",
    "utils",
]


def __getattr__(name: str) -> object:
    if name == "custom":  # few programs need it, and importing must stay quick
        return __import__("crosstrain.custom", fromlist=["python_op"])
    if name == "caffe":  # it needs an extra, so it is imported on first use
        return __import__("crosstrain.caffe", fromlist=["Net"])
    return _explaining(__name__, "docs/keras.md lists what it has.")(name)
