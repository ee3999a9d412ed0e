"""Every device in this machine, and whether crosstrain can use it."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._runtime import code, probe
from crosstrain._runtime.cpu import open_cpu
from crosstrain._runtime.device import Device
from crosstrain._runtime.gpu import open_gpu
from crosstrain._runtime.vendors import VENDORS, BusCard, Vendor


@dataclasses.dataclass(frozen=True)
class DeviceInfo:
    """One device. A field is None where it does not apply, or where no driver could tell."""

    backend: str
    index: int | None  # what CROSSTRAIN_DEVICE takes
    name: str
    architecture: str | None = None
    memory: int | None = None  # bytes
    wave_size: int | None = None
    compute_units: int | None = None
    integrated: bool | None = None
    pci_address: str | None = None
    driver: str | None = None
    code: str | None = None  # the target whose code it runs
    usable: bool = False  # for a GPU: kernels have run on it, and gave the CPU's results
    reason: str | None = None  # why it is not usable, and the fix
    notes: tuple[str, ...] = ()  # what makes it slower than it could be
    matrix_cores: tuple[str, ...] = ()  # the dtypes that it multiplies on them

    def __str__(self) -> str:
        return f"{self.name} ({self.architecture})" if self.architecture else self.name


@dataclasses.dataclass(frozen=True)
class Card:
    """A card that a driver lists. Once it has passed its trial, `findings` holds its full facts."""

    vendor: Vendor
    library: str
    facts: dict[str, str]
    findings: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def index(self) -> int:
        return int(self.facts["index"])

    @property
    def integrated(self) -> bool:
        return self.facts["integrated"] == "1"

    def judge(self, trust: probe.Trust) -> DeviceInfo:
        try:
            code.fitting(self.vendor.backend, self.facts)
        except _native.DeviceUnavailableError as error:
            override = os.environ.get("HSA_OVERRIDE_GFX_VERSION")
            if override and self.vendor.backend == "hip":
                return self.refused(
                    f"HSA_OVERRIDE_GFX_VERSION={override} disguises the card, and crosstrain does "
                    f"not need it. Unset it. As it stands, {error}"
                )
            return self.refused(str(error))
        answer = probe.check_card(self.vendor, self.library, self.facts, trust)
        if "failure" in answer:
            return self.refused(answer["failure"])
        facts = answer["facts"]
        self.findings.update(facts)
        dtypes = tuple(filter(None, facts.get("matrix_cores", "").split(",")))
        return self._info(
            usable=True, code=facts["code"], matrix_cores=dtypes, notes=notes_on(facts)
        )

    def open(self) -> Device:
        """As its trial found it fit."""
        place = self.vendor.backend, self.library, self.index
        if "matrix_failure" not in self.findings:
            return open_gpu(*place)
        device = open_gpu(*place, matrix_cores="0")
        device.facts["matrix_failure"] = self.findings["matrix_failure"]
        return device

    def refused(self, reason: str) -> DeviceInfo:
        return self._info(reason=reason.removeprefix(self.facts["name"] + ": "))

    def _info(self, **verdict: Any) -> DeviceInfo:
        return DeviceInfo(
            self.vendor.backend,
            self.index,
            self.facts["name"],
            self.facts["architecture"],
            memory=int(self.facts["memory"]),
            wave_size=int(self.facts["wave_size"]),
            compute_units=int(self.facts["compute_units"]),
            integrated=self.integrated,
            pci_address=self.facts["pci"].lower() or None,
            driver=self.facts["driver"],
            **verdict,
        )


@dataclasses.dataclass(frozen=True)
class Listing:
    """What one vendor's driver shows: cards, or the reason that there are none."""

    vendor: Vendor
    library: str | None
    cards: tuple[Card, ...] = ()
    reason: str | None = None
    broken: bool = False  # the driver failed, as opposed to being absent or seeing nothing

    def unreachable(self) -> list[DeviceInfo]:
        """The cards that the machine has, or seems to have, and the driver did not list."""
        name = f"{self.vendor.name} GPU"
        missing = self.unlisted()
        if self.cards and not missing:
            return []
        reason = self.reason or self.vendor.why_unlisted(self.cards[0].facts["driver"])
        unknown = DeviceInfo(self.vendor.backend, None, name, reason=reason)
        if self.cards and not missing[0].address:  # one of these, and there is no telling which
            return [unknown] * (len(missing) - len(self.cards))
        on_the_bus = [
            dataclasses.replace(unknown, name=f"{name} [{number}]", pci_address=address)
            for address, number in missing
        ]
        return on_the_bus or ([unknown] if self.broken or self.vendor.nodes() else [])

    def unlisted(self) -> list[BusCard]:
        on_the_bus = self.vendor.cards_on_the_bus()
        if len(on_the_bus) <= len(self.cards):  # a virtual machine may give them other addresses
            return []
        listed = {card.facts["pci"].lower()[-7:] for card in self.cards}  # some omit the domain
        return [card for card in on_the_bus if (card.address or "?")[-7:] not in listed]


