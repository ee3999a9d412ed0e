"""Dtype policies, and their configs. `mixed_precision` sets the global one."""

from crosstrain._keras.config import serialize
from crosstrain._keras.identifiers import deserializer as _deserializer
from crosstrain._keras.policies import DTypePolicy, get

FloatDTypePolicy = DTypePolicy
deserialize = _deserializer("dtype_policies")

__all__ = ["DTypePolicy", "FloatDTypePolicy", "deserialize", "get", "serialize"]
