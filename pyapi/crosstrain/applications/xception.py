"""Xception, and its preprocessing."""

from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.preprocessing import within_one as preprocess_input
from crosstrain._applications.xception import Xception

__all__ = ["Xception", "decode_predictions", "preprocess_input"]