def list_cards(backend: str, trust: probe.Trust) -> Listing:
    """Tries each installed library until one lists every card, and else keeps the fullest list."""
    vendor = VENDORS[backend]
    library = vendor.find_library()
    if library is None:
        return Listing(vendor, None, reason=vendor.why_no_library())
    best = _list_with(vendor, library, trust)
    for spare in [] if _is_complete(best) else vendor.spare_libraries():
        best = max(best, _list_with(vendor, spare, trust), key=_fullness)
        if _is_complete(best):
            break
    return best


def _is_complete(listing: Listing) -> bool:
    return bool(listing.cards) and not listing.unlisted()


def _fullness(listing: Listing) -> tuple[int, int]:
    return sum(not card.integrated for card in listing.cards), len(listing.cards)


def _list_with(vendor: Vendor, library: str, trust: probe.Trust) -> Listing:
    if not os.path.isfile(library) and os.environ.get(vendor.library_variable):
        reason = (
            f"{vendor.library_variable} names {library}, which is no file. Correct or unset it."
        )
        return Listing(vendor, library, reason=reason, broken=True)
    answer = probe.list_cards(vendor, library, trust)
    if "failure" in answer:
        # Drivers give all manner of errors for a node that they may not open.
        reason = " Also, ".join(filter(None, [answer["failure"], vendor.why_no_permission()]))
        return Listing(vendor, library, reason=reason, broken=True)
    cards = tuple(Card(vendor, library, facts) for facts in answer["cards"])
    return Listing(vendor, library, cards, None if cards else vendor.why_no_device())


def ranked(listings: Iterable[Listing]) -> list[Card]:
    """Discrete cards first, then by memory in whole GiB, then in the drivers' own order."""
    cards = [card for listing in listings for card in listing.cards]
    return sorted(cards, key=lambda c: (c.integrated, -round(int(c.facts["memory"]) / 2**30)))


def notes_on(facts: dict[str, str]) -> tuple[str, ...]:
    notes = []
    if facts["refused"]:
        notes.append(
            f"It runs {facts['code']}, because better code was refused. {facts['refused']}"
        )
    if failure := facts.get("matrix_failure"):
        notes.append(
            "It runs without its matrix cores (CROSSTRAIN_MATRIX_CORES=0 does so quietly), because "
            f"with them {failure.removeprefix(facts['name'] + ': ')}"
        )
    if facts.get("replay_obstacle", "graphs are turned off") != "graphs are turned off":
        notes.append(f"It launches kernels one by one, because {facts['replay_obstacle']}.")
    return tuple(notes)


def describe_cpu() -> DeviceInfo:
    facts = open_cpu(threads="1").facts
    memory = _system.physical_memory()
    return DeviceInfo("cpu", 0, facts["name"], facts["architecture"], memory, usable=True)


def describe_all(listings: list[Listing], trust: probe.Trust) -> list[DeviceInfo]:
    return [
        *(card.judge(trust) for card in ranked(listings)),
        *(info for listing in listings for info in listing.unreachable()),
        describe_cpu(),
    ]
