"""ResNetV2, and its preprocessing."""

from crosstrain._applications.preprocessing import decode_predictions
from crosstrain._applications.preprocessing import within_one as preprocess_input
from crosstrain._applications.resnet import ResNet50V2, ResNet101V2, ResNet152V2

__all__ = ["ResNet50V2", "ResNet101V2", "ResNet152V2", "decode_predictions", "preprocess_input"]
