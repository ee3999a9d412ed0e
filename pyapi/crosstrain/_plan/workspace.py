"""The device that a group of plans runs on, and the arena that they share."""

from crosstrain._runtime.device import Buffer, Device
from crosstrain._runtime.dispatch import default_device


class Workspace:
    def __init__(self, device: Device | None = None) -> None:
        self._device = device
        self._arena: Buffer | None = None

    @property
    def device(self) -> Device:
        """Opened on first use, so that building a model needs no device."""
        if self._device is None:
            self._device = default_device()
        return self._device

    def arena(self, size: int) -> Buffer:
        """At least `size` bytes. Whatever it held is lost when it grows."""
        if self._arena is None or self._arena.size < size:
            self._arena = None
            self._arena = self.device.allocate(size)
        return self._arena

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of a model starts with a workspace of its own."""
        return Workspace, ()
