"""Importing this registers every class and function that a saved model can name."""

from crosstrain import layers, losses, metrics, ops, optimizers, random
from crosstrain._keras.models import feature_space

__all__ = ["feature_space", "layers", "losses", "metrics", "ops", "optimizers", "random"]
