"""The threads: their life, and what they leave untouched in the process around them."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cpu.devices import cpu
from cpu.programs import Arena, binary, product
from crosstrain._lib._native import DeviceMemoryError, DeviceUnavailableError
from crosstrain._runtime.cpu import open_cpu

SIDE = 128
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PREAMBLE = """
import os, signal, threading, time
from cpu.programs import Arena, recurrence
from crosstrain._runtime.cpu import open_cpu
calls, floats = recurrence()
arena = Arena(open_cpu(threads="3"), floats)
program = arena.compile(calls)
others = set(os.listdir("/proc/self/task"))
expected = arena.after(program.run)
workers = set(os.listdir("/proc/self/task")) - others
assert len(workers) == 2
def fact(worker, name):
    with open(f"/proc/self/task/{worker}/status") as lines:
        return next(line.split()[1] for line in lines if line.startswith(name))
"""


def run_script(body):
    """In a process of its own, where a hang or a crash is just a failure."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    result = subprocess.run(
        [sys.executable, "-c", PREAMBLE + textwrap.dedent(body)],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr


@needs_linux
def test_parent_and_child_both_work_after_a_fork():
    run_script("""
        for pause in [0, 0.05]:  # the workers are spinning, and then asleep
            program.run()
            time.sleep(pause)
            if (child := os.fork()) == 0:
                is_right = (arena.after(program.run) == expected).all()
                del program
                os._exit(0 if is_right and len(os.listdir("/proc/self/task")) >= 3 else 1)
            assert (arena.after(program.run) == expected).all()
            assert os.waitpid(child, 0)[1] == 0
    """)


@needs_linux
def test_a_child_works_when_forked_in_the_middle_of_another_threads_run():
    run_script("""
        def run_for_ever():
            with arena.device.lock:
                program.run(10**9)

        threading.Thread(target=run_for_ever, daemon=True).start()
        time.sleep(0.05)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            with arena.device.lock:
                os._exit(0 if (arena.after(program.run) == expected).all() else 1)
        os._exit(os.waitpid(child, 0)[1] != 0)
    """)


@needs_linux
def test_the_process_can_exit_in_the_middle_of_a_run():
    run_script("""
        threading.Thread(target=program.run, args=[10**9], daemon=True).start()
        time.sleep(0.05)
    """)


@needs_linux
def test_a_run_may_end_while_the_process_exits():
    run_script("""
        import sys

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        def run_again_and_again():
            while True:
                program.run(10)

        sys.modules["slow"] = SlowToGo()
        threading.Thread(target=run_again_and_again, daemon=True).start()
        time.sleep(0.05)
    """)


@needs_linux
def test_workers_sleep_when_idle_and_leave_ctrl_c_to_python():
    run_script("""
        while any(fact(worker, "State") != "S" for worker in workers):
            time.sleep(0.01)
        assert all(int(fact(worker, "SigBlk"), 16) >> (signal.SIGINT - 1) & 1 for worker in workers)
        assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
        assert (arena.after(program.run) == expected).all()
    """)


def rotation(device):
    """Each run turns a matrix into its transpose plus one, so every thread needs every other."""
    size = SIDE * SIDE
    arena = Arena(device, 4 * size)
    arena.start[:size] = np.arange(size)
    arena.start[2 * size : 3 * size] = 1
    arena.start[3 * size :] = np.eye(SIDE).flat
    calls = [
        binary("add", 0, 2 * size, size, SIDE, SIDE, [1, SIDE]),
        product(size, 3 * size, 0, SIDE, SIDE, SIDE),
    ]
    return arena, calls


def assert_rotated(values, times):
    start = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    np.testing.assert_array_equal(
        values[: start.size], (start.T if times % 2 else start).ravel() + times
    )


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_no_task_is_lost_or_repeated(threads):
    arena, calls = rotation(cpu(threads))
    program = arena.compile(calls)

    def run():
        program.run(301)
        for _ in range(100):
            program.run()
            arena.compile(calls).run()  # discarded while slow workers may still be looking at it

    assert_rotated(arena.after(run), 501)


def test_python_threads_can_share_a_device():
    def work(times):
        arena, calls = rotation(cpu(2))
        return arena.after(lambda: [arena.compile(calls).run() for _ in range(times)])

    with ThreadPoolExecutor(3) as executor:
        for times, values in enumerate(executor.map(work, range(30, 36)), 30):
            assert_rotated(values, times)


@pytest.mark.parametrize("threads", [1, 3])
def test_denormals_are_flushed_in_kernels_and_nowhere_else(threads):
    size = 1 << 18
    arena = Arena(cpu(threads), 2 * size)
    arena.start[:size] = 1e-20
    program = arena.compile([binary("multiply", 0, 0, size, 1, size)])
    assert not arena.after(lambda: program.run(20))[size:].any()
    assert (arena.start[:1] * arena.start[:1]).view(np.uint32) != 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (dict(threads="0"), ValueError, "'threads' to be a whole number from 1 to 1024, got '0'"),
        (dict(threads="2x"), ValueError, "got '2x'"),
        (dict(cache_kib="1"), ValueError, "'cache_kib'"),
        (dict(thread="2"), ValueError, "unknown option 'thread'"),
        (dict(instruction_set="mmx"), DeviceUnavailableError, "'mmx' is not usable .* Choose from"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        open_cpu(**options)


def test_the_device_outlives_a_refused_allocation():
    with pytest.raises(DeviceMemoryError, match="smaller batch"):
        cpu(2).allocate(1 << 60)
    arena, calls = rotation(cpu(2))
    assert_rotated(arena.after(arena.compile(calls).run), 1)
