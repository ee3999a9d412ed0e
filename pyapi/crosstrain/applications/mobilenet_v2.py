"""MobileNetV2, and its preprocessing."""

from crosstrain._applications.mobilenet import MobileNetV2
from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.preprocessing import within_one as preprocess_input

__all__ = ["MobileNetV2", "decode_predictions", "preprocess_input"]
