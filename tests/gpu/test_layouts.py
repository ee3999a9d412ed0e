"""Where each system keeps a driver, which copy wins, and the advice when a card is withheld."""

import os
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import crosstrain
from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._runtime import code, probe, survey, vendors
from crosstrain._runtime.choice import Request, choose
from crosstrain._runtime.vendors import VENDORS

ELF_HEADER = Path(_native.__file__).read_bytes()[:64]
on_linux = pytest.mark.skipif(_system.WINDOWS, reason="about Linux")
HIP = VENDORS["hip"]


def cache_of(*paths):
    strings = b"".join(path.encode() + b"\0" for path in paths)
    starts = [48 + 24 * len(paths) + strings.index(path.encode()) for path in paths]
    header = struct.pack("=20sI24x", b"glibc-ld.so.cache1.1", len(paths))
    return header + b"".join(struct.pack("=8xI12x", start) for start in starts) + strings


@on_linux
def test_hip_is_looked_for_in_order(machine, monkeypatch):
    root = machine.root
    machine.write("etc/ld.so.cache", cache_of("/lib/a/libamdhip64.so.5", "/lib/b/libamdhip64.so.7"))
    machine.set(ROCM_PATH=root / "home/rocm", LD_LIBRARY_PATH=f":{root}/mine")
    machine.set(CONDA_PREFIX=root / "conda", HIP_PATH=root / "home/hip")
    monkeypatch.setattr(sys, "prefix", str(root / "env"))
    sys.path.append(str(root / "site"))
    assert HIP.find_library() is None
    worst_first = """
        usr/lib64/libamdhip64.so.6  lib/a/libamdhip64.so.5  lib/b/libamdhip64.so.7
        opt/rocm-5.0.0/hip/lib/libamdhip64.so.5  opt/rocm-7.2.0/lib/libamdhip64.so.7
        opt/rocm-10.0.0/lib64/libamdhip64.so.7  opt/rocm/core-7.9/lib/libamdhip64.so.7
        opt/rocm/core-10.0/lib/libamdhip64.so.7  opt/rocm/core/lib/libamdhip64.so.7
        opt/rocm/lib/libamdhip64.so.6  opt/rocm/lib/libamdhip64.so.10
        conda/lib/libamdhip64.so.6  env/lib/libamdhip64.so.6  mine/libamdhip64.so.6
        site/torch/lib/libamdhip64.so  site/_rocm_sdk_core/lib/libamdhip64.so.7.2.0-9a63ab0
        home/hip/lib/libamdhip64.so.6  home/rocm/core-7.10/lib/libamdhip64.so.5
    """
    for path in worst_first.split():
        assert str(machine.write(path, ELF_HEADER).resolve()) == HIP.find_library()
    assert len(HIP.spare_libraries()) == len(worst_first.split()) - 1
    for name in "libamdhip64.so", "libamdhip64.so.6.3.42134-9a63ab0", "libamdhip64-0f1e.so.6":
        machine.write("proc/self/maps", f"7f00-7f10 r-xp 0 08:01 77    /my env/{name}\n")
        assert (HIP.find_library(), HIP.spare_libraries()) == (f"/my env/{name}", [])
    machine.set(CROSSTRAIN_HIP_LIBRARY="/chosen.so")
    assert HIP.find_library() == "/chosen.so"


@on_linux
def test_a_32_bit_library_and_the_working_folder_are_passed_over(machine, monkeypatch):
    machine.write("etc/ld.so.cache", cache_of("/lib32/libcuda.so.1", "/lib64/libcuda.so.1"))
    machine.write("lib32/libcuda.so.1", ELF_HEADER[:4] + b"\1" + ELF_HEADER[5:])
    machine.write("proc/self/maps", "7f00-7f10 r-xp 0 08:01 77    /lib/libcudart.so.12\n")
    monkeypatch.chdir(machine.write("here/libcuda.so.1", ELF_HEADER).parent)
    machine.set(LD_LIBRARY_PATH=":.")
    right = machine.write("lib64/libcuda.so.1", ELF_HEADER)
    assert VENDORS["cuda"].find_library() == str(right.resolve())


def facts_of(architecture, bus, integrated=False):
    facts = dict(
        name=architecture, architecture=architecture, index="0", memory="1", wave_size="32"
    )
    facts |= dict(compute_units="2", driver="HIP 5.7", driver_version="1", code="", refused="")
    return facts | dict(pci=f"0000:{bus}:00.0", integrated=str(int(integrated)))


CARD, IGPU = facts_of("gfx1201", "03"), facts_of("gfx1036", "06", integrated=True)


@pytest.fixture
def seeing(machine, monkeypatch):
    """Says what each library lists, by the end of its name. Gives those that were asked."""

    def seeing(answers):
        def list_cards(vendor, library, trust):
            asked.append(Path(library).name)
            return next(answer for end, answer in answers.items() if library.endswith(end))

        asked = []
        monkeypatch.setattr(probe, "list_cards", list_cards)
        monkeypatch.setattr(probe, "check_card", lambda _, __, facts, ___: {"facts": facts})
        monkeypatch.setattr(code, "fitting", lambda *_: [])
        return asked

    return seeing


