"""Chooses and opens the device that models run on."""

import functools
import os

from crosstrain._lib import _native
from crosstrain._runtime.cpu import open_cpu
from crosstrain._runtime.device import Device, load_library


def open_device(backend: str, **options: str) -> Device:
    """Open a new device. `options` go to the backend as they are."""
    if backend == "cpu":
        return open_cpu(**options)
    return Device(backend, _native.Device(load_library(backend), options, 0))


@functools.cache
def default_device() -> Device:
    """The device that the environment asks for."""
    name = os.environ.get("CROSSTRAIN_BACKEND", "auto")
    return open_device("cpu" if name == "auto" else name)
