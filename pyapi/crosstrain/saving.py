"""Saving and loading models."""

from crosstrain import _registry as _registry
from crosstrain._keras.config import (
    custom_object_scope,
    get_custom_objects,
    get_registered_name,
    get_registered_object,
    register_keras_serializable,
)
from crosstrain._keras.config import deserialize as deserialize_keras_object
from crosstrain._keras.config import serialize as serialize_keras_object
from crosstrain._keras.loading.files import load_model
from crosstrain._keras.saving.files import load_weights, save_model, save_weights

CustomObjectScope = custom_object_scope

__all__ = [
    "CustomObjectScope",
    "custom_object_scope",
    "deserialize_keras_object",
    "get_custom_objects",
    "get_registered_name",
    "get_registered_object",
    "load_model",
    "load_weights",
    "register_keras_serializable",
    "save_model",
    "save_weights",
    "serialize_keras_object",
]
