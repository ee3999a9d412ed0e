"""A CSV file that grows in place, while other programs read it or write to it."""

import contextlib
import csv
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from crosstrain import _system
from crosstrain._files import followed, make_folder

Row = Mapping[str, str]
MISSING = "NA"


class Table:
    """A log with an 'epoch' column. A pipe or a terminal stays open until `close`."""

    def __init__(self, path: Path, separator: str) -> None:
        self._path, self._separator = path, separator
        self._columns: list[str] = []
        self._stream: BinaryIO | None = None
        if path.exists() and not path.is_file():
            self._stream = path.open("ab", buffering=0)
        else:
            make_folder(followed(path).parent)
            path.open("ab").close()  # to fail before the training

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def clear(self) -> None:
        if not self._stream:
            with self._locked() as file:
                file.truncate(0)

    def check(self) -> None:
        """Refuse to append to a file of another kind."""
        if not self._stream:
            with self._locked() as file:
                header, *rows = self._lines(file.read()) or [["epoch"]]
            if "epoch" not in header or any(len(row) > len(header) for row in rows):
                raise ValueError(
                    f"{self._path}: expected a log in UTF-8 with an 'epoch' column and the "
                    f"separator {self._separator!r} to append to. Choose another file, or "
                    "separator."
                )

    def append(self, row: Row) -> None:
        if self._stream:
            if self._columns and (late := [name for name in row if name not in self._columns]):
                warnings.warn(
                    f"CSVLogger: {self._path} is not a regular file, so its header cannot take "
                    f"the new columns {late}. Log them from the first epoch on.",
                    stacklevel=2,
                )
            self._stream.write(self._encoded(self._under_own_header(row)))
            return
        with self._locked() as file:
            start = next((line for line in file if line.strip(b"\xef\xbb\xbf \r\n")), b"")
            header = next(iter(self._lines(start)), [])
            if "epoch" in header:  # which another writer may have made, or widened
                self._columns = list(dict.fromkeys([*header, *row]))
                if len(self._columns) > len(header):
                    self._widen(file)
            elif not header:
                self._columns = []
            self._add(file, self._under_own_header(row))

    def roll_back(self, kept: Sequence[Row], undone: Iterable[Row]) -> None:
        """Take out the rows `undone`, and add any of `kept` that the file lacks."""
        if self._stream:
            return
        with self._locked() as file:
            header, *rows = self._lines(file.read()) or [[]]
            found = [_filled(dict(zip(header, row, strict=False))) for row in rows]
            count = len(rows)
            for row in map(_filled, undone):
                if row in found:
                    last = len(found) - 1 - found[::-1].index(row)
                    del found[last], rows[last]
            if len(rows) < count:
                self._rewrite(file, [header, *rows])
        present = set(found)
        for each in kept:
            if _filled(each) not in present:
                self.append(each)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        """Opened anew each time, so that a log that was rotated away starts again."""
        with open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            with contextlib.suppress(OSError):  # a cluster's file system may have no locks
                _system.lock_file(file.fileno())
            yield file

    def _under_own_header(self, row: Row) -> list[list[str]]:
        header = [] if self._columns else [list(row)]
        self._columns = self._columns or list(row)
        return [*header, [row.get(name, MISSING) for name in self._columns]]

    def _add(self, file: BinaryIO, lines: list[list[str]]) -> None:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        line_break = b"" if file.read(1) in (b"", b"\n") else b"\r\n"
        with self._path.open("ab") as end:  # safe from a writer that takes no lock, too
            end.write(line_break + self._encoded(lines))

    def _widen(self, file: BinaryIO) -> None:
        file.seek(0)
        _, *rows = self._lines(file.read())
        width = len(self._columns)
        self._rewrite(file, [self._columns, *(r + [MISSING] * (width - len(r)) for r in rows)])

    def _rewrite(self, file: BinaryIO, lines: list[list[str]]) -> None:
        content, size = self._encoded(lines), file.seek(0, os.SEEK_END)
        file.write(content[size:])  # first, so that a full disk spoils no row
        file.flush()
        file.seek(0)
        file.write(content[:size])
        file.truncate(len(content))

    def _lines(self, content: bytes) -> list[list[str]]:
        text = io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline="")
        return [line for line in csv.reader(text, delimiter=self._separator) if line]

    def _encoded(self, lines: list[list[str]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator).writerows(lines)
        return text.getvalue().encode("utf-8", "surrogateescape")


def _filled(row: Row) -> frozenset[tuple[str, str]]:
    return frozenset((name, str(cell)) for name, cell in row.items() if cell != MISSING)
