"""The logs as a spreadsheet."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from crosstrain._files import replacing
from crosstrain._keras.callbacks.base import Callback, Logs
from crosstrain._keras.saving.files import FilePath
from crosstrain._training.team import current_team


class CSVLogger(Callback):
    """Writes a row of the logs after each epoch. A resumed run keeps the rows that it has."""

    _progress = ("_rows",)

    def __init__(self, filename: FilePath, separator: str = ",", append: bool = False) -> None:
        if len(separator) != 1:
            raise ValueError(
                f"CSVLogger: expected a separator of one character, got {separator!r}."
            )
        self.filename, self.sep, self.append = Path(filename), separator, append
        self._rows: list[dict[str, Any]] = []

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.filename.parent.mkdir(parents=True, exist_ok=True)
        self._rows = []
        if self.append and self.filename.exists():
            with open(self.filename, newline="", encoding="utf-8-sig") as file:
                self._rows = list(csv.DictReader(file, delimiter=self.sep))
            if any("epoch" not in row or None in row for row in self._rows):
                raise ValueError(
                    f"{self.filename}: expected a log with an 'epoch' column and the separator "
                    f"{self.sep!r} to append to. Choose another file, or separator."
                )

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if current_team().rank:
            return
        cells = {_as_text(name): _cell(value) for name, value in sorted((logs or {}).items())}
        self._rows.append({"epoch": epoch, **cells})
        # It is written whole, because a column can appear late, as with validation_freq.
        columns = list(dict.fromkeys(name for row in self._rows for name in row))
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, restval="NA", delimiter=self.sep)
        writer.writeheader()
        writer.writerows(self._rows)
        with replacing(self.filename) as file:
            file.write(text.getvalue().encode())


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return _as_text(value)
    array = np.asarray(value)
    return str(array.tolist()) if array.ndim else array.item()


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
