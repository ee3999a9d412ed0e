"""Penalties on weights and on outputs."""

from crosstrain._keras.config import serialize
from crosstrain._keras.identifiers import deserializer as _deserializer
from crosstrain._keras.regularizers import L1, L1L2, L2, OrthogonalRegularizer, Regularizer, get

deserialize = _deserializer("regularizers")
l1 = L1
l2 = L2
l1_l2 = L1L2
orthogonal_regularizer = OrthogonalRegularizer

__all__ = [
    "L1",
    "L1L2",
    "L2",
    "OrthogonalRegularizer",
    "Regularizer",
    "deserialize",
    "get",
    "l1",
    "l1_l2",
    "l2",
    "orthogonal_regularizer",
    "serialize",
]
