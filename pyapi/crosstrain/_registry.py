"""Importing this registers every class and function that a saved model can name."""

from crosstrain import layers, losses, metrics, ops, optimizers, random

__all__ = ["layers", "losses", "metrics", "ops", "optimizers", "random"]