@on_linux
def test_a_card_that_only_the_kernel_sees_is_reported(machine, seeing):
    machine.plug_in("hip", "03"), machine.plug_in("hip", "06")
    machine.write("usr/lib/libamdhip64.so.5", ELF_HEADER)
    seeing({"5": {"cards": [IGPU]}, "7": {"cards": [CARD]}})
    (missed,) = choose(Request("auto", None, "")).skipped
    assert missed.pci_address == "0000:03:00.0"
    assert "HIP 5.7 does not list it. Install a release" in missed.reason
    assert missed in crosstrain.devices()
    assert choose(Request("hip", 0, "")).skipped == []
    # A later release beside it is found, and an unlisted iGPU is no cause for a warning.
    machine.write("usr/lib64/libamdhip64.so.5", ELF_HEADER)
    machine.write("usr/lib/libamdhip64.so.7", ELF_HEADER)
    choice = choose(Request("auto", None, ""))
    assert (choice.card.facts, choice.card.library[-1], choice.skipped) == (CARD, "7", [])


@pytest.fixture
def windows(machine, monkeypatch):
    monkeypatch.setattr(_system, "WINDOWS", True)
    adapters = [r"PCI\VEN_1002&DEV_7550&SUBSYS_1\6&1", r"PCI\VEN_1002&DEV_164E\4&2", r"ROOT\RDP"]
    monkeypatch.setattr(_system, "display_adapters", lambda: adapters)
    return machine


def test_windows_tries_each_dll_until_one_sees_the_card(windows, seeing, monkeypatch):
    monkeypatch.chdir(windows.write("here/amdhip64_7.dll").parent)
    windows.set(PATH=os.getcwd())
    assert "(amdhip64_7.dll). Install AMD's Adrenalin" in survey.list_cards("hip", "none").reason
    for name in "amdhip64.dll", "amdhip64_6.dll", "amdhip64_7.dll":
        windows.write(f"System32/{name}")
    for newest in {"cards": []}, {"failure": "it crashed."}, {"cards": [IGPU]}:
        asked = seeing({"7.dll": newest, "6.dll": {"cards": [IGPU, CARD]}})
        assert survey.list_cards("hip", "none").library.endswith("6.dll")
        assert asked == ["amdhip64_7.dll", "amdhip64_6.dll"]
    seeing({"dll": {"cards": [IGPU]}})
    (missed,) = choose(Request("auto", None, "")).skipped
    assert "does not list it. Install a release of AMD's Adrenalin" in missed.reason
    seeing({"dll": {"cards": []}})
    card, _ = choose(Request("auto", None, "")).skipped
    assert (card.name, "Device Manager" in card.reason) == ("AMD GPU [1002:7550]", True)


@on_linux
@pytest.mark.parametrize(
    ("mode", "group", "members", "in_container", "expected"),
    [
        (0o660, 44, [], False, "sudo usermod -aG render"),
        (0o660, 44, ["me"], False, "Log in again."),
        (0o660, 44, [], True, "--group-add 44"),
        (0o660, 45, [], False, "membership of group 45"),
        (0o660, 0, [], False, "udev"),
        (0o600, 44, [], False, "udev"),
        (0o666, 44, [], False, "scheduler"),
        (0o660, 100, [], True, "scheduler"),
    ],
)
def test_advice_fits_the_cause(monkeypatch, mode, group, members, in_container, expected):
    from crosstrain._runtime.permissions import advice

    groups = {44: SimpleNamespace(gr_name="render", gr_mem=members)}
    monkeypatch.setattr("grp.getgrgid", groups.__getitem__)
    monkeypatch.setattr("pwd.getpwuid", lambda _: SimpleNamespace(pw_name="me"))
    for name, value in dict(geteuid=1000, getegid=1000, getgroups=[100]).items():
        monkeypatch.setattr(os, name, lambda value=value: value)
    node = SimpleNamespace(stat=lambda: SimpleNamespace(st_mode=mode, st_uid=0, st_gid=group))
    said = advice(node, in_container)
    assert expected in said
    assert ("usermod" in said) == ("usermod" in expected)


@on_linux
def test_another_vendors_render_node_is_not_blamed(machine, monkeypatch):
    for name, vendor in ("renderD128", "0x8086"), ("renderD129", "0x1002"):
        machine.write(f"dev/dri/{name}")
        machine.write(f"sys/class/drm/{name}/device/vendor", vendor + "\n")
    control = machine.write("dev/kfd")
    monkeypatch.setattr(os, "access", lambda path, mode: path == control)
    assert HIP.forbidden_nodes() == [vendors.ROOT / "dev/dri/renderD129"]
