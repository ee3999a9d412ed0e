"""Optimizers, and schedules for their learning rates."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from crosstrain._keras.absent import explaining as _explaining
from crosstrain._keras.config import serialize
from crosstrain._keras.identifiers import deserializer as _deserializer
from crosstrain._keras.optimizers import Optimizer, get
from crosstrain._keras.optimizers.loss_scale import LossScaleOptimizer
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
from crosstrain.optimizers import schedules

deserialize = _deserializer("optimizers")

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Lion",
    "LossScaleOptimizer",
    "Nadam",
    "Optimizer",
    "RMSprop",
    "deserialize",
    "get",
    "schedules",
    "serialize",
]


if not _TYPE_CHECKING:  # which would let any name pass
    __getattr__ = _explaining(__name__, "docs/training.md lists what it has.")
