"""Saving and loading models."""

from crosstrain import _registry as _registry
from crosstrain._keras.config import (
    custom_object_scope,
    register_keras_serializable,
)
from crosstrain._keras.config import deserialize as deserialize_keras_object
from crosstrain._keras.config import serialize as serialize_keras_object
from crosstrain._keras.loading.files import load_model
from crosstrain._keras.saving.files import load_weights, save_model, save_weights

__all__ = [
    "custom_object_scope",
    "deserialize_keras_object",
    "load_model",
    "load_weights",
    "register_keras_serializable",
    "save_model",
    "save_weights",
    "serialize_keras_object",
]
