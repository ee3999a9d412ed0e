"""Finding a driver's library, and the code that fits a card."""

import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from crosstrain._lib import _native
from crosstrain._runtime import code, vendors
from crosstrain._runtime.vendors import VENDORS
from crosstrain.backend import DeviceUnavailableError

ELF_HEADER = Path(_native.__file__).read_bytes()[:64]


def cache_of(*paths):
    strings = b"".join(path.encode() + b"\0" for path in paths)
    starts = [48 + 24 * len(paths) + strings.index(path.encode()) for path in paths]
    header = struct.pack("=20sI24x", b"glibc-ld.so.cache1.1", len(paths))
    return header + b"".join(struct.pack("=8xI12x", start) for start in starts) + strings


@pytest.mark.skipif(not Path("/etc/ld.so.cache").exists(), reason="needs glibc's cache")
def test_the_linkers_cache_is_read_in_the_linkers_order(machine):
    listed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    cache = Path("/etc/ld.so.cache").read_bytes()
    machine.write("etc/ld.so.cache", cache)
    assert vendors._linker_cache() == re.findall(r" => (.*)", listed) != []
    machine.write("etc/ld.so.cache", cache[:100])
    assert vendors._linker_cache() == []


def test_hip_is_looked_for_in_order(machine):
    def place(path):
        return str(machine.write(path, ELF_HEADER).resolve())

    find = VENDORS["hip"].find_library
    assert find() is None
    assert place("opt/rocm-6.1.0/lib/libamdhip64.so.6") == find()
    machine.set(ROCM_PATH=machine.root / "home/rocm")
    assert place("home/rocm/lib/libamdhip64.so.5") == find()
    machine.write("etc/ld.so.cache", cache_of("/lib/a/libamdhip64.so.5", "/lib/b/libamdhip64.so.7"))
    assert place("lib/a/libamdhip64.so.5") == find()
    assert place("lib/b/libamdhip64.so.7") == find()
    machine.set(LD_LIBRARY_PATH=f":{machine.root}/mine")
    assert place("mine/libamdhip64.so.6") == find()
    sys.path.append(str(machine.root / "site"))
    assert place("site/_rocm_sdk_core/lib/libamdhip64.so.7") == find()
    machine.write("proc/self/maps", "7f00-7f10 r-xp 0 08:01 77    /my env/torch/libamdhip64.so\n")
    assert find() == "/my env/torch/libamdhip64.so"
    machine.set(CROSSTRAIN_HIP_LIBRARY="/chosen.so")
    assert find() == "/chosen.so"


def test_a_32_bit_library_and_the_working_folder_are_passed_over(machine, monkeypatch):
    machine.write("etc/ld.so.cache", cache_of("/lib32/libcuda.so.1", "/lib64/libcuda.so.1"))
    machine.write("lib32/libcuda.so.1", ELF_HEADER[:4] + b"\1" + ELF_HEADER[5:])
    monkeypatch.chdir(machine.write("here/libcuda.so.1", ELF_HEADER).parent)
    machine.set(LD_LIBRARY_PATH=":")
    right = machine.write("lib64/libcuda.so.1", ELF_HEADER)
    assert VENDORS["cuda"].find_library() == str(right.resolve())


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


def test_importing_looks_for_no_gpu(machine):
    machine.set(CROSSTRAIN_BACKEND="nonsense")
    script = "import sys, crosstrain; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"crosstrain._runtime.probe", "crosstrain._runtime.vendors"} & set(modules)
