"""Which device is chosen, and what the user is told. No driver is loaded into this process."""

import json
import os
import re
import warnings

import pytest

import crosstrain
from crosstrain import _system
from crosstrain._cli import main
from crosstrain._runtime import code, dispatch, probe
from crosstrain._runtime.choice import Request, choose
from crosstrain.backend import DeviceUnavailableError, DeviceWarning, backend

with_nodes = pytest.mark.skipif(_system.WINDOWS, reason="Windows has no device nodes")
NO_CARD = "-1" if _system.WINDOWS else ""  # there, an empty variable is an unset one
CRASH = (
    rf"crashed a trial process \({'Access violation' if _system.WINDOWS else 'Segmentation fault'}"
)


def chosen(machine):
    """The backend, the card's index, and the warnings of a process that asks twice."""
    machine.restart()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DeviceWarning)
        assert backend() == backend()
    card = dispatch.default_choice().card
    return backend(), card and card.index, [str(each.message) for each in caught]


def assert_refused(machine, name, message):
    """`auto` warns once and takes the CPU; naming the backend is an error; devices() tells why."""
    *device, (warning,) = chosen(machine)
    assert device == ["cpu", None]
    assert re.search(message, warning)
    gpu, cpu = crosstrain.devices()
    assert (gpu.backend, gpu.usable, cpu.backend, cpu.usable) == (name, False, "cpu", True)
    assert re.search(message, gpu.reason)
    machine.set(CROSSTRAIN_BACKEND=name)
    machine.restart()
    with pytest.raises(DeviceUnavailableError, match=f"(?s)CROSSTRAIN_BACKEND={name}: .*{message}"):
        backend()


def test_a_machine_without_a_gpu_is_quiet_and_starts_nothing(machine, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", None)
    assert chosen(machine) == ("cpu", None, [])
    assert [device.backend for device in crosstrain.devices()] == ["cpu"]


@pytest.mark.parametrize(("release", "start"), [("cuda", 0), ("cuda", 34), ("hip", 0)])
def test_a_driver_without_a_gpu_is_quiet_and_probed_once(machine, release, start):
    machine.install(release, start=start)
    assert chosen(machine) == chosen(machine) == ("cpu", None, [])
    assert machine.log() == ["started"]


@pytest.mark.parametrize(
    ("name", "fix"), [("cuda", "NVIDIA's"), ("hip", "(ROCm's HIP|AMD's Adrenalin)")]
)
def test_no_driver(machine, name, fix):
    machine.plug_in(name)
    assert_refused(machine, name, f"no driver was found .* Install {fix}")
    assert _system.WINDOWS or crosstrain.devices()[0].pci_address.endswith("1:00.0")


def test_a_library_that_is_missing_or_damaged(machine):
    machine.set(CROSSTRAIN_HIP_LIBRARY=machine.root / "libamdhip64.so")
    assert_refused(machine, "hip", "CROSSTRAIN_HIP_LIBRARY names .* which is no file")
    machine.write("libamdhip64.so", "not a library")
    machine.set(CROSSTRAIN_BACKEND="auto")
    assert_refused(machine, "hip", "the driver does not load: .* Reinstall it")


@pytest.mark.parametrize(
    ("release", "settings", "message"),
    [
        ("cuda6", {}, "too old: it lacks cuDevicePrimaryCtxRetain. Update the driver"),
        ("cuda", dict(version=9020), "too old: it supports CUDA 9.2"),
        ("hip5", dict(version=40500000), "too old: it is older than HIP 5.0"),
        ("cuda", dict(start=803), "differ in version.* Restart the machine"),
        ("cuda", dict(start=999), "CUDA_ERROR_UNKNOWN.* nvidia-smi"),
        ("cuda", dict(start="crash"), CRASH),
        ("hip", dict(start="crash"), CRASH),
        ("hip", dict(start="hang"), "gave no answer in 0.3 s"),
    ],
)
def test_a_driver_that_cannot_start(machine, release, settings, message):
    name = release.rstrip("56")
    machine.install(release, "sm_75" if name == "cuda" else "gfx906", **settings)
    machine.set(CROSSTRAIN_PROBE_TIMEOUT=0.3 if "hang" in settings.values() else "")
    assert_refused(machine, name, message)


def test_a_driver_too_old_for_the_build(machine, monkeypatch):
    held = [code.CodeObject("cuda", "sm_86", "", "nvcc 13.0", 13000)]
    monkeypatch.setattr(code, "built", lambda backend: held)
    machine.install("cuda", "sm_86", version=12040)
    assert_refused(machine, "cuda", "supports CUDA 12.4, and this build needs CUDA 13. .* 580")


@with_nodes
@pytest.mark.parametrize(("name", "node"), [("cuda", "/dev/nvidiactl"), ("hip", "/dev/kfd")])
def test_no_device(machine, name, node):
    machine.plug_in(name)
    machine.install(name)
    assert_refused(machine, name, f"sees no device, and {node} is missing")


@with_nodes
@pytest.mark.parametrize(
    ("name", "node", "start"),
    [("hip", "dev/kfd", 0), ("hip", "dev/dri/renderD128", 101), ("cuda", "dev/nvidia0", 0)],
)
def test_a_node_that_may_not_be_opened_is_named(machine, monkeypatch, name, node, start):
    machine.plug_in(name)
    machine.install(name, start=start)
    machine.write("dev/kfd" if name == "hip" else "dev/nvidiactl")
    forbidden = machine.write(node)
    forbidden.chmod(0o666)
    monkeypatch.setattr(os, "access", lambda path, mode: path != forbidden)
    assert_refused(machine, name, f"may not open .*{node}, though its permissions allow it")


@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [
        ("cuda", "CUDA_VISIBLE_DEVICES", NO_CARD),
        ("hip", "CUDA_VISIBLE_DEVICES", "-1"),
        ("hip", "HIP_VISIBLE_DEVICES", "3"),
        ("hip", "ROCR_VISIBLE_DEVICES", NO_CARD),
    ],
)
def test_a_variable_that_hides_every_card(machine, name, variable, value):
    machine.plug_in(name)
    machine.install(name, "sm_75" if name == "cuda" else "gfx906")
    machine.set(**{variable: value})
    assert_refused(machine, name, f"sees no device with {variable}='{value}'")


