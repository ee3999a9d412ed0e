"""A progress bar for a loop of one's own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from crosstrain._keras.progress import Progress, verbosity


class Progbar:
    """Shows the progress of a loop as `fit` does, with the running mean of each value.

    Args:
        target: the number of steps, or None if it is not known.
        width: the bar's width in characters.
        verbose: 0 shows nothing, 1 a live bar, and 2 only the closing line.
        interval: the least seconds between two redraws.
        stateful_metrics: the names whose last value is shown, and not their mean.
        unit_name: what a step is called.

    >>> bar = keras.utils.Progbar(2)
    >>> bar.add(1, [("loss", 3.0)])
    >>> bar.add(1, [("loss", 1.0)])
    2/2 - ... - loss: 2.0000
    """

    def __init__(
        self,
        target: int | None,
        width: int = 20,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Iterable[str] | None = None,
        *,
        unit_name: str = "step",
    ) -> None:
        self.target, self.stateful_metrics = target, set(stateful_metrics or ())
        self._progress = Progress(verbosity(verbose, "Progbar"), target, width, interval, unit_name)
        self._sums: dict[str, tuple[float, int]] = {}  # of each value, and of its steps
        self._seen = 0

    def update(
        self,
        current: int,
        values: Iterable[tuple[str, Any]] | None = None,
        finalize: bool | None = None,
    ) -> None:
        """`current` steps are done. The bar closes at its target, or with `finalize=True`."""
        for name, value in values or ():
            is_stateful = name in self.stateful_metrics
            total, count = (0.0, 0) if is_stateful else self._sums.get(name, (0.0, 0))
            steps = max(current - self._seen, 1)
            self._sums[name] = total + steps * float(np.mean(np.asarray(value))), count + steps
        self._seen = current
        logs = {name: total / count for name, (total, count) in self._sums.items()}
        is_due = self._progress.advance_to(current)
        if finalize or (finalize is None and self.target is not None and current >= self.target):
            self._progress.finish(logs)
        elif is_due:
            self._progress.draw(logs)

    def add(self, n: int, values: Iterable[tuple[str, Any]] | None = None) -> None:
        """`n` more steps are done."""
        self.update(self._seen + n, values)
