"""LMDB databases of Caffe's Datum records."""

import itertools
import math
import os
import shutil
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import lmdb
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from crosstrain import _system
from crosstrain._caffe import schema
from crosstrain._caffe.data.records import Record, Records, decode_all, decode_image
from crosstrain._caffe.schema import Message
from crosstrain._files import draft_of, followed
from crosstrain._jobs.text import JobError, unreadable

_BYTES_PER_COMMIT = 1 << 25
# LMDB allows a process to open a file only once, and a train and a test net may share one.
_open: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()

# LMDB trusts the sizes in its pages, so a damaged one can kill whoever reads it. A child process
# goes first, through as much of the file as it can read in two seconds.
_TRIAL = """
import os, sys, time
sys.path.append(sys.argv[1])
import lmdb
deadline = time.monotonic() + 2
with lmdb.open(sys.argv[2], subdir=os.path.isdir(sys.argv[2]), readonly=True, lock=False) as file:
    for value in file.begin().cursor().iternext(keys=False):
        if time.monotonic() > deadline:
            break
"""


class DatabaseRecords(Records):
    def __init__(self, path: str, channels: int | None = None) -> None:
        self.path = path
        self._channels = channels
        self._environment = self._opened()
        self.count = self._environment.stat()["entries"]
        if not self.count:
            raise JobError(f"{path}: the database is empty. Fill it with `crosstrain convert`.")
        self._lock = threading.Lock()
        self._values: Iterator[bytes] = iter(())
        self._next = self.count

    def read(self, indices: Sequence[int]) -> list[Record]:
        """Fast while the indices follow each other."""
        try:
            with self._lock:
                values = [(index, self._value(index)) for index in indices]
        except (lmdb.Error, StopIteration) as error:
            raise self._damaged(str(error) or "it has fewer records than it says") from None
        is_encoded = self._parse(*values[0]).encoded
        return decode_all(self._decode, values, len(values[0][1]) if is_encoded else 0)

    def _opened(self) -> Any:
        is_folder = not os.path.isfile(self.path)
        file = os.path.join(self.path, "data.mdb") if is_folder else self.path
        try:
            status = os.stat(file)
        except (OSError, ValueError) as error:
            raise unreadable(file, "the LMDB database", error) from None
        identity = status.st_dev, status.st_ino
        if not status.st_size:
            raise self._damaged("its file is empty")
        if (environment := _open.get(identity)) is None:
            library = str(Path(lmdb.__file__).parents[1])
            trial = [sys.executable, "-I", "-S", "-c", _TRIAL, library, self.path]
            if _system.crashed(subprocess.run(trial, capture_output=True).returncode):
                raise self._damaged("a page of it is damaged or missing")
            try:
                # Without a lock file, so that a read-only folder will do.
                environment = lmdb.open(self.path, subdir=is_folder, readonly=True, lock=False)
                needed = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
            except lmdb.Error as error:
                raise self._damaged(str(error).removeprefix(f"{self.path}: ")) from None
            # Reading past the end of a mapped file would kill the process.
            if status.st_size < needed:
                raise self._damaged(f"it has {status.st_size:,} of its {needed:,} bytes")
            _open[identity] = environment
        return environment

    def _value(self, index: int) -> bytes:
        if index != self._next or index == self.count:
            cursor = self._environment.begin().cursor()
            cursor.first()
            for _ in itertools.repeat(None, index):
                if not cursor.next():
                    raise StopIteration
            self._values = cursor.iternext(keys=False)
        self._next = index + 1
        return next(self._values)

    def _parse(self, index: int, value: bytes) -> Message:
        try:
            return schema.Datum.FromString(value)
        except DecodeError:
            raise self._damaged(f"record {index} is not a Caffe Datum") from None

    def _decode(self, item: tuple[int, bytes]) -> Record:
        datum = self._parse(*item)
        label, content = np.array(datum.label, np.float32), datum.data
        if datum.encoded:
            return decode_image(content, self.name_of(item[0]), self._channels), label
        shape = datum.channels, datum.height, datum.width
        values = np.frombuffer(content, np.uint8) if content else np.array(datum.float_data, "f4")
        if min(shape) < 1 or values.size != math.prod(shape):
            raise self._damaged(f"record {item[0]} has {values.size} values for the shape {shape}")
        return values.reshape(shape).transpose(1, 2, 0), label

    def _damaged(self, reason: str) -> JobError:
        return JobError(
            f"{self.path}: expected an LMDB database of Caffe's records ({reason}). Make it again "
            "with `crosstrain convert`."
        )


def image_datum(image: NDArray[np.uint8], label: int) -> Message:
    height, width, channels = image.shape
    content = image.transpose(2, 0, 1).tobytes()
    return schema.Datum(channels=channels, height=height, width=width, data=content, label=label)


def check_is_new(path: str) -> None:
    if os.path.exists(path):
        raise FileExistsError(f"{path}: already exists. Remove it, or choose another name.")


def write_database(path: str, datums: Iterable[Message]) -> int:
    """The database appears whole or not at all. Returns how many records it has."""
    check_is_new(path)
    target = followed(path)
    draft = draft_of(target)
    draft.mkdir(parents=True)
    count = 0
    try:
        with lmdb.open(str(draft), lock=False, sync=False) as environment:
            written = 0
            for values in _commits(datums):
                # Half of a page may go unused, and each commit copies a path of the tree.
                written += sum(2 * len(value) + 128 for value in values) + (1 << 20)
                environment.set_mapsize(max(written, environment.info()["map_size"]))
                pairs = [(b"%010d" % index, value) for index, value in enumerate(values, count)]
                with environment.begin(write=True) as transaction:
                    transaction.cursor().putmulti(pairs, append=True)
                count += len(values)
            environment.sync(True)
        os.rename(draft, target)
    except lmdb.Error as error:
        raise OSError(f"{path}: cannot write the database ({error}).") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return count


def _commits(datums: Iterable[Message]) -> Iterator[list[bytes]]:
    values, size = [], 0
    for datum in datums:
        values.append(datum.SerializeToString())
        size += len(values[-1])
        if size >= _BYTES_PER_COMMIT:
            yield values
            values, size = [], 0
    yield values
