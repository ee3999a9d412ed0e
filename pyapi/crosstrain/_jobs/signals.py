"""Turns signals into requests that a job serves between steps."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType


@dataclass
class Requests:
    stop: bool = False
    snapshot: bool = False
    exit_status: int = 0


@contextlib.contextmanager
def listening(effects: Mapping[signal.Signals, str]) -> Iterator[Requests]:
    """Each effect is "stop", "snapshot" or "none"."""
    requests = Requests()

    def handle(number: int, _: FrameType | None) -> None:
        effect = effects[signal.Signals(number)]
        requests.stop |= effect == "stop"
        requests.snapshot |= effect == "snapshot"
        if number == signal.SIGTERM:  # a scheduler must not take the job for finished
            requests.exit_status = 128 + number

    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in effects if is_main}
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
