"""Optimizers, and schedules for their learning rates."""

from crosstrain._keras.config import serialize
from crosstrain._keras.identifiers import deserializer as _deserializer
from crosstrain._keras.optimizers import Optimizer, get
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
    "Nadam",
    "Optimizer",
    "RMSprop",
    "deserialize",
    "get",
    "schedules",
    "serialize",
]
