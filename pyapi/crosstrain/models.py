"""Models."""

from crosstrain._keras.cloning import clone_model, model_from_json
from crosstrain._keras.engine.model import Model
from crosstrain._keras.engine.sequential import Sequential
from crosstrain._keras.saving.files import load_model, save_model

__all__ = ["Model", "Sequential", "clone_model", "load_model", "model_from_json", "save_model"]
