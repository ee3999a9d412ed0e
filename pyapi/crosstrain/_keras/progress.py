"""Shows a pass's progress: a live bar in a terminal or a notebook, and one line in a log."""

import sys
import time
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from crosstrain._keras.figures import unwrapped
from crosstrain._training.messages import is_interactive_logging_enabled, say
from crosstrain._training.process_group import current_process_group

_BAR_WIDTH = 20
_REDRAW_SECONDS = 0.15


def verbosity(verbose: Any, where: str) -> int:
    if verbose not in ("auto", 0, 1, 2):
        raise ValueError(f"{where}: expected verbose to be 'auto', 0, 1 or 2, got {verbose!r}.")
    return 0 if current_process_group().rank else 1 if verbose == "auto" else int(verbose)


class Progress:
    """Verbosity 0 shows nothing, 1 a bar where it can be redrawn, and 2 only the closing line."""

    def __init__(
        self,
        verbose: int,
        steps: int | None,
        width: int = _BAR_WIDTH,
        interval: float = _REDRAW_SECONDS,
        unit: str = "step",
    ) -> None:
        self._verbose, self._steps = verbose, steps
        self._width, self._interval, self._unit = width, interval, unit
        self._started = self._advanced = self._drawn = time.perf_counter()
        self._done = 0
        self._bar: Any = None
        self._may_draw = verbose == 1 and is_interactive_logging_enabled()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: Any, error: Any, traceback: TracebackType | None) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def advance_to(self, done: int) -> bool:
        """Returns whether it is time to `draw`. A short pass never needs a bar."""
        self._done, self._advanced = done, time.perf_counter()
        return self._may_draw and self._advanced - self._drawn > self._interval

    def draw(self, logs: Mapping[str, Any]) -> None:
        if self._bar is None:
            self._bar = _start_bar(self._steps, self._width)
            self._may_draw = self._bar is not None
        if self._bar:
            self._bar.show(self._done, self._figures(logs))
            self._drawn = self._advanced

    def finish(self, logs: Mapping[str, Any]) -> None:
        self.__exit__(None, None, None)
        if self._verbose:
            elapsed = format_seconds(time.perf_counter() - self._started)
            line = f"{self._done}/{self._steps or self._done} - {elapsed} - {self._figures(logs)}"
            say(_fitted(line))

    def _figures(self, logs: Mapping[str, Any]) -> str:
        pace = format_seconds((self._advanced - self._started) / max(self._done, 1))
        return " - ".join(
            [f"{pace}/{self._unit}", *(f"{k}: {_format_value(v)}" for k, v in logs.items())]
        )


def format_seconds(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("us", 1e6)):
        if (value := seconds * scale) >= 1 or unit == "us":
            break
    return f"{value:.1f}{unit}" if value < 10 else f"{value:.0f}{unit}"


def _format_value(value: Any) -> str:
    value = unwrapped(value)
    if not isinstance(value, float):
        return str(value)
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.4e}"


def _fitted(line: str) -> str:
    """A terminal would break a long line in the middle of a number. A log keeps it whole."""
    if not sys.stdout.isatty():
        return line
    import shutil  # which brings three compression libraries along

    width, (first, *parts) = shutil.get_terminal_size().columns, line.split(" - ")
    lines = [first]
    for part in parts:
        if len(f"{lines[-1]} - {part}") < width:
            lines[-1] += f" - {part}"
        else:
            lines.append(f"{' ' * len(first)} - {part}")
    return "\n".join(lines)


def _start_bar(steps: int | None, width: int) -> "_NotebookBar | _TerminalBar | None":
    from rich.console import Console  # here, so that importing crosstrain stays quick

    screen = Console()
    if screen.is_jupyter:
        return _NotebookBar(steps, width)
    return _TerminalBar(screen, steps, width) if screen.is_interactive else None


class _TerminalBar:
    def __init__(self, screen: Any, steps: int | None, width: int) -> None:
        from rich import progress, table

        figures = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._live = progress.Progress(
            progress.MofNCompleteColumn(),
            progress.BarColumn(width),
            progress.TimeRemainingColumn(compact=True),
            progress.TextColumn("{task.fields[figures]}", markup=False, table_column=figures),
            console=screen,
            transient=True,
            expand=True,
            refresh_per_second=5,
        )
        self._task = self._live.add_task("", total=steps, figures="")
        self._live.start()

    def show(self, done: int, figures: str) -> None:
        self._live.update(self._task, completed=done, figures=figures)

    def stop(self) -> None:
        self._live.stop()


class _NotebookBar:
    """One line that overwrites itself. Rich's bar needs ipywidgets, and leaves empty outputs."""

    def __init__(self, steps: int | None, length: int) -> None:
        self._steps, self._length, self._width = steps, length, 0

    def show(self, done: int, figures: str) -> None:
        line = f"{done}/? - {figures}"
        if self._steps:
            bar = "━" * (self._length * done // self._steps)
            line = f"{done}/{self._steps} {bar:·<{self._length}} {figures}"
        self._width = max(self._width, len(line))
        print(f"\r{line:{self._width}}", end="", flush=True)

    def stop(self) -> None:
        print(f"\r{'':{self._width}}\r", end="", flush=True)
