"""Chooses and opens the device that models run on."""

import os
import threading
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from crosstrain._lib import _native
from crosstrain._runtime.cpu import open_cpu
from crosstrain._runtime.device import Device, load_library

# What only a GPU needs is imported when one is looked for, to keep `import crosstrain` light.
if TYPE_CHECKING:
    from crosstrain._runtime.survey import Card, DeviceInfo

GPU_BACKENDS = ("cuda", "hip")
BACKENDS = (*GPU_BACKENDS, "cpu", "sim32", "sim64")


class DeviceWarning(RuntimeWarning):
    """A GPU is not used, or runs slower than it could."""


class Choice(NamedTuple):
    backend: str
    why: str
    card: "Card | None" = None
    skipped: "tuple[DeviceInfo, ...]" = ()  # GPUs that would have been preferred


def requested_backend() -> str:
    text = os.environ.get("CROSSTRAIN_BACKEND", "")
    name = text.strip().lower() or "auto"
    if name not in ("auto", *BACKENDS):
        hint = {"rocm": "hip", "amd": "hip", "nvidia": "cuda", "gpu": "auto"}.get(name)
        raise ValueError(
            f"CROSSTRAIN_BACKEND: expected one of auto, {', '.join(BACKENDS)}, got {text!r}."
            + (f" Did you mean {hint!r}?" if hint else "")
        )
    return name


def requested_index() -> int | None:
    text = os.environ.get("CROSSTRAIN_DEVICE", "").strip()
    if text and not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise ValueError(
            f"CROSSTRAIN_DEVICE: expected a device's index, such as 0, got {text!r}. "
            "`crosstrain doctor` lists the devices."
        )
    return int(text) if text else None


def choose(refused: Mapping[tuple[str, int], str] = {}) -> Choice:
    """What the environment asks for, decided without loading a driver into this process.

    `refused` gives, by backend and index, why cards that passed their trial failed to open here.
    """
    name, index = requested_backend(), requested_index()
    if name not in ("auto", *GPU_BACKENDS):
        if index:
            raise _native.DeviceUnavailableError(
                f"CROSSTRAIN_DEVICE={index}: the {name} backend has only device 0."
            )
        return Choice(name, "CROSSTRAIN_BACKEND names it")

    from crosstrain._runtime import probe, survey

    # Whoever names a backend has probably just repaired something.
    trust: probe.Trust = "all" if name == "auto" else "successes"
    listings = [survey.list_cards(each, trust) for each in GPU_BACKENDS if name in (each, "auto")]
    cards = [card for card in survey.ranked(listings) if index in (None, card.index)]
    skipped: list[DeviceInfo] = []
    for card in cards:
        failure = refused.get((card.vendor.backend, card.index))
        info = card.refused(failure) if failure else card.judge(trust)
        if not info.usable:
            skipped.append(info)
            continue
        # Beside a working card, a GPU with no driver is most likely a processor's own.
        for listing in listings:
            if listing.broken or card.integrated or listing.vendor.why_no_permission():
                skipped += listing.unreachable()
        why = "it is the best usable GPU" if index is None else "CROSSTRAIN_DEVICE names it"
        return Choice(card.vendor.backend, why, card, tuple(skipped))

    skipped += [info for listing in listings for info in listing.unreachable()]
    if name == "auto" and not index:
        why = "no GPU is usable" if skipped else "no GPU was found"
        return Choice("cpu", why, None, tuple(skipped))
    if name != "auto" and listings[0].reason:
        raise _native.DeviceUnavailableError(f"CROSSTRAIN_BACKEND={name}: {listings[0].reason}")
    if not cards:
        seen = [f"{card.index} ({card.facts['name']})" for card in survey.ranked(listings)]
        raise _native.DeviceUnavailableError(
            f"CROSSTRAIN_DEVICE={index}: no GPU has that index. The drivers list "
            f"{', '.join(seen) or 'none'}. {_reasons(skipped)}".strip()
        )
    setting = f"CROSSTRAIN_DEVICE={index}" if name == "auto" else f"CROSSTRAIN_BACKEND={name}"
    raise _native.DeviceUnavailableError(f"{setting}: {_reasons(skipped)}")


def _reasons(skipped: "list[DeviceInfo] | tuple[DeviceInfo, ...]") -> str:
    return "\n".join(dict.fromkeys(f"{info}: {info.reason}" for info in skipped))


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


class _Default:
    """The choice is made once a process, when it is first needed."""

    def __init__(self) -> None:
        self.renew_lock()
        self._choice: Choice | None = None
        self._device: Device | None = None
        self._refused: dict[tuple[str, int], str] = {}

    def renew_lock(self) -> None:
        self._lock = threading.RLock()

    def choice(self) -> Choice:
        with self._lock:
            if self._choice is None:
                choice = choose(self._refused)
                if choice.skipped:
                    _warn_of_skipped(choice)
                self._choice = choice
            return self._choice

    def device(self) -> Device:
        with self._lock:
            while self._device is None:
                choice = self.choice()
                self._device = (
                    self._open(choice.card) if choice.card else open_device(choice.backend)
                )
            return self._device

    def _open(self, card: "Card") -> Device | None:
        """None if the choice must be made again, because a cached answer is out of date."""
        from crosstrain._runtime import survey
        from crosstrain._runtime.gpu import open_gpu

        backend = card.vendor.backend
        try:
            device = open_gpu(backend, card.library, card.index)
        except (
            _native.DeviceUnavailableError,
            _native.DeviceMemoryError,
            _native.DeviceFaultError,
        ) as error:
            failure = str(error)
        else:
            if device.facts["pci"] == card.facts["pci"]:
                for note in survey.notes_on(device.facts):
                    warnings.warn(f"{device}. {note}", DeviceWarning, stacklevel=4)
                return device
            device.native.close()
            failure = "another card has taken its index. Run `crosstrain doctor`."
        # A scheduler can hand out other cards under the same indices.
        if card in survey.list_cards(backend, "none").cards:
            self._refused[backend, card.index] = failure
        self._choice = None
        return None


def _warn_of_skipped(choice: Choice) -> None:
    using = choice.card.facts["name"] if choice.card else "the CPU"
    silence = f"CROSSTRAIN_BACKEND={choice.backend}"
    if choice.card:
        silence += f" CROSSTRAIN_DEVICE={choice.card.index}"
    warnings.warn(
        f"crosstrain is using {using}, and skipped:\n{_reasons(choice.skipped)}\n"
        f"Set {silence} to choose it without this warning.",
        DeviceWarning,
        stacklevel=4,
    )


_default = _Default()
os.register_at_fork(after_in_child=lambda: _default.renew_lock())


def default_choice() -> Choice:
    return _default.choice()


def default_device() -> Device:
    """The device that models run on."""
    return _default.device()
