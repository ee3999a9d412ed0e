"""VGG16, and its preprocessing."""

from crosstrain._applications.preprocessing import centred_bgr as preprocess_input
from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.vgg import VGG16

__all__ = ["VGG16", "decode_predictions", "preprocess_input"]
