"""Shows a pass's progress: a live bar in a terminal or a notebook, and one line in a log."""

import time
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from crosstrain._training.team import current_team


def verbosity(verbose: Any, where: str) -> int:
    if verbose not in ("auto", 0, 1, 2):
        raise ValueError(f"{where}: expected verbose to be 'auto', 0, 1 or 2, got {verbose!r}.")
    return 0 if current_team().rank else 1 if verbose == "auto" else int(verbose)


class Progress:
    """Verbosity 0 shows nothing, 1 a bar where it can be redrawn, and 2 only the closing line."""

    def __init__(self, verbose: int, steps: int | None) -> None:
        self._verbose, self._steps = verbose, steps
        self._started = self._advanced = time.perf_counter()
        self._done = 0
        self._bar: Any = None
        self._may_draw = verbose == 1

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: Any, error: Any, traceback: TracebackType | None) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def advance_to(self, done: int) -> bool:
        """Returns whether it is time to `draw`. A short pass never needs a bar."""
        self._done, self._advanced = done, time.perf_counter()
        return self._may_draw and self._advanced - self._started > 0.15

    def draw(self, logs: Mapping[str, Any]) -> None:
        if self._bar is None:
            self._bar = _start_bar(self._steps)
            self._may_draw = self._bar is not None
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], completed=self._done, figures=self._figures(logs)
            )

    def finish(self, logs: Mapping[str, Any]) -> None:
        self.__exit__(None, None, None)
        if self._verbose:
            elapsed = format_seconds(time.perf_counter() - self._started)
            print(
                f"{self._done}/{self._steps or self._done} - {elapsed} - {self._figures(logs)}",
                flush=True,
            )

    def _figures(self, logs: Mapping[str, Any]) -> str:
        pace = format_seconds((self._advanced - self._started) / max(self._done, 1))
        return " - ".join([f"{pace}/step", *(f"{k}: {_format_value(v)}" for k, v in logs.items())])


def format_seconds(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("us", 1e6)):
        if (value := seconds * scale) >= 1 or unit == "us":
            break
    return f"{value:.1f}{unit}" if value < 10 else f"{value:.0f}{unit}"


def _format_value(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.4e}"


def _start_bar(steps: int | None) -> Any:
    from rich import console, progress, table  # here, so that importing crosstrain stays quick

    screen = console.Console()
    if not (screen.is_interactive or screen.is_jupyter):
        return None
    figures = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
    bar = progress.Progress(
        progress.MofNCompleteColumn(),
        progress.BarColumn(20),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("{task.fields[figures]}", markup=False, table_column=figures),
        console=screen,
        transient=True,
        expand=True,
        refresh_per_second=5,
    )
    bar.add_task("", total=steps, figures="")
    bar.start()
    return bar
