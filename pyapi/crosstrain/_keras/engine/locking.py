"""Reads and writes of several variables that another thread's step cannot come between."""

import contextlib
from collections.abc import Iterable, Iterator

from crosstrain._graph.variable import Variable
from crosstrain._runtime.device import Buffer


@contextlib.contextmanager
def between_steps(variables: Iterable[Variable]) -> Iterator[None]:
    """Inside, no step runs where the variables lie. It opens no device."""
    homes = (variable._home for variable in variables)
    devices = {home.device for home in homes if isinstance(home, Buffer)}
    with contextlib.ExitStack() as stack:
        for device in sorted(devices, key=id):
            stack.enter_context(device.lock)
        yield