@pytest.mark.parametrize(
    ("name", "card", "held", "message"),
    [
        (
            "cuda",
            "sm_61",
            ["sm_75", "compute_75"],
            "holds sm_75, compute_75. Rebuild.* with CUDA 12",
        ),
        ("cuda", "sm_30", [], "holds no cuda code. Rebuild.* with clang"),
        ("hip", "gfx1031", ["gfx1030"], "holds gfx1030. Rebuild.* with hipcc or clang"),
    ],
)
def test_an_architecture_that_the_build_lacks(machine, monkeypatch, name, card, held, message):
    objects = [code.CodeObject(name, target, "", "", 0) for target in held]
    monkeypatch.setattr(code, "built", lambda backend: objects)
    machine.install(name, card)
    assert_refused(machine, name, f"{message} and CROSSTRAIN_TARGETS={card}")


def test_code_that_the_driver_refuses(machine):
    machine.install("hip", machine.target("gfx1"), refuse="all")
    *device, (warning,) = chosen(machine)
    assert device == ["cpu", None]
    assert re.search("none of this build's code loads.*hipErrorInvalidImage.* Update the", warning)


def test_a_card_that_computes_wrongly_is_refused_until_it_passes(machine):
    card = machine.target("sm_")
    machine.install("cuda", card, wrong="ct_softmax")
    *device, (warning,) = chosen(machine)
    assert device == ["cpu", None]
    assert re.search("computes wrongly: softmax.* `crosstrain selftest --backend cuda`", warning)
    machine.install("cuda", card)
    assert chosen(machine)[0] == "cpu"
    assert main(["doctor"]) == 0
    assert chosen(machine) == ("cuda", 0, [])


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("wrong", "it computes wrongly: gemm"),
        ("faults", "a kernel faulted"),
        ("crashes", "the driver " + CRASH),
    ],
)
def test_a_card_that_fails_only_on_matrix_cores_runs_without(machine, capsys, trouble, message):
    machine.install("cuda", machine.target("sm_"), **{trouble: "_f16"})
    outcome = machine.run("open_default")
    (warning,) = outcome["warnings"]
    assert (outcome["backend"], outcome["matrix_cores"]) == ("cuda", "")
    assert re.search(f"runs without its matrix cores .* because with them {message}", warning)
    machine.log()
    card, _ = crosstrain.devices()
    assert (card.usable, card.matrix_cores, machine.log()) == (True, (), [])
    assert warning.endswith(card.notes[0])
    if trouble == "wrong":
        machine.set(CROSSTRAIN_MATRIX_CORES=0)
        assert (crosstrain.devices()[0].usable, crosstrain.devices()[0].notes) == (True, ())
        machine.set(CROSSTRAIN_MATRIX_CORES="")
        machine.install("cuda", machine.target("sm_"))
        assert main(["doctor"]) == 0
        assert re.search("matrix cores for .*float16", capsys.readouterr().out)


