"""ResNet50, and its preprocessing."""

from crosstrain._applications.preprocessing import centred_bgr as preprocess_input
from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.resnet import ResNet50

__all__ = ["ResNet50", "decode_predictions", "preprocess_input"]
