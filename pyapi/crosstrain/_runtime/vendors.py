"""What the operating system shows of each vendor's GPUs. Nothing here loads a driver."""

import contextlib
import os
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from crosstrain._lib import _native

ROOT = Path("/")

_SYSTEM_FOLDERS = ["usr/lib/wsl/lib", "run/opengl-driver/lib", "usr/lib64", "usr/lib"]
_DISPLAY_OR_ACCELERATOR = ("0x03", "0x12")


class Vendor(NamedTuple):
    backend: str
    name: str
    pci_id: str
    library_variable: str
    library_names: tuple[str, ...]
    control_node: str
    card_nodes: str
    visibility_variables: tuple[str, ...]
    installing: str
    container_flags: str

    def find_library(self) -> str | None:
        named = os.environ.get(self.library_variable, "").strip()
        if named:
            return os.path.abspath(os.path.expanduser(named))
        # PyTorch ships its own HIP, and loading a second copy beside it can crash.
        stem = re.escape(self.library_names[0].partition(".")[0])
        if mapped := re.search(rf" (/.*/{stem}\.so[.\d]*)$", read("proc/self/maps"), re.MULTILINE):
            return mapped[1]
        for path in self._library_candidates():
            if _suits_this_process(path):
                return os.path.realpath(path)
        return None

    def _library_candidates(self) -> Iterator[Path]:
        if self.backend == "hip":
            for folder in sys.path:
                yield from self._libraries_in(Path(folder, "_rocm_sdk_core/lib"), folder)
        for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
            yield from self._libraries_in(Path(folder), folder)
        linker_cache = _linker_cache()
        for name in self.library_names:
            yield from (ROOT / path[1:] for path in linker_cache if path.endswith("/" + name))
        folders = [ROOT / folder for folder in _SYSTEM_FOLDERS]
        if self.backend == "hip":
            installs = [ROOT / "opt/rocm", *sorted(ROOT.glob("opt/rocm-*"), reverse=True)]
            if os.environ.get("ROCM_PATH"):
                installs.insert(0, Path(os.environ["ROCM_PATH"]))
            folders += [install / folder for install in installs for folder in ("lib", "lib64")]
        yield from (folder / name for folder in folders for name in self.library_names)

    def _libraries_in(self, folder: Path, given_as: str) -> list[Path]:
        # An empty entry means the working folder, which is no place to take a driver from.
        return [folder / name for name in self.library_names] if given_as else []

    def cards_on_the_bus(self) -> dict[str, str]:
        """Each card's PCI address, and its vendor and device numbers."""
        cards = {}
        for path in sorted(ROOT.glob("sys/bus/pci/devices/*")):
            is_ours = read(path / "vendor").strip() == "0x" + self.pci_id
            if is_ours and read(path / "class").startswith(_DISPLAY_OR_ACCELERATOR):
                cards[path.name] = f"{self.pci_id}:{read(path / 'device').strip()[2:]}"
        return cards

    def nodes(self) -> list[Path]:
        control = ROOT / self.control_node
        return [control, *sorted(ROOT.glob(self.card_nodes))] if control.exists() else []

    def forbidden_nodes(self) -> list[Path]:
        return [node for node in self.nodes() if not os.access(node, os.R_OK | os.W_OK)]

    def visibility(self) -> list[str]:
        names = [name for name in self.visibility_variables if name in os.environ]
        return [f"{name}={os.environ[name]!r}" for name in names]

    def why_no_library(self) -> str:
        return (
            f"no driver was found ({self.library_names[0]}). {self.installing}, or set "
            f"{self.library_variable} to its path. A container needs `{self.container_flags}`."
        )

    def why_no_permission(self) -> str | None:
        for node in self.forbidden_nodes():
            group = str(node.stat().st_gid)
            with contextlib.suppress(KeyError):  # a container may know the number alone
                group = node.group()
            return (
                f"this user may not open {node}, which belongs to the group '{group}'. Run "
                f"`sudo usermod -aG {group} $USER`, and log in again."
            )
        return None

    def why_no_device(self) -> str:
        if forbidden := self.why_no_permission():
            return forbidden
        if hiding := self.visibility():
            return f"the driver sees no device with {' and '.join(hiding)}. Unset or correct that."
        if not self.nodes():
            return (
                f"the driver sees no device, and /{self.control_node} is missing. Check that the "
                f"kernel module is loaded. A container needs `{self.container_flags}`."
            )
        return "the driver sees no device that it supports. Install a release that covers the card."


VENDORS = {
    "cuda": Vendor(
        backend="cuda",
        name="NVIDIA",
        pci_id="10de",
        library_variable="CROSSTRAIN_CUDA_LIBRARY",
        library_names=("libcuda.so.1",),
        control_node="dev/nvidiactl",
        card_nodes="dev/nvidia[0-9]*",
        visibility_variables=("CUDA_VISIBLE_DEVICES",),
        installing="Install NVIDIA's driver",
        container_flags="--gpus all",
    ),
    "hip": Vendor(
        backend="hip",
        name="AMD",
        pci_id="1002",
        library_variable="CROSSTRAIN_HIP_LIBRARY",
        library_names=(
            "libamdhip64.so.7",
            "libamdhip64.so.6",
            "libamdhip64.so.5",
            "libamdhip64.so",
        ),
        control_node="dev/kfd",
        card_nodes="dev/dri/renderD*",
        visibility_variables=(
            "ROCR_VISIBLE_DEVICES",
            "HIP_VISIBLE_DEVICES",
            "CUDA_VISIBLE_DEVICES",
        ),
        installing="Install ROCm's HIP runtime, 5 or later",
        container_flags="--device /dev/kfd --device /dev/dri",
    ),
}


def read(path: str | Path) -> str:
    """A system file's text, or nothing: most systems have only some of these files."""
    try:
        return os.fsdecode((ROOT / path).read_bytes())
    except OSError:
        return ""


def _linker_cache() -> list[str]:
    """The paths in ld.so.cache, best first. The order is the table's, and not its strings'."""
    cache = os.fsencode(read("etc/ld.so.cache"))
    cache = cache[cache.find(b"glibc-ld.so.cache1.1") :]  # an older table may come before it
    try:
        (count,) = struct.unpack_from("=20xI", cache)
        rows = struct.iter_unpack("=8xI12x", cache[48 : 48 + 24 * count])
        return [os.fsdecode(cache[start : cache.index(0, start)]) for (start,) in rows]
    except (struct.error, ValueError):
        return []


def _suits_this_process(library: Path) -> bool:
    """Drivers also install 32-bit libraries, under the same names."""

    def kind(path: str | Path) -> bytes:
        with open(path, "rb") as file:
            header = file.read(20)
        return header[:6] + header[18:]  # ELF's magic, word size, byte order and machine

    try:
        return kind(library) == kind(_native.__file__)
    except OSError:
        return False
