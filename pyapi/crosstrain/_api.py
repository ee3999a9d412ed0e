"""The top-level names of the Keras API."""

from typing import TYPE_CHECKING

from crosstrain import (
    activations,
    callbacks,
    config,
    constraints,
    data,
    datasets,
    distillation,
    distribution,
    dtype_policies,
    graph,
    initializers,
    layers,
    losses,
    metrics,
    mixed_precision,
    models,
    ops,
    optimizers,
    preprocessing,
    random,
    regularizers,
    saving,
    tree,
    utils,
)
from crosstrain._keras.engine.input_layer import Input
from crosstrain._keras.engine.input_spec import InputSpec
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.engine.operation import Function, Operation
from crosstrain._keras.engine.stateless import StatelessScope
from crosstrain._keras.engine.weight import Weight as Variable
from crosstrain._keras.models.model import Model
from crosstrain._keras.models.sequential import Sequential
from crosstrain._keras.names import name_scope
from crosstrain._keras.policies import DTypePolicy
from crosstrain._keras.remat import RematScope, remat
from crosstrain._keras.session import version
from crosstrain._keras.symbolic import KerasTensor
from crosstrain._keras.tape import GradientTape
from crosstrain.dtype_policies import FloatDTypePolicy
from crosstrain.initializers import Initializer
from crosstrain.losses import Loss
from crosstrain.metrics import Metric
from crosstrain.optimizers import Optimizer
from crosstrain.regularizers import Regularizer

if TYPE_CHECKING:  # the package imports these two when they are asked for
    from crosstrain import applications, pretrained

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
    "activations",
    "applications",
    "callbacks",
    "config",
    "constraints",
    "data",
    "datasets",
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
