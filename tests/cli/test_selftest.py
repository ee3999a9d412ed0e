"""The self-test passes a sound device, and catches one that computes wrongly."""

import functools
import re

import numpy as np
import pytest

from crosstrain._cli import main, selftest
from crosstrain._runtime.arguments import KERNELS
from crosstrain._runtime.device import Pointer
from crosstrain._runtime.dispatch import open_device
from crosstrain._selftest import quick_check
from crosstrain._selftest.checks import SelfTest
from gates.entries import ENTRIES


def faulty(spoil, when=lambda options: True):
    """Like open_device, but the device runs `spoil(calls)` where it is asked to run `calls`."""

    def open_faulty(backend, **options):
        device = open_device(backend, **options)
        compile_truly = device.compile
        if when(options):
            device.compile = lambda calls, address_of=None: compile_truly(
                calls if address_of else spoil(list(calls)), address_of
            )
        return device

    return open_faulty


def changing(kernel, **changes):
    def spoil(calls):
        for call in calls:
            if call.kernel == kernel:
                call.fields.update({name: change(call.fields) for name, change in changes.items()})
        return calls

    return spoil


def launched_entries(*devices):
    return {
        found[1]
        for device in devices
        for key, count in device.native.describe().items()
        if (found := re.fullmatch(r"count\.(\w+)\.launches", key)) and int(count)
    }


drops_last_product = changing("gemm", k=lambda fields: max(fields["k"] - 1, 1))


def test_a_sound_device_passes(backend, capsys):
    assert main(["selftest", "--quick", "--unguarded", "--backend", backend]) == 0
    output = capsys.readouterr().out
    assert f"Checking {backend}: " in output and " 0 failed" in output
    if backend.startswith("sim"):
        assert "graph replay ok" in " ".join(output.split())


def test_the_whole_self_test_launches_every_entry_point_of_a_large_card():
    devices = []

    def open_large_card(**options):
        devices.append(open_device("sim32", compute_units="48", **options))
        return devices[-1]

    for name, check in SelfTest(open_large_card, placements=["aligned"]).checks().items():
        cases, failures, _ = check()
        assert cases and not failures, name
    assert launched_entries(*devices) == ENTRIES


def test_the_quick_check_reaches_the_largest_tiles_of_a_large_card():
    device = open_device("sim32", compute_units="20")
    assert quick_check(device) is None
    assert {"ct_gemm_128x128", "ct_conv_128x128", "ct_elementwise"} <= launched_entries(device)


def test_the_quick_check_passes_a_sound_device(device):
    assert quick_check(device) is None


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_quick_check_misses_no_kernel(kernel):
    device = faulty(lambda calls: [call for call in calls if call.kernel != kernel])("cpu")
    assert quick_check(device).startswith(f"{kernel}-")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (drops_last_product, "gemm-65x67x17, c: "),
        (changing("cross_entropy", scale=lambda _: np.float32(0.37 * 1.0001)), "gradient: "),
        (changing("softmax", rows=lambda fields: fields["rows"] + 1), "stray write at element 585"),
        (changing("softmax", rows=lambda fields: fields["rows"] - 1), "unwritten memory"),
        (changing("softmax", x=lambda at: Pointer(at["x"].buffer, at["x"].offset - 4)), "softmax"),
    ],
)
def test_a_kernel_that_computes_wrongly_is_caught(spoil, message):
    assert message in quick_check(faulty(spoil)("cpu"))


def test_the_command_names_the_wrong_kernel_and_fails(monkeypatch, capsys):
    monkeypatch.setattr(selftest, "open_device", faulty(drops_last_product))
    assert main(["selftest", "--quick", "--backend=cpu"]) == 1
    output = " ".join(capsys.readouterr().out.split())
    assert "gemm FAILED in 4 of 4 cases gemm-65x67x17, c:" in output and "conv ok" in output


def test_a_fault_in_one_variant_is_caught():
    test = SelfTest(
        functools.partial(
            faulty(drops_last_product, lambda options: "variant" in options), "sim32"
        ),
        quick=True,
    )
    assert not test.check_kernel("gemm").failures
    variants = test.device.facts["variants"].split(",")
    assert any(test.check_variant(name).failures for name in variants)


def test_a_graph_that_loses_one_node_is_caught():
    open_faulty = faulty(lambda calls: calls[:-1], lambda options: "graphs" not in options)
    (failure,) = SelfTest(functools.partial(open_faulty, "sim32")).check_replay().failures
    assert "differs from direct launches in update_metrics" in failure


def test_replay_that_is_off_is_skipped_and_not_passed():
    outcome = SelfTest(functools.partial(open_device, "sim32", graphs="0")).check_replay()
    assert outcome.cases == 0 and "graphs" in outcome.skipped_because
