"""Which device crosstrain runs on.

CROSSTRAIN_BACKEND and CROSSTRAIN_DEVICE are read when a device is first needed. Neither function
here loads a GPU driver into the calling process, so both are safe before a fork.
"""

from typing import TYPE_CHECKING

from crosstrain._lib._native import DeviceFaultError, DeviceMemoryError, DeviceUnavailableError
from crosstrain._runtime import choice as _choice
from crosstrain._runtime import dispatch as _dispatch
from crosstrain._runtime.device import DeviceWarning

if TYPE_CHECKING:
    from crosstrain._runtime.survey import DeviceInfo

__all__ = [
    "DeviceFaultError",
    "DeviceMemoryError",
    "DeviceUnavailableError",
    "DeviceWarning",
    "backend",
    "devices",
]


def backend() -> str:
    """The chosen backend's name: "cuda", "hip", "cpu", "sim32" or "sim64"."""
    return _dispatch.default_choice().backend


def devices() -> "list[DeviceInfo]":
    """Every device seen, GPUs first. One that is not `usable` has a `reason`, with the fix."""
    from crosstrain._runtime import survey

    listings = [survey.list_cards(name, "all") for name in _choice.GPU_BACKENDS]
    return survey.describe_all(listings, "all")
