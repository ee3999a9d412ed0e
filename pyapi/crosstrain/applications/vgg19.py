"""VGG19, and its preprocessing."""

from crosstrain._applications.preprocessing import centred_bgr as preprocess_input
from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.vgg import VGG19

__all__ = ["VGG19", "decode_predictions", "preprocess_input"]
