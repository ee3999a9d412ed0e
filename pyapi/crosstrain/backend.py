"""Which device crosstrain runs on, and the settings that Keras scripts ask their backend for.

CROSSTRAIN_BACKEND and CROSSTRAIN_DEVICE are read when a device is first needed. No function
here loads a GPU driver into the calling process, so all are safe before a fork.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from crosstrain._keras.absent import explaining as _explaining
from crosstrain._keras.dtype_names import (
    is_float_dtype,
    is_int_dtype,
    result_type,
    standardize_dtype,
)
from crosstrain._keras.session import (
    clear_session,
    epsilon,
    floatx,
    get_uid,
    image_data_format,
    is_keras_tensor,
    set_image_data_format,
)
from crosstrain._lib._native import DeviceFaultError, DeviceMemoryError, DeviceUnavailableError
from crosstrain._runtime import choice as _choice
from crosstrain._runtime import dispatch as _dispatch
from crosstrain._runtime.device import DeviceWarning

if _TYPE_CHECKING:
    from crosstrain._runtime.survey import DeviceInfo

__all__ = [
    "DeviceFaultError",
    "DeviceMemoryError",
    "DeviceUnavailableError",
    "DeviceWarning",
    "backend",
    "clear_session",
    "devices",
    "epsilon",
    "floatx",
    "get_uid",
    "image_data_format",
    "is_float_dtype",
    "is_int_dtype",
    "is_keras_tensor",
    "result_type",
    "set_image_data_format",
    "standardize_dtype",
]

DeviceFaultError.__doc__ = "A device failed while it ran a plan."
DeviceMemoryError.__doc__ = "A device has too little memory for what was asked of it."
DeviceUnavailableError.__doc__ = "The chosen device cannot be used. The message has the fix."


def backend() -> str:
    """The chosen backend's name: "cuda", "hip", "cpu", "sim32" or "sim64"."""
    return _dispatch.default_choice().backend


def devices() -> "list[DeviceInfo]":
    """Every device seen, GPUs first. One that is not `usable` has a `reason`, with the fix."""
    from crosstrain._runtime import survey

    listings = [survey.list_cards(name, "all") for name in _choice.GPU_BACKENDS]
    return survey.describe_all(listings, "all")


if not _TYPE_CHECKING:  # which would let any name pass
    __getattr__ = _explaining(__name__, "Compute with crosstrain.ops.")
