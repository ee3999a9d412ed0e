"""The device that a group of plans runs on, and the arena that they share."""

from crosstrain._runtime.device import Buffer, Device
from crosstrain._runtime.dispatch import default_device

_MOST_SPARE_BYTES = 1 << 24


def grown(size: int, needed: int) -> int:
    """Each move makes programs anew, so memory that grows again takes some to spare."""
    return needed + min(size // 2, _MOST_SPARE_BYTES)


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
            room, self._arena = grown(self._arena.size if self._arena else 0, size), None
            self._arena = self.device.allocate(room)
        return self._arena

    def release_beyond(self, size: int) -> None:
        if self._arena and self._arena.size > size:
            self._arena = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of a model starts with a workspace of its own."""
        return Workspace, ()
