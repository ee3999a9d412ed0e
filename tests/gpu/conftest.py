"""A made-up machine: stand-in drivers, a folder for its /sys and /dev, and a cache of its own."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from crosstrain import _system
from crosstrain._runtime import code, dispatch, vendors
from gpu.standin.build import RELEASES, build

_SETTINGS = ("CROSSTRAIN_", "CUDA_VISIBLE", "HIP_VISIBLE", "ROCR_VISIBLE", "HSA_", "ROCM_PATH")
_SEARCHED = ("LD_LIBRARY_PATH", "HIP_PATH", "CONDA_PREFIX")
_build_once = functools.cache(build)


def lacking(what):
    """CI sets CROSSTRAIN_REQUIRE_GPU_CODE, so that these tests cannot be skipped unnoticed."""
    (pytest.fail if _REQUIRED else pytest.skip)(f"needs {what}")


_REQUIRED = bool(os.environ.get("CROSSTRAIN_REQUIRE_GPU_CODE"))


class Machine:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.root = folder / "root"
        self._patch = monkeypatch
        self._adapters = []
        for name in list(os.environ):
            if name.startswith(_SETTINGS) or name in _SEARCHED:
                monkeypatch.delenv(name)
        self.set(OPENBLAS_NUM_THREADS=1)
        self.cache_in(folder / "cache")
        monkeypatch.setattr(_system, "system_folder", lambda: self.root / "System32")
        monkeypatch.setattr(_system, "display_adapters", lambda: self._adapters)
        monkeypatch.setattr(vendors, "ROOT", self.root)
        monkeypatch.setattr(
            sys, "path", [p for p in sys.path if not Path(p, "_rocm_sdk_core").exists()]
        )
        self.restart()

    def restart(self):
        """Forget this process's choice, as a new process would have none."""
        self._patch.setattr(dispatch, "_default", dispatch.Selection())

    def set(self, **variables):
        for name, value in variables.items():
            self._patch.setenv(name, str(value))

    def cache_in(self, folder):
        self.set(XDG_CACHE_HOME=folder, WIN_PD_OVERRIDE_LOCAL_APPDATA=folder)

    def write(self, path, content=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def plug_in(self, backend, bus=None):
        """Put a card on the bus, with its sound device beside it."""
        vendor, bus = vendors.VENDORS[backend], bus or ("01" if backend == "cuda" else "c1")
        if _system.WINDOWS:
            self._adapters.append(rf"PCI\VEN_{vendor.pci_id.upper()}&DEV_1C82&REV_A1\{bus}")
            return
        for function, kind in enumerate(["0x030000", "0x040300"]):
            files = {"vendor": f"0x{vendor.pci_id}", "device": "0x1c82", "class": kind}
            for name, content in files.items():
                self.write(f"sys/bus/pci/devices/0000:{bus}:00.{function}/{name}", content + "\n")

    def install(self, release, cards="", **settings):
        """A stand-in driver; standin.hpp lists the settings."""
        backend = RELEASES[release][0]
        library = _build_once(release) or lacking(f"the {backend} header")
        words = dict(cards=cards, log="driver.log", **settings)
        self._patch.chdir(self.folder)
        self.set(**{f"CROSSTRAIN_{backend.upper()}_LIBRARY": library})
        self.set(**{f"{backend.upper()}_STANDIN": " ".join(f"{k}={v}" for k, v in words.items())})

    def target(self, kind):
        """An architecture that this build holds: "sm_", "gfx9" (wave size 64) or "gfx1" (32)."""
        held = [each.target for each in code.built() if each.target.startswith(kind)]
        if kind == "sm_":  # one that the PTX suits too
            held.sort(key=lambda target: -int(target[3:]))
        return held[0] if held else lacking(f"GPU code for {kind}*")

    def log(self):
        """What the drivers have done since the last look."""
        file = self.folder / "driver.log"
        lines = file.read_text().splitlines() if file.exists() else []
        file.unlink(missing_ok=True)
        return lines

    def run(self, scenario):
        """A function of scenarios.py, in a new process that must end cleanly. Gives its result."""
        script = Path(__file__).with_name("scenarios.py")
        command = [sys.executable, script, self.root, scenario]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.fixture
def sound_machine(machine, tmp_path_factory):
    """One whose cards pass their trial. These share a cache, which saves repeating it."""
    machine.cache_in(tmp_path_factory.getbasetemp() / "sound-cache")
    return machine
