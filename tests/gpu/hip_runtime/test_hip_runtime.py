"""The hip backend on AMD's real runtime, over a stand-in for the kernel. No kernel is executed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from crosstrain._runtime import code, libraries, survey

HERE = Path(__file__).parent
HEADER = Path("/usr/include/hsakmt.h")
# Debian 12's, whose runtime links libhsakmt as a library of its own.
RUNTIME = next((path for path in libraries.installed("hip", Path("/")) if ".so.5.2." in path), None)
LATER_THAN_THE_RUNTIME = r"gfx(9[45].|1036|1[1-9]..)"
TARGETS = [each.target for each in code.built("hip")]

pytestmark = pytest.mark.skipif(
    not os.environ.get("CROSSTRAIN_TEST_HIP_RUNTIME"), reason="ci/try-hip-runtime runs these"
)


@pytest.fixture(scope="module")
def kernel_driver(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("kernel-driver"), HERE / "kernel_driver.cpp"
    declared, defined = (set(re.findall(r"hsaKmt\w+", p.read_text())) for p in (HEADER, source))
    (folder / "versions").write_text("HSAKMT_1 { global: hsaKmt*; dispatches; local: *; };")
    command = ["c++", "-std=c++17", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source]
    command += [f"-Wl,--defsym={name}=succeed" for name in declared - defined]
    command += ["-Wl,--version-script=versions,-soname=libhsakmt.so.1", "-o", "libhsakmt.so.1"]
    subprocess.run(command, cwd=folder, check=True)
    return folder


@pytest.fixture
def with_cards(machine, kernel_driver):
    assert RUNTIME, "needs Debian's libamdhip64-5"
    machine.set(LD_LIBRARY_PATH=kernel_driver, CROSSTRAIN_HIP_LIBRARY=RUNTIME)
    machine.set(HSA_DISABLE_IMAGE=1)  # on gfx8, textures need tiling tables from the kernel
    machine.set(PYTHONPATH=os.pathsep.join(sys.path))
    return lambda *cards: machine.set(KERNEL_DRIVER_CARDS=",".join(cards))


@pytest.mark.parametrize("target", [t for t in TARGETS if not re.match(LATER_THAN_THE_RUNTIME, t)])
def test_the_code_loads_and_launches_arrive_intact(with_cards, target):
    with_cards(target)
    command = [sys.executable, HERE / "on_the_runtime.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    facts = json.loads(done.stdout)
    expected = dict(architecture=target, code=target, driver="HIP 5.2", compute_units="40")
    expected |= dict(memory=str(2**30), wave_size="32" if len(target) == 7 else "64")
    expected |= dict(matrix_cores="bfloat16,float16" if target in ("gfx908", "gfx90a") else "")
    assert facts.items() >= expected.items()
    assert min(facts["kinds"], facts["launches"]) >= 10


def test_a_card_that_runs_nothing_fails_its_trial(with_cards):
    with_cards(next(t for t in TARGETS if not re.match(LATER_THAN_THE_RUNTIME, t)))
    (card,) = survey.list_cards("hip", "none").cards
    assert card.judge("none").reason.startswith("it computes wrongly")


@pytest.mark.parametrize("card", ["gfx942", "gfx1036", "gfx1100", "gfx1201"])
def test_a_card_later_than_the_runtime_is_reported(machine, with_cards, card):
    with_cards(card, "gfx90c")
    machine.plug_in("hip", "01"), machine.plug_in("hip", "02")
    listing = survey.list_cards("hip", "none")
    assert [each.facts["architecture"] for each in listing.cards] == ["gfx90c"]
    (missed,) = listing.unreachable()
    assert (missed.pci_address, "HIP 5.2 does not list it" in missed.reason) == (
        "0000:01:00.0",
        True,
    )
