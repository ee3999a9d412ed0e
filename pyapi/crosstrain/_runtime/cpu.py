"""Opens the CPU backend, with as many threads as this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._runtime.device import Device, load_library

MAX_THREADS = 1024


def open_cpu(**options: str) -> Device:
    if "threads" not in options:
        options["threads"] = str(requested_threads() or default_threads())
    return Device("cpu", _native.Device(load_library("cpu"), options, 0))


def requested_threads() -> int | None:
    text = os.environ.get("CROSSTRAIN_THREADS", "").strip()
    if not text:
        return None
    if not (text.isascii() and text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ValueError(
            f"CROSSTRAIN_THREADS: expected a whole number from 1 to {MAX_THREADS}, got {text!r}. "
            f"Unset it to use {default_threads()}."
        )
    return int(text)


def default_threads(root: Path = Path("/")) -> int:
    """One for each core that the affinity mask and every enclosing cgroup's quota allow."""
    cores = len(_system.usable_cores())
    # A thread beyond the quota gets the whole process throttled, so a fraction is dropped.
    return max(1, math.floor(min(cores, MAX_THREADS, *cgroup_quotas(root))))


def cgroup_quotas(root: Path) -> Iterator[float]:
    """The CPU quotas, in cores, of this process's cgroups and their ancestors."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container sees its own group at the top of the mount, whatever its path is.
        parts = Path(group.lstrip("/")).parts
        for depth in range(len(parts) + 1):
            folder = root.joinpath("sys/fs/cgroup", controllers, *parts[:depth])
            if controllers:
                quota = _read(folder / "cpu.cfs_quota_us")
                period = _read(folder / "cpu.cfs_period_us")
            else:
                quota, _, period = _read(folder / "cpu.max").partition(" ")
            if quota.isdecimal() and period.isdecimal() and int(period):
                yield int(quota) / int(period)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""  # most systems have only some of these files
