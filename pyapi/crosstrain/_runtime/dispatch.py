"""Opens the device that models run on."""

import threading
import warnings
from typing import TYPE_CHECKING

from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._runtime.choice import (
    BACKENDS,
    GPU_BACKENDS,
    Choice,
    Request,
    choose,
    environment_request,
    requested_index,
)
from crosstrain._runtime.cpu import open_cpu
from crosstrain._runtime.device import Device, DeviceWarning, load_library

if TYPE_CHECKING:
    from crosstrain._runtime.survey import Card


def open_device(backend: str, **options: str) -> Device:
    """Open a new device. `options` go to the backend as they are.

    Of a vendor's cards it opens the one that models would use. If all failed their trial it opens
    the best, so that the self-test can show why.
    """
    if backend not in BACKENDS:
        raise ValueError(f"Expected a backend among {', '.join(BACKENDS)}, got {backend!r}.")
    if backend == "cpu":
        return open_cpu(**options)
    if backend not in GPU_BACKENDS:
        return Device(backend, _native.Device(load_library(backend), options, 0))

    from crosstrain._runtime import survey
    from crosstrain._runtime.gpu import open_gpu

    listing = survey.list_cards(backend, "successes")
    index = requested_index()
    cards = [card for card in survey.ranked([listing]) if index in (None, card.index)]
    if not cards:
        reason = listing.reason or f"no GPU has the index CROSSTRAIN_DEVICE={index}."
        raise _native.DeviceUnavailableError(f"{backend}: {reason}")
    usable = (card for card in cards if len(cards) == 1 or card.judge("all").usable)
    card = next(usable, cards[0])
    return open_gpu(backend, card.library, card.index, **options)


class Selection:
    """The device for a request, or else for the environment: chosen once, when first needed."""

    def __init__(self, request: Request | None = None, **options: str) -> None:
        self._options = options  # for a device that is not a GPU
        self.lock = threading.RLock()
        self._request = request
        self._choice: Choice | None = None
        self._device: Device | None = None
        self._refused: dict[tuple[str, int], str] = {}
        self._listed_afresh: set[str] = set()

    def choice(self) -> Choice:
        with self.lock:
            if self._choice is None:
                choice = choose(self._request or environment_request(), self._refused)
                if choice.skipped:
                    warnings.warn(choice.warning(), DeviceWarning, stacklevel=1)
                self._choice = choice
            return self._choice

    def device(self) -> Device:
        with self.lock:
            while self._device is None:
                backend, _, card, _ = self.choice()
                self._device = self._open(card) if card else open_device(backend, **self._options)
            return self._device

    def _open(self, card: "Card") -> Device | None:
        """None if the choice must be made again, because a cached answer is out of date."""
        from crosstrain._runtime import survey

        backend = card.vendor.backend
        try:
            device = card.open()
        except (RuntimeError, MemoryError) as error:
            failure = str(error)
        else:
            if device.facts["pci"] == card.facts["pci"]:
                for note in survey.notes_on(device.facts):
                    warnings.warn(f"{device}. {note}", DeviceWarning, stacklevel=1)
                return device
            device.native.close()
            failure = "another card has taken its index. Start again."
        # A cluster's scheduler can hand out other cards under the same indices.
        if backend in self._listed_afresh or card in survey.list_cards(backend, "none").cards:
            self._refused[backend, card.index] = failure
        self._listed_afresh.add(backend)
        self._choice = None
        return None


_default = Selection()
# The thread that held the lock does not exist in the child.
_system.after_fork(lambda: setattr(_default, "lock", threading.RLock()))


def set_default(selection: Selection) -> None:
    global _default
    _default = selection


def default_choice() -> Choice:
    return _default.choice()


def default_device() -> Device:
    """The device that models run on."""
    return _default.device()
