"""Callbacks that watch one of the logs for improvement."""

import math
import warnings
from typing import Any

from crosstrain._keras.callbacks.base import Callback, Logs
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.figures import one_number
from crosstrain._keras.runs.health import fault_of
from crosstrain._training.process_group import announce


class Monitor(Callback):
    def __init__(self, monitor: str, mode: str, min_delta: float = 0.0) -> None:
        if mode not in ("auto", "min", "max"):
            raise ValueError(
                f"{type(self).__name__}: expected the mode 'auto', 'min' or 'max', got {mode!r}."
            )
        self.monitor, self.mode, self.min_delta = monitor, mode, abs(min_delta)
        self.best: float | None = None

    def _current(self, logs: Logs | None) -> float | None:
        if self.monitor not in (logs or {}):
            warnings.warn(
                f"{type(self).__name__}: expected '{self.monitor}' in the logs, got "
                f"{sorted(logs or {})}, so it waits. Set monitor=, or give validation data.",
                stacklevel=2,
            )
            return None
        return one_number((logs or {})[self.monitor], self.monitor, type(self).__name__)

    def _improves(self, current: float, reference: float | None) -> bool:
        if reference is None or math.isnan(reference):
            if not math.isinf(current):
                return not math.isnan(current)
            reference = 0.0  # an infinite figure counts only if it is the best there can be
        gain = current - reference if self._maximises() else reference - current
        return gain > self.min_delta

    def _maximises(self) -> bool:
        if self.mode != "auto":
            return self.mode == "max"
        name = self.monitor.removeprefix("val_")
        metrics: Any = getattr(self.model, "_named_metrics", dict)()
        direction = getattr(metrics.get(name), "_direction", None)
        if direction or name.endswith(("loss", "acc", "accuracy", "auc")):
            return direction == "up" if direction else not name.endswith("loss")
        raise ValueError(
            f"{type(self).__name__}: cannot tell whether '{self.monitor}' should rise or fall. "
            "Pass mode='max' or mode='min'."
        )


class EarlyStopping(Monitor):
    """Ends `fit` when a figure has stopped improving.

    Args:
        monitor: the name of the figure in the logs.
        min_delta: the least change that counts as an improvement.
        patience: how many epochs without one it waits.
        verbose: whether it says what it does.
        mode: "min" or "max", or "auto" to tell from the figure which is better.
        baseline: a value that the figure must beat for the wait to start anew.
        restore_best_weights: whether the model ends with the weights of its best epoch.
        start_from_epoch: how many epochs it ignores at first.

    >>> model = keras.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> stop = keras.callbacks.EarlyStopping("loss", min_delta=100, patience=2)
    >>> model.fit(np.ones((2, 1)), np.ones(2), epochs=50, callbacks=[stop], verbose=0).epoch
    [0, 1, 2]
    """

    _progress = ("best", "wait", "best_epoch", "best_weights")

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience, self.verbose, self.baseline = patience, verbose, baseline
        self.restore_best_weights, self.start_from_epoch = restore_best_weights, start_from_epoch
        self._keeps_state = restore_best_weights
        self.on_train_begin()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.best, self.wait, self.stopped_epoch, self.best_epoch = None, 0, 0, 0
        self.best_weights: list[Any] | None = None

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        current = self._current(logs)
        if current is None or epoch < self.start_from_epoch:
            return
        self.wait += 1
        # The epoch's mean can improve although its last step has ruined the weights.
        is_checked = self.restore_best_weights and isinstance(self.model, Layer)
        if self._improves(current, self.best) and not (
            is_checked and fault_of(self.model, logs or {}, with_optimizer=False)
        ):
            self.best, self.best_epoch = current, epoch
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            if self._improves(current, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch, self.model.stop_training = epoch, True

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self.stopped_epoch and self.verbose:
            announce(f"Epoch {self.stopped_epoch + 1}: early stopping")
        self._restore()

    def _on_train_error(self) -> None:
        self._restore()

    def _restore(self) -> None:
        if self.best_weights is not None:
            if self.verbose:
                announce(f"Restoring the weights of the best epoch, {self.best_epoch + 1}")
            self.model.set_weights(self.best_weights)


class ReduceLROnPlateau(Monitor):
    """Lowers the learning rate when a figure has stopped improving.

    Args:
        monitor: the name of the figure in the logs.
        factor: what the rate is multiplied by.
        patience: how many epochs without improvement it waits.
        verbose: whether it says what it does.
        mode: "min" or "max", or "auto" to tell from the figure which is better.
        min_delta: the least change that counts as an improvement.
        cooldown: how many epochs it rests after a change.
        min_lr: the lowest rate.
    """

    _progress = ("best", "wait", "cooldown_counter")

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        if not 0 < factor < 1:
            raise ValueError(f"ReduceLROnPlateau: expected a factor between 0 and 1, got {factor}.")
        self.factor, self.patience, self.verbose = factor, patience, verbose
        self.cooldown, self.min_lr = cooldown, min_lr
        self.on_train_begin()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.best, self.wait, self.cooldown_counter = None, 0, 0

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        rates = self._learning_rates()
        if logs is not None:
            logs.update(rates)
        current = self._current(logs)
        if current is None:
            return
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._improves(current, self.best):
            self.best, self.wait = current, 0
        elif not self.cooldown_counter:
            self.wait += 1
            # A rate is a float32, so it may lie just above a floor that it was set to.
            high = [name for name, rate in rates.items() if rate > self.min_lr * (1 + 1e-6)]
            for name in high if self.wait >= self.patience else ():
                lowered = max(rates[name] * self.factor, self.min_lr)
                self._optimizers_by_rate()[name].learning_rate = lowered
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    announce(f"Epoch {epoch + 1}: lowering the learning rate to {lowered:.4g}")
