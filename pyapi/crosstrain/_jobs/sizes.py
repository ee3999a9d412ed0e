"""Refuses absurd sizes before any memory is taken."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

from crosstrain import _system

MOST_ELEMENTS = 2**31 - 1


def check_shape(shape: Sequence[int], what: str) -> None:
    if min(shape, default=1) < 1 or math.prod(shape) > MOST_ELEMENTS or len(shape) > 32:
        raise ValueError(
            f"expected {what} to have from 1 to {MOST_ELEMENTS:,} elements, in at most 32 axes, "
            f"got the shape {tuple(shape)}."
        )


def host_memory() -> int:
    """In bytes: the machine's, or its container's if that is less."""
    total = _system.physical_memory()
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def check_memory(where: str, elements: int) -> None:
    if 4 * elements > host_memory():
        raise MemoryError(
            f"{where}: the net needs about {elements / 2**28:,.1f} GiB, and this machine has "
            f"{host_memory() / 2**30:,.1f} GiB. Use smaller layers or a smaller batch."
        )
