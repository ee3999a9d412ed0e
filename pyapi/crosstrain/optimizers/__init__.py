"""Optimizers, and schedules for their learning rates."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from crosstrain._keras.absent import explaining as _explaining
from crosstrain._keras.config import serialize
from crosstrain._keras.identifiers import deserializer as _deserializer
from crosstrain._keras.optimizers import Optimizer, get
from crosstrain._keras.optimizers.loss_scale import LossScaleOptimizer
from crosstrain._keras.optimizers.matrices import Adafactor, Muon
from crosstrain._keras.optimizers.online import Ftrl, ScheduleFreeAdamW
from crosstrain._keras.optimizers.rules import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lamb,
    Lion,
    Nadam,
    RMSprop,
)
from crosstrain._keras.optimizers.several import MultiOptimizer, OptimizerMap
from crosstrain.optimizers import schedules

deserialize = _deserializer("optimizers")

__all__ = [
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "Lamb",
    "Lion",
    "LossScaleOptimizer",
    "MultiOptimizer",
    "Muon",
    "Nadam",
    "Optimizer",
    "OptimizerMap",
    "RMSprop",
    "ScheduleFreeAdamW",
    "deserialize",
    "get",
    "schedules",
    "serialize",
]


if not _TYPE_CHECKING:  # which would let any name pass
    __getattr__ = _explaining(__name__, "docs/training.md lists what it has.")
