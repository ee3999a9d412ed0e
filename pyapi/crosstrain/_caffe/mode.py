"""pycaffe's choice of device, for the nets made after it."""

import warnings

from crosstrain._jobs.devices import preferred_device
from crosstrain._runtime.device import Device
from crosstrain._runtime.dispatch import default_device

_wants_gpu: bool | None = None
_index: int | None = None


def set_mode_cpu() -> None:
    """Run new nets on the CPU, unless CROSSTRAIN_BACKEND names a backend."""
    global _wants_gpu
    _wants_gpu = False


def set_mode_gpu() -> None:
    """Run new nets on a GPU. Without a usable one, they warn and run on the CPU."""
    global _wants_gpu
    _wants_gpu = True


def set_device(index: int) -> None:
    """Choose the GPU for `set_mode_gpu`."""
    global _index
    _index = index


def chosen_device() -> Device:
    if _wants_gpu is None and _index is None:
        return default_device()
    wish = None if _wants_gpu is False else "set_mode_gpu()"
    return preferred_device(wish, _index, lambda message: warnings.warn(message, stacklevel=5))
