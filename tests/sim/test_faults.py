"""The simulator catches the faults in kernels.cpp, passes its correct kernels, and counts right.

CXX and CXXFLAGS choose how they are built. CROSSTRAIN_TEST_EMULATOR runs another machine's build.
"""

import functools
import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SEEDS = range(6)
INPUT = np.arange(256.0)
SUMS = INPUT.reshape(2, 128).sum(axis=1).repeat(128)


def words_of(variable, otherwise=""):
    return shlex.split(os.environ.get(variable, otherwise))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulator")
    compiler = [*words_of("CXX", "c++"), "-std=c++17", *words_of("CXXFLAGS")]
    compiler += [f"-I{ROOT}/backends", f"-I{ROOT}/backends/include"]
    parts = ["fibre", "grid", "memory", "shared", "traffic"]
    (folder / "core.cpp").write_text("".join(f'#include "sim/{part}.cpp"\n' for part in parts))
    subprocess.run([*compiler, "-c", "core.cpp"], cwd=folder, check=True)

    @functools.cache
    def program(wave):
        source = Path(__file__).with_name("kernels.cpp")
        command = [*compiler, f"-DCT_WAVE_SIZE={wave}", source, "core.o", "-o", f"wave{wave}"]
        subprocess.run(command, cwd=folder, check=True)
        return [*words_of("CROSSTRAIN_TEST_EMULATOR"), folder / f"wave{wave}"]

    def run(kernel, wave=32, seed=0, watch=False):
        command = [*program(wave), kernel, str(seed), str(int(watch))]
        outcome = SimpleNamespace(**json.loads(subprocess.check_output(command)))
        outcome.out = np.array(outcome.out, float)
        return outcome

    return run


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize(("kernel", "expected"), [("reverse", INPUT), ("sum", SUMS)])
def test_a_correct_kernel_is_right_in_every_order(run, kernel, expected, wave):
    for seed in SEEDS:
        outcome = run(kernel, wave, seed, watch=seed % 2)
        assert outcome.fault == ""
        np.testing.assert_array_equal(outcome.out, expected)


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize("kernel", ["reads_too_soon", "reuses_too_soon"])
def test_a_removed_barrier_spoils_the_result_in_every_order(run, kernel, wave):
    for seed in SEEDS:
        assert not np.array_equal(run(kernel, wave, seed).out, INPUT)


@pytest.mark.parametrize("kernel", ["reads_too_soon", "reuses_too_soon", "assumes_lockstep"])
def test_watching_names_a_race(run, kernel):
    assert re.search(r"kernels.cpp:\d+: .* races with thread \d+", run(kernel, watch=True).fault)


def test_an_asynchronous_copy_is_poison_until_it_is_waited_for(run):
    right = run("waits_for_copies", watch=True)
    assert right.fault == ""
    np.testing.assert_array_equal(right.out, INPUT)
    assert np.isnan(run("does_not_wait_for_copies").out).all()


def test_gfx11_needs_the_same_operands_in_both_half_waves(run):
    right = run("has_equal_half_waves")
    assert right.fault == ""
    np.testing.assert_array_equal(right.out, 16 * (INPUT % 16) * (INPUT // 16 % 2))
    assert "both halves of a wave" in run("has_unequal_half_waves").fault


def test_lanes_do_not_run_in_lockstep(run):
    assert np.isnan(run("assumes_lockstep").out).sum() == 128


def test_blocks_run_in_either_order(run):
    assert {np.isnan(run("assumes_block_order", seed=seed).out).any() for seed in SEEDS} == {0, 1}


def test_an_assumed_wave_size_fails_on_the_other_one(run):
    np.testing.assert_array_equal(run("assumes_32", 32).out, SUMS)
    np.testing.assert_array_equal(run("assumes_32", 64).out, 2 * SUMS)
    np.testing.assert_array_equal(run("assumes_64", 64).out, SUMS)
    assert "width 64 in a wave of 32 lanes" in run("assumes_64", 32).fault


@pytest.mark.parametrize("kernel", ["reads_unwritten", "reads_the_last_blocks_shared"])
def test_an_uninitialised_read_gives_nan(run, kernel):
    outcome = run(kernel)
    assert outcome.fault == ""
    assert np.isnan(outcome.out).all()


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("overruns", r"\(1, 0, 0\), thread 127: .* store .* byte 1024 of an allocation of 1024"),
        ("underruns", r"\(0, 0, 0\), thread 0: .* load of 4 bytes at byte -4 of"),
        ("overruns_shared", "thread 127: .* at byte 512 of 512 bytes of shared memory"),
        ("misaligns", "a load of 16 bytes is misaligned"),
        ("follows_null", "at a null pointer"),
        ("reads_the_host", "outside device memory"),
        ("takes_too_much_shared", "49664 bytes of shared memory exceed 48 KiB"),
        ("returns_before_barrier", "diverge(?=.*the kernel's end)(?=.*the barrier at kernels.cpp)"),
        (
            "waits_at_two_barriers",
            r"diverge: .* barrier at kernels.cpp:\d+, and another the barrier",
        ),
        ("shuffles_in_a_branch", "diverge.*the shuffle at kernels.cpp"),
    ],
)
def test_a_fault_says_what_and_where(run, kernel, message, wave):
    assert re.match(f"{kernel}, block .*{message}", run(kernel, wave).fault)


@pytest.mark.parametrize(
    ("kernel", "wave", "requested", "used"),
    [
        ("loads_in_a_row", 32, 1024, 1024),
        ("loads_every_other", 32, 2048, 1024),
        ("loads_one_word", 32, 8 * 32, 8 * 4),  # a sector for each of 8 waves
        ("loads_one_word", 64, 4 * 32, 4 * 4),
    ],
)
def test_global_bytes_are_counted_in_sectors(run, kernel, wave, requested, used):
    outcome = run(kernel, wave, watch=True)
    assert (outcome.requested, outcome.used) == (requested, used)


@pytest.mark.parametrize(
    ("kernel", "conflicts"),
    [
        ("words_in_a_row", 0),
        ("words_in_a_column", 8 * 31),  # each 32 lanes meet in one bank
        ("words_in_a_padded_column", 0),
        ("quads_in_a_row", 0),
        ("every_other_quad", 32),  # each 8 lanes take two passes
    ],
)
def test_bank_conflicts_are_counted(run, kernel, conflicts):
    assert run(kernel, watch=True).conflicts == run(kernel, 64, watch=True).conflicts == conflicts
