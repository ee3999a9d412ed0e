"""Settings of the whole process."""

from crosstrain._keras.session import epsilon, floatx, image_data_format, set_image_data_format
from crosstrain._training.messages import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from crosstrain.backend import backend

__all__ = [
    "backend",
    "disable_interactive_logging",
    "enable_interactive_logging",
    "epsilon",
    "floatx",
    "image_data_format",
    "is_interactive_logging_enabled",
    "set_image_data_format",
]
