"""Decides which device a request means, without loading a driver into this process."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from crosstrain._lib._native import DeviceUnavailableError

# What only a GPU needs is imported when one is looked for, to keep `import crosstrain` light.
if TYPE_CHECKING:
    from crosstrain._runtime.probe import Trust
    from crosstrain._runtime.survey import Card, DeviceInfo, Listing

GPU_BACKENDS = ("cuda", "hip")
BACKENDS = (*GPU_BACKENDS, "cpu", "sim32", "sim64")


class Request(NamedTuple):
    backend: str  # one of BACKENDS; "gpu" for either vendor; "auto" to allow the CPU too
    index: int | None  # type: ignore[assignment]  # it hides a method of tuple
    origin: str  # the setting that asked for it, which opens an error's message


class Choice(NamedTuple):
    backend: str
    why: str
    card: "Card | None" = None
    skipped: "Sequence[DeviceInfo]" = ()  # GPUs that would have been preferred

    def warning(self) -> str:
        using = self.card.facts["name"] if self.card else "the CPU"
        index = f" CROSSTRAIN_DEVICE={self.card.index}" if self.card else ""
        return (
            f"crosstrain is using {using}, and skipped:\n{_reasons(self.skipped)}\n"
            f"Set CROSSTRAIN_BACKEND={self.backend}{index} to choose it without this warning."
        )


def environment_request() -> Request:
    name, index = requested_backend(), requested_index()
    settings = [f"CROSSTRAIN_BACKEND={name}"] * (name != "auto")
    settings += [f"CROSSTRAIN_DEVICE={index}"] * (index is not None)
    return Request(name, index, " ".join(settings))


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


def choose(
    request: Request, refused: Mapping[tuple[str, int], str] = {}, trust: "Trust | None" = None
) -> Choice:
    """`refused` says, by backend and index, why cards that passed their trial failed to open."""
    name, index, origin = request
    if name not in ("auto", "gpu", *GPU_BACKENDS):
        if index:
            raise DeviceUnavailableError(f"{origin}: the {name} backend has only device 0.")
        return Choice(name, f"of {origin}")

    from crosstrain._runtime import survey

    # Whoever insists on a GPU has probably just repaired something.
    trust = trust or ("all" if name == "auto" else "successes")
    backends = [name] if name in GPU_BACKENDS else GPU_BACKENDS
    listings = [survey.list_cards(backend, trust) for backend in backends]
    cards = survey.ranked(listings)
    skipped: list[DeviceInfo] = []
    for card in (card for card in cards if index in (None, card.index)):
        failure = refused.get((card.vendor.backend, card.index))
        info = card.refused(failure) if failure else card.judge(trust)
        if info.usable:
            why = f"of {origin}" if origin else "it is the best usable GPU"
            missed = _missed(listings, card, index is not None)
            return Choice(card.vendor.backend, why, card, skipped + missed)
        skipped.append(info)

    tried = bool(skipped)
    skipped += [info for listing in listings for info in listing.unreachable()]
    if name == "auto" and not index:
        return Choice("cpu", "no GPU is usable" if skipped else "no GPU was found", None, skipped)
    if cards and not tried:
        seen = ", ".join(f"{card.index} ({card.facts['name']})" for card in cards)
        raise DeviceUnavailableError(f"{origin}: no GPU has that index. Choose from {seen}.")
    absent = "\n".join(f"{listing.vendor.name}: {listing.reason}" for listing in listings)
    raise DeviceUnavailableError(f"{origin}: no GPU is usable.\n{_reasons(skipped) or absent}")


def _missed(listings: "list[Listing]", chosen: "Card", by_index: bool) -> "list[DeviceInfo]":
    """Beside a discrete card, a GPU that no driver lists is most likely a processor's own."""

    def matters(listing: "Listing") -> bool:
        if listing.cards:
            return chosen.integrated and not by_index
        denied = listing.library and listing.vendor.forbidden_nodes()
        return bool(chosen.integrated or listing.broken or denied)

    return [info for listing in filter(matters, listings) for info in listing.unreachable()]


def _reasons(skipped: "Sequence[DeviceInfo]") -> str:
    return "\n".join(dict.fromkeys(f"{info}: {info.reason}" for info in skipped))
