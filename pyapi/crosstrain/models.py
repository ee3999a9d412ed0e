"""Models."""

from crosstrain import _registry as _registry
from crosstrain._keras.loading.clones import clone_model
from crosstrain._keras.loading.files import load_model, model_from_json
from crosstrain._keras.models.model import Model
from crosstrain._keras.models.sequential import Sequential
from crosstrain._keras.saving.files import save_model

__all__ = ["Model", "Sequential", "clone_model", "load_model", "model_from_json", "save_model"]
