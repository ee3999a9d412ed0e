"""The preprocessing that ImageNet's classifiers share, and the names of their classes."""

from crosstrain._applications.preprocessing import decode_predictions, preprocess_input

__all__ = ["decode_predictions", "preprocess_input"]
