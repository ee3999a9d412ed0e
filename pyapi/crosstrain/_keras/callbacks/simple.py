"""Callbacks that keep no state between epochs."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from crosstrain._keras.callbacks.base import Callback, Logs
from crosstrain._keras.names import unknown_name
from crosstrain._training.process_group import announce


class LearningRateScheduler(Callback):
    """Before each epoch, sets the rate to `schedule(epoch, rate)` or `schedule(epoch)`."""

    def __init__(self, schedule: Callable[..., Any], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        for rule in self._optimizers_by_rate().values():
            if not self.model._position.step:  # a resumed epoch has its rate already
                self._set_rate(rule, epoch)

    def _set_rate(self, optimizer: Any, epoch: int) -> None:
        arguments = [epoch, float(optimizer.learning_rate)]
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments.pop()
        rate = self.schedule(*arguments)
        if not hasattr(rate, "__float__"):
            raise TypeError(
                f"LearningRateScheduler: expected a number from the schedule, got {rate!r}."
            )
        optimizer.learning_rate = float(rate)
        if self.verbose:
            announce(f"Epoch {epoch + 1}: setting the learning rate to {float(rate):.4g}")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None:
            logs.update(self._learning_rates())


class TerminateOnNaN(Callback):
    """Makes `fit` return at a non-finite loss, where it would otherwise raise an error.

    With `raise_error=True` it raises RuntimeError, and no callback's `on_train_end` runs.
    """

    _ends_fit_quietly = True
    raise_error = False

    def __init__(self, raise_error: bool = False) -> None:
        self.raise_error = raise_error

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.raise_error and not math.isfinite(loss := (logs or {}).get("loss", 0)):
            raise RuntimeError(f"TerminateOnNaN: the loss became {loss} in epoch {epoch + 1}.")


class LambdaCallback(Callback):
    """Takes functions by the names of the hooks, such as `on_epoch_end=`."""

    def __init__(self, **hooks: Callable[..., Any] | None) -> None:
        known = [name for name in vars(Callback) if name.startswith("on_")]
        for name, hook in hooks.items():
            if name not in known:
                raise unknown_name("hook", name, known)
            if hook is not None:
                setattr(self, name, hook)
