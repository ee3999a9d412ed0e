"""Opens the CPU backend."""

from crosstrain._lib import _native
from crosstrain._runtime.device import Device, load_library


def open_cpu(**options: str) -> Device:
    return Device("cpu", _native.Device(load_library("cpu"), options, 0))
