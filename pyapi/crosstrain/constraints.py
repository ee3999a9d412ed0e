"""Projections that are applied to a weight after each update."""

from crosstrain._keras.config import serialize
from crosstrain._keras.constraints import Constraint, MaxNorm, MinMaxNorm, NonNeg, UnitNorm, get
from crosstrain._keras.identifiers import deserializer as _deserializer

deserialize = _deserializer("constraints")
max_norm = MaxNorm
min_max_norm = MinMaxNorm
non_neg = NonNeg
unit_norm = UnitNorm

__all__ = [
    "Constraint",
    "MaxNorm",
    "MinMaxNorm",
    "NonNeg",
    "UnitNorm",
    "deserialize",
    "get",
    "max_norm",
    "min_max_norm",
    "non_neg",
    "serialize",
    "unit_norm",
]