def test_a_hang_on_matrix_cores_keeps_the_answer_before_it(monkeypatch):
    printed = json.dumps({"facts_without_matrix_cores": {"name": "card"}}) + '\n{"fa'
    monkeypatch.setattr(probe, "_run", lambda *_: (None, printed, ""))
    answer = probe._ask_child({}, 300)
    assert answer["facts"]["matrix_failure"].startswith("the driver gave no answer in 300 s")
    assert not answer["transient"]


def test_the_short_self_test_runs_once_for_a_card_driver_and_build(machine):
    def trials(**settings):
        machine.install("hip", machine.target("gfx1"), **settings)
        assert chosen(machine) == ("hip", 0, [])
        return int(any(line.startswith("loaded") for line in machine.log()))

    assert trials() == 1
    machine.write("proc/sys/kernel/random/boot_id", "after a restart")
    assert trials() == 0
    assert trials(version=60300000) == 1


def test_a_damaged_or_unwritable_cache_only_costs_time(machine):
    machine.install("cuda")
    chosen(machine)
    (entry,) = (machine.folder / "cache").rglob("*.json")
    for damage in ["", "[]", '{"boot": "", "answer": 3}', '{"boot": "", "answer": {}}']:
        entry.write_text(damage)
        assert chosen(machine) == ("cpu", None, [])
    machine.cache_in(machine.write("a file"))
    assert chosen(machine) == ("cpu", None, [])
    assert machine.log() == ["started"] * 6


def test_an_uncovered_igpu_ahead_of_a_covered_card(sound_machine):
    sound_machine.install("hip", f"gfx909:integrated:big,{sound_machine.target('gfx1')}")
    assert chosen(sound_machine) == ("hip", 1, [])
    card, igpu, _ = crosstrain.devices()
    assert (card.index, card.usable, igpu.integrated, igpu.usable) == (1, True, True, False)
    assert "CROSSTRAIN_TARGETS=gfx909" in igpu.reason


def test_a_card_comes_before_a_larger_igpu_that_hip_5_does_not_mark(sound_machine):
    cards = f"gfx1036:integrated:big,{sound_machine.target('gfx1')}"
    sound_machine.install("hip5", cards, version=50700000)
    assert chosen(sound_machine) == ("hip", 1, [])
    assert [device.integrated for device in crosstrain.devices()[:2]] == [False, True]


def test_a_card_that_aborts_does_not_take_the_next_one_with_it(machine):
    card = machine.target("gfx1")
    machine.install("hip", f"{card}:aborts,{card}")
    *device, (warning,) = chosen(machine)
    assert device == ["hip", 1]
    assert "(Aborted), after printing 'Memory access fault by GPU node-1'" in warning


