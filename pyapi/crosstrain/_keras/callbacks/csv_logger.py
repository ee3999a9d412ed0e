"""The logs as a spreadsheet."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from crosstrain._keras.callbacks.base import Callback, Logs
from crosstrain._keras.callbacks.csv_table import MISSING, Row, Table
from crosstrain._keras.figures import unwrapped
from crosstrain._keras.runs.health import own_fit
from crosstrain._keras.saving.files import FilePath
from crosstrain._training.process_group import current_process_group


class CSVLogger(Callback):
    """Appends a row of the logs after each epoch. A resumed run keeps the rows that it has.

    `separator` stands between the columns of `filename`. With `append`, its old rows stay.
    """

    _progress = ("_rows",)

    def __init__(self, filename: FilePath, separator: str = ",", append: bool = False) -> None:
        if len(separator) != 1:
            raise ValueError(
                f"CSVLogger: expected a separator of one character, got {separator!r}."
            )
        self.filename, self.sep, self.append = Path(filename), separator, append
        self._rows: list[Row] = []  # this run's own
        self._table: Table | None = None
        self._journal: Path | None = None
        self._is_stale = not append  # whether the file holds an earlier run's rows, to be replaced

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._close()
        self._rows, self._journal, self._is_stale = [], None, not self.append
        if not current_process_group().rank:
            self._table = Table(self.filename, self.sep)
            if self.append:
                self._table.check()

    def _on_backup_begin(self, journal: Path, resumes: bool) -> None:
        """The journal tells the rows written after the backup from those of another writer."""
        if not self._table:
            return
        if resumes:
            written = journal.read_text("utf-8").split("\n")[:-1] if journal.exists() else []
            self._table.roll_back(self._rows, map(json.loads, written[len(self._rows) :]))
            self._is_stale = False
        self._journal = journal
        journal.unlink(missing_ok=True)
        self._note(self._rows)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._clear_once()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if current_process_group().rank:
            return
        self._table = self._table or Table(self.filename, self.sep)
        self._clear_once()
        row = {"epoch": str(epoch)}
        row |= {_as_text(name): _cell(value) for name, value in sorted((logs or {}).items())}
        fit = own_fit(self.model)
        if fit and fit.validates and not self._rows:  # validation_freq may skip this epoch
            for name in sorted(fit.results()):
                row.setdefault(f"val_{name}", MISSING)
        self._rows.append(row)
        self._note([row])
        self._table.append(row)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._close()

    def _on_train_error(self) -> None:
        self._close()

    def _clear_once(self) -> None:
        if self._table and self._is_stale:
            self._table.clear()
            self._is_stale = False

    def _note(self, rows: list[Row]) -> None:
        if self._journal and rows:
            with self._journal.open("a", encoding="utf-8") as file:
                file.writelines(f"{json.dumps(row)}\n" for row in rows)

    def _close(self) -> None:
        if self._table:
            self._table.close()
        self._table = self._journal = None


def _cell(value: Any) -> str:
    value = unwrapped(value)
    if isinstance(value, str):
        return _as_text(value)
    return "" if value is None else str(np.asarray(value).tolist())


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
