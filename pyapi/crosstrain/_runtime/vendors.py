"""What the operating system shows of each vendor's GPUs. Nothing here loads a driver."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from crosstrain import _system
from crosstrain._runtime import libraries

ROOT = Path("/")

_DISPLAY_OR_ACCELERATOR = ("0x03", "0x12")


class BusCard(NamedTuple):
    address: str | None  # Windows does not tell
    number: str  # the vendor's and the device's


class Vendor(NamedTuple):
    backend: str
    name: str
    pci_id: str
    library_variable: str
    control_node: str
    card_nodes: str
    visibility_variables: tuple[str, ...]
    linux_driver: str
    windows_driver: str
    container_flags: str

    def find_library(self) -> str | None:
        return self._settled_library() or next(iter(libraries.installed(self.backend, ROOT)), None)

    def spare_libraries(self) -> list[str]:
        """Those to try when the first does not see a card, since each release knows other cards."""
        return [] if self._settled_library() else libraries.installed(self.backend, ROOT)[1:]

    def _settled_library(self) -> str | None:
        if named := os.environ.get(self.library_variable, "").strip().strip('"'):
            return os.path.abspath(os.path.expanduser(named))
        # PyTorch ships its own HIP, and loading a second copy beside it can crash.
        return libraries.loaded(self.backend, ROOT)

    def cards_on_the_bus(self) -> list[BusCard]:
        if _system.WINDOWS:
            pattern = rf"(?im)^PCI\\VEN_{self.pci_id}&DEV_(\w+)"
            devices = re.findall(pattern, "\n".join(_system.display_adapters()))
            return [BusCard(None, f"{self.pci_id}:{device.lower()}") for device in devices]
        return [
            BusCard(path.name, f"{self.pci_id}:{read(path / 'device').strip()[2:]}")
            for path in sorted(ROOT.glob("sys/bus/pci/devices/*"))
            if read(path / "vendor").strip() == "0x" + self.pci_id
            and read(path / "class").startswith(_DISPLAY_OR_ACCELERATOR)
        ]

    def nodes(self) -> list[Path]:
        control = ROOT / self.control_node
        if _system.WINDOWS or not control.exists():
            return []
        # Every vendor's cards have render nodes.
        ours = ("", "0x" + self.pci_id)
        return [control] + [
            node
            for node in sorted(ROOT.glob(self.card_nodes))
            if read(f"sys/class/drm/{node.name}/device/vendor").strip() in ours
        ]

    def forbidden_nodes(self) -> list[Path]:
        return [node for node in self.nodes() if not os.access(node, os.R_OK | os.W_OK)]

    def visibility(self) -> list[str]:
        names = [name for name in self.visibility_variables if name in os.environ]
        return [f"{name}={os.environ[name]!r}" for name in names]

    @property
    def driver(self) -> str:
        return self.windows_driver if _system.WINDOWS else self.linux_driver

    def why_no_library(self) -> str:
        container = "" if _system.WINDOWS else f" A container needs `{self.container_flags}`."
        return (
            f"no driver was found ({libraries.usual_name(self.backend)}). Install {self.driver}, "
            f"or set {self.library_variable} to its path.{container}"
        )

    def why_no_permission(self) -> str | None:
        for node in self.forbidden_nodes():
            from crosstrain._runtime.permissions import advice  # which Windows cannot import

            return advice(node, _in_container())
        return None

    def why_no_device(self) -> str:
        if forbidden := self.why_no_permission():
            return forbidden
        if hiding := self.visibility():
            return f"the driver sees no device with {' and '.join(hiding)}. Unset or correct that."
        if _system.WINDOWS:
            return (
                "the driver sees no device. Check that Device Manager shows the card as working, "
                f"and install the newest release of {self.driver} that covers it."
            )
        if not self.nodes():
            return (
                f"the driver sees no device, and /{self.control_node} is missing. Check that the "
                f"kernel module is loaded. A container needs `{self.container_flags}`."
            )
        return "the driver sees no device that it supports. Install a release that covers the card."

    def why_unlisted(self, release: str) -> str:
        """Of a card that the system sees, beside others that the driver lists."""
        if hiding := self.visibility():
            return f"the driver does not list it with {' and '.join(hiding)}."
        passing = ", or pass it into this container" if _in_container() else ""
        return self.why_no_permission() or (
            f"the system sees it, but {release} does not list it. Install a release of "
            f"{self.driver} that covers the card{passing}."
        )


VENDORS = {
    "cuda": Vendor(
        backend="cuda",
        name="NVIDIA",
        pci_id="10de",
        library_variable="CROSSTRAIN_CUDA_LIBRARY",
        control_node="dev/nvidiactl",
        card_nodes="dev/nvidia[0-9]*",
        visibility_variables=("CUDA_VISIBLE_DEVICES",),
        linux_driver="NVIDIA's driver",
        windows_driver="NVIDIA's GeForce or Studio driver",
        container_flags="--gpus all",
    ),
    "hip": Vendor(
        backend="hip",
        name="AMD",
        pci_id="1002",
        library_variable="CROSSTRAIN_HIP_LIBRARY",
        control_node="dev/kfd",
        card_nodes="dev/dri/renderD*",
        visibility_variables=(
            "ROCR_VISIBLE_DEVICES",
            "HIP_VISIBLE_DEVICES",
            "CUDA_VISIBLE_DEVICES",
        ),
        linux_driver="ROCm's HIP runtime (5 or later)",
        windows_driver="AMD's Adrenalin driver",
        container_flags="--device /dev/kfd --device /dev/dri",
    ),
}


def read(path: str | Path) -> str:
    """A system file's text, or nothing: most systems have only some of these files."""
    try:
        return os.fsdecode((ROOT / path).read_bytes())
    except OSError:
        return ""


def _in_container() -> bool:
    marks = (".dockerenv", "run/.containerenv")
    return not _system.WINDOWS and any((ROOT / mark).exists() for mark in marks)