def test_both_vendors_in_one_machine(sound_machine):
    machine = sound_machine
    nvidia, amd = machine.target("sm_"), machine.target("gfx1")
    machine.install("cuda", nvidia)
    machine.install("hip", f"{amd},{amd}:big")
    assert chosen(machine) == ("hip", 1, [])
    listed = [(device.backend, device.index, device.usable) for device in crosstrain.devices()]
    assert listed == [("hip", 1, True), ("cuda", 0, True), ("hip", 0, True), ("cpu", 0, True)]
    machine.set(CROSSTRAIN_DEVICE=0)
    assert chosen(machine) == ("cuda", 0, [])
    machine.set(CROSSTRAIN_BACKEND=" HIP\r")
    assert chosen(machine) == ("hip", 0, [])
    machine.set(CROSSTRAIN_DEVICE=2)
    with pytest.raises(DeviceUnavailableError, match=r"DEVICE=2: no GPU has that index. Choose fr"):
        chosen(machine)


def test_one_vendor_failing_leaves_the_other(sound_machine):
    sound_machine.plug_in("cuda")
    sound_machine.install("hip", sound_machine.target("gfx1"))
    assert chosen(sound_machine) == ("hip", 0, [])
    sound_machine.install("cuda", start="crash")
    *device, (warning,) = chosen(sound_machine)
    assert device == ["hip", 0]
    assert "NVIDIA GPU [10de:1c82]: the driver crashed" in warning


def test_a_job_that_needs_a_gpu_hears_of_both_vendors(machine):
    with pytest.raises(DeviceUnavailableError, match=r"(?s)--gpu 0: .*NVIDIA: no driver.*AMD: no"):
        choose(Request("gpu", 0, "--gpu 0"))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (dict(CROSSTRAIN_BACKEND="rocm"), "got 'rocm'. Did you mean 'hip'"),
        (dict(CROSSTRAIN_DEVICE="0,1"), "CROSSTRAIN_DEVICE: expected a device's index"),
        (dict(CROSSTRAIN_DEVICE="1"), "CROSSTRAIN_DEVICE=1: no GPU is usable"),
        (dict(CROSSTRAIN_BACKEND="cpu", CROSSTRAIN_DEVICE="1"), "has only device 0"),
    ],
)
def test_a_bad_setting_is_an_error_and_doctor_still_reports(machine, capsys, variables, message):
    machine.set(**variables)
    with pytest.raises((ValueError, DeviceUnavailableError), match=message):
        backend()
    assert main(["doctor"]) == 1
    assert re.search(f"(?s)Devices.*Nothing can run.*{message}", capsys.readouterr().out)


def test_doctor_describes_the_machine(machine, capsys):
    card = machine.target("gfx1")
    machine.plug_in("cuda")
    machine.install("hip", card)
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["backend"], report["index"]) == ("hip", 0)
    assert sorted(report["built"]) == ["cuda", "hip"]
    assert card in report["built"]["hip"]
    amd, nvidia, cpu = report["devices"]
    expected = dict(name=f"stand-in {card}", architecture=card, memory=2**31, wave_size=32)
    expected |= dict(compute_units=12, pci_address="0000:c1:00.0", driver="HIP 6.2", usable=True)
    assert amd.items() >= expected.items()
    assert "no driver" in nvidia["reason"]
    assert cpu["usable"]


@with_nodes
def test_a_card_known_only_by_its_node_is_still_missed(machine):
    machine.write("dev/nvidiactl")
    assert_refused(machine, "cuda", "no driver was found")


def test_doctor_says_why_a_driver_sees_nothing(machine, capsys):
    machine.install("cuda", "sm_75")
    machine.set(CUDA_VISIBLE_DEVICES=NO_CARD)
    assert main(["doctor"]) == 0
    assert f"sees no device with CUDA_VISIBLE_DEVICES='{NO_CARD}'" in capsys.readouterr().out


def test_a_card_that_took_anothers_index_is_noticed(sound_machine):
    """A scheduler changes the cards without changing anything that the cache depends on."""
    machine, card = sound_machine, sound_machine.target("gfx1")
    machine.install("hip", f"{card},{card}", offered="offered.txt")
    (machine.folder / "offered.txt").write_text("0")
    assert machine.run("open_default")["pci"] == "0000:C1:00.0"
    (machine.folder / "offered.txt").write_text("1")
    outcome = machine.run("open_default")
    assert (outcome["pci"], outcome["warnings"]) == ("0000:C2:00.0", [])
    assert crosstrain.devices()[0].pci_address == "0000:c2:00.0"
