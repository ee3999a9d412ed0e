"""Settings of the whole process."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from crosstrain._graph.composed.networks import (
    disable_flash_attention,
    enable_flash_attention,
    is_flash_attention_enabled,
)
from crosstrain._keras.absent import explaining as _explaining
from crosstrain._keras.models.limits import (
    max_epochs,
    max_steps_per_epoch,
    set_max_epochs,
    set_max_steps_per_epoch,
)
from crosstrain._keras.policies import global_policy as dtype_policy
from crosstrain._keras.policies import set_global_policy as set_dtype_policy
from crosstrain._keras.session import epsilon, floatx, image_data_format, set_image_data_format
from crosstrain._training.messages import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from crosstrain.backend import backend

__all__ = [
    "backend",
    "disable_flash_attention",
    "disable_interactive_logging",
    "dtype_policy",
    "enable_flash_attention",
    "enable_interactive_logging",
    "epsilon",
    "floatx",
    "image_data_format",
    "is_flash_attention_enabled",
    "is_interactive_logging_enabled",
    "max_epochs",
    "max_steps_per_epoch",
    "set_dtype_policy",
    "set_image_data_format",
    "set_max_epochs",
    "set_max_steps_per_epoch",
]


if not _TYPE_CHECKING:  # which would let any name pass
    __getattr__ = _explaining(__name__, "docs/keras.md lists what it has.")
