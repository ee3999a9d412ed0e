"""DenseNet, and its preprocessing."""

from crosstrain._applications.densenet import DenseNet121, DenseNet169, DenseNet201
from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.preprocessing import standardized as preprocess_input

__all__ = ["DenseNet121", "DenseNet169", "DenseNet201", "decode_predictions", "preprocess_input"]
