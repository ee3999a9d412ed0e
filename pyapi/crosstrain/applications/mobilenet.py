"""MobileNet, and its preprocessing."""

from crosstrain._applications.mobilenet import MobileNet
from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.preprocessing import within_one as preprocess_input

__all__ = ["MobileNet", "decode_predictions", "preprocess_input"]
