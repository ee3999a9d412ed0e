"""The vendor-neutral host code, on the simulator."""

import gc
import signal
import subprocess
import sys

import numpy as np
import pytest

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.device import Pointer
from crosstrain._runtime.dispatch import open_device
from crosstrain.backend import DeviceFaultError, DeviceMemoryError


def increment(counter, by=1):
    return Call(
        "update_metrics", dict(counter_count=1, counters=[dict(value=counter, increment=by)])
    )


def new_counter(device):
    return device.copy_of(np.zeros(1, np.uint32))


def count(device, name):
    return int(device.native.describe()[f"count.{name}"])


def value_of(counter):
    return counter.read([], np.uint32)


def test_work_waits_until_the_host_needs_it():
    device = open_device("sim32")
    counter = new_counter(device)
    program = device.compile([increment(counter)])
    before = count(device, "launches")
    program.run(3)
    assert count(device, "launches") == before
    assert value_of(counter) == 3
    assert count(device, "launches") == before + 3


@pytest.mark.parametrize(("graphs", "replays", "how"), [("1", 2000, "graph"), ("0", 0, "launches")])
def test_many_runs_need_no_wait_or_copy(graphs, replays, how):
    device = open_device("sim32", graphs=graphs)
    counter = new_counter(device)
    program = device.compile([increment(counter), increment(counter, 10)])
    program.run(2)
    names = ["replays", "synchronizations", "uploads", "downloads"]
    before = [count(device, name) for name in names]
    program.run(2000)
    assert [count(device, name) for name in names] == [before[0] + replays, *before[1:]]
    assert program.describe()["replay"] == how
    assert value_of(counter) == 2002 * 11


def test_an_upload_keeps_its_place_in_line_and_frees_its_source_at_once():
    device = open_device("sim64")
    counter = new_counter(device)
    program = device.compile([increment(counter)])
    waits = count(device, "synchronizations")
    program.run()
    source = np.array([40], np.uint32)
    counter.write(source)
    source[0] = 0
    program.run()
    assert count(device, "synchronizations") == waits
    assert value_of(counter) == 41


def test_uploads_survive_the_reuse_of_their_staging_memory():
    device = open_device("sim32")
    random = np.random.default_rng(0)
    sizes = [1, 5 << 20, 257, (19 << 20) + 3, 8 << 20]
    arrays = [np.frombuffer(random.bytes(size), np.uint8) for size in sizes]
    buffers = [device.copy_of(array) for array in arrays]
    for buffer, array in zip(buffers, arrays, strict=True):
        assert np.array_equal(buffer.read(array.shape, np.uint8), array)


def test_memory_is_released_only_after_the_work_that_uses_it():
    device = open_device("sim32")
    free = device.native.free_memory()
    counter = new_counter(device)
    program = device.compile([increment(counter)])
    program.run()
    del counter
    gc.collect()
    device.synchronize()
    assert device.native.free_memory() == free
    program.run()
    with pytest.raises(DeviceFaultError, match="in released memory"):
        device.synchronize()


def test_a_fault_is_sticky():
    device = open_device("sim32")
    counter = new_counter(device)
    device.compile([increment(Pointer(counter, 4))]).run()
    for use in (device.synchronize, lambda: device.allocate(4)):
        with pytest.raises(
            DeviceFaultError, match=r"ct_update_metrics.* byte 4 of an allocation of 4 bytes"
        ):
            use()


def test_running_out_of_memory_says_how_much_and_harms_nothing():
    device = open_device("sim32", memory=str(3 << 20))
    held = device.allocate(1 << 20)
    with pytest.raises(DeviceMemoryError, match=r"2\.5 MiB more is needed, and 2\.0 MiB is free"):
        device.allocate(5 << 19)
    assert device.allocate(2 << 20).address != held.address


def test_new_memory_is_nan_at_either_width():
    buffer = open_device("sim32").allocate(40000)
    assert np.isnan(buffer.read([10000], np.float32)).all()
    assert np.isnan(buffer.read([5000], np.float64)).all()


def test_a_copy_past_the_end_is_refused():
    device = open_device("sim32")
    buffer, array = device.allocate(8), np.zeros(9, np.uint8)
    with pytest.raises(DeviceFaultError, match="a copy of 9 bytes at byte 0 of an allocation of 8"):
        device.native.download(array.ctypes.data, buffer.address, 9)


def test_the_host_cannot_touch_device_memory():
    address = open_device("sim32").allocate(4).address
    script = (
        "import ctypes, resource, signal; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        f"signal.signal(signal.SIGSEGV, signal.SIG_DFL); ctypes.c_int.from_address({address}).value"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGSEGV


def test_timing_runs_each_call_once():
    device = open_device("sim32")
    counter = new_counter(device)
    assert len(device.compile([increment(counter)] * 3).time_calls()) == 3
    assert value_of(counter) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(colour="red"), "no option 'colour'"),
        (dict(memory="1G"), "'memory': expected a whole number, got '1G'"),
        (dict(variant="huge"), "huge"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        open_device("sim32", **options)
