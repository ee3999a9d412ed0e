"""The log, in glog's line format. The places are those of Caffe 1.0, which some scripts match."""

import contextlib
import datetime
import os
import sys
from collections.abc import Iterator
from typing import TextIO

from crosstrain._files import make_folder
from crosstrain._training.process_group import current_process_group

_copies: list[TextIO] = []


def info(place: str, message: str) -> None:
    _write("I", place, message)


def warning(message: str) -> None:
    _write("W", "crosstrain:0", message)


def _write(severity: str, place: str, message: str) -> None:
    least = os.environ.get("GLOG_minloglevel", "0")  # noqa: SIM112
    if current_process_group().rank or (least.isdecimal() and "IW".index(severity) < int(least)):
        return
    now = datetime.datetime.now()
    line = f"{severity}{now:%m%d %H:%M:%S.%f} {os.getpid():5} {place}] {message}\n"
    for stream in (sys.stderr, *_copies):
        stream.write(line)


@contextlib.contextmanager
def copied_to(folder: str) -> Iterator[None]:
    """Inside, the log also goes to a new file in the folder, if one is named."""
    if not folder:
        yield
        return
    make_folder(folder)
    name = f"caffe.log.INFO.{datetime.datetime.now():%Y%m%d-%H%M%S}.{os.getpid()}"
    with open(os.path.join(folder, name), "a", 1, "utf-8", "backslashreplace") as file:
        _copies.append(file)
        try:
            yield
        finally:
            _copies.remove(file)


def scored(name: str, value: float, loss_weight: float) -> str:
    weighted = f" (* {loss_weight:g} = {loss_weight * value:g} loss)" if loss_weight else ""
    return f"{name} = {value:g}{weighted}"
