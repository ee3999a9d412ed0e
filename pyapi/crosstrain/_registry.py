"""Importing this registers every class and function that a saved model can name."""

from crosstrain import applications, layers, losses, metrics, ops, optimizers, pretrained, random
from crosstrain._keras.models import feature_space

__all__ = [
    "applications",
    "feature_space",
    "layers",
    "losses",
    "metrics",
    "ops",
    "optimizers",
    "pretrained",
    "random",
]
