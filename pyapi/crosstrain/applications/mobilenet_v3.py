"""MobileNetV3, and its preprocessing."""

from crosstrain._applications.mobilenet_v3 import MobileNetV3Large, MobileNetV3Small
from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.preprocessing import unchanged as preprocess_input

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "decode_predictions", "preprocess_input"]
