"""Finding a driver's library, and the code that fits a card."""

import random
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from crosstrain._runtime import code, libraries, packing
from crosstrain.backend import DeviceUnavailableError


@pytest.mark.skipif(
    sys.platform != "linux" or not Path("/etc/ld.so.cache").exists(), reason="needs glibc's cache"
)
def test_the_linkers_cache_is_read_in_the_linkers_order(machine):
    listed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    cache = Path("/etc/ld.so.cache").read_bytes()
    machine.write("etc/ld.so.cache", cache)
    assert libraries.linker_cache(machine.root) == re.findall(r" => (.*)", listed) != []
    machine.write("etc/ld.so.cache", cache[:100])
    assert libraries.linker_cache(machine.root) == []


@pytest.mark.parametrize(
    ("card", "driver", "expected"),
    [
        ("sm_35", 11040, "compute_30"),
        ("sm_75", 13000, "sm_75 compute_75 compute_30"),
        ("sm_80", 13000, "sm_80 compute_75 compute_30"),
        ("sm_89", 13000, "sm_86 sm_80 compute_75 compute_30"),
        ("sm_89", 12020, "sm_86 sm_80 compute_30"),
        ("sm_89", 11080, "compute_30"),
        ("sm_103", 13000, "sm_100 compute_75 compute_30"),
        ("sm_130", 14000, "compute_75 compute_30"),
    ],
)
def test_cubins_of_the_same_family_come_first_then_ptx(monkeypatch, card, driver, expected):
    least = dict(compute_30=10000, compute_75=12090)
    targets = [*least, "sm_75", "sm_80", "sm_86", "sm_100", "sm_120"]
    held = [code.CodeObject("cuda", name, "", "", least.get(name, 12000)) for name in targets]
    monkeypatch.setattr(code, "built", lambda backend: held)
    found = code.fitting("cuda", dict(architecture=card, driver_version=str(driver)))
    assert [each.target for each in found] == expected.split()


def test_ptx_asks_for_the_very_release_that_made_it(monkeypatch):
    held = [code.CodeObject("cuda", "compute_75", "", "", 12090)]
    monkeypatch.setattr(code, "built", lambda backend: held)
    facts = dict(architecture="sm_90", driver_version="12020", driver="CUDA 12.2")
    with pytest.raises(DeviceUnavailableError, match=r"needs CUDA 12\.9\. Update the driver,"):
        code.fitting("cuda", facts)


def test_code_is_unpacked_and_damage_is_reported(tmp_path, monkeypatch):
    lzma = pytest.importorskip("lzma")
    monkeypatch.setattr(code, "FOLDER", tmp_path)
    assert code.built() == []
    assert "Reinstall" in code.left_out()[0]
    held = code.CodeObject("hip", "gfx906", "packed", "", 0)
    packed = lzma.compress(b"code")
    (tmp_path / "packed").write_bytes(packed)
    assert held.read() == b"code"
    (tmp_path / "packed").write_bytes(packed[:-5])
    with pytest.raises(DeviceUnavailableError, match=r"packed cannot be read .* Reinstall"):
        held.read()
    monkeypatch.setitem(sys.modules, "lzma", None)
    with pytest.raises(DeviceUnavailableError, match="built without the lzma module"):
        held.read()


def test_equal_machine_code_is_stored_once(tmp_path):
    def elf(name, machine_code):
        start = 64 + len(name)
        header = struct.pack("<4s36xQ10xHH2x", b"\x7fELF", start + len(machine_code), 64, 1)
        section = struct.pack("<8xQ8xQQ24x", 6, start, len(machine_code))
        (tmp_path / name).write_bytes(header + name.encode() + machine_code + section)
        return tmp_path / name

    one, other = (random.Random(seed).randbytes(9000) for seed in (0, 1))
    paths = [elf("gfx900", one), elf("gfx906", other), elf("gfx1030", one), elf("gfx1031", one)]
    packing.pack(paths)
    packed = [Path(f"{path}.z") for path in paths]
    assert list(map(packing.unpack, packed)) == [path.read_bytes() for path in paths]
    assert [path.stat().st_size > 1000 for path in packed] == [True, True, False, False]


def test_importing_looks_for_no_gpu(machine):
    machine.set(CROSSTRAIN_BACKEND="nonsense")
    script = "import sys, crosstrain; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"crosstrain._runtime.probe", "crosstrain._runtime.vendors"} & set(modules)
