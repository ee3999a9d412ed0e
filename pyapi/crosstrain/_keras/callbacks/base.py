"""The base class of callbacks, and the list that calls them."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from crosstrain._keras import tree

Logs = dict[str, Any]


class Callback:
    """Hears of the progress of `fit`, `evaluate` and `predict`. Override the hooks that you need.

    `self.model` is the model, and `self.params` has `epochs`, `steps` and `verbose`. Epochs and
    batches count from 0. Hooks for batches cost a return to Python on each step.

    >>> class StopEarly(keras.callbacks.Callback):
    ...     def on_epoch_end(self, epoch, logs=None):
    ...         self.model.stop_training = epoch == 1
    >>> model = keras.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> model.fit(np.ones((4, 1)), np.ones(4), epochs=9, verbose=0, callbacks=[StopEarly()]).epoch
    [0, 1]
    """

    model: Any = None
    params: dict[str, Any] | None = None
    _progress: tuple[str, ...] = ()  # the attributes that a resumed run needs back
    _runs_last = False
    _keeps_state = False  # whether it will ask if the model's state is sound
    _siblings: Sequence["Callback"] = ()

    def set_model(self, model: Any) -> None:
        """Called before the other hooks."""
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        """Called before the other hooks."""
        self.params = params

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """As `fit` starts."""

    def on_train_end(self, logs: Logs | None = None) -> None:
        """As `fit` ends, with the last epoch's figures."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Before each epoch of `fit`."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """After each epoch and its validation. What it adds to `logs` reaches the history."""

    def on_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Another name for `on_train_batch_begin`."""

    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """Another name for `on_train_batch_end`."""

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Before each step of `fit`."""
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """After each step of `fit`, with the figures of the epoch so far."""
        self.on_batch_end(batch, logs)

    def on_test_begin(self, logs: Logs | None = None) -> None:
        """As `evaluate` or a validation starts."""

    def on_test_end(self, logs: Logs | None = None) -> None:
        """As `evaluate` or a validation ends, with its figures."""

    def on_test_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Before each batch of `evaluate` or of a validation."""

    def on_test_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """After each batch of `evaluate` or of a validation, with the figures so far."""

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        """As `predict` starts."""

    def on_predict_end(self, logs: Logs | None = None) -> None:
        """As `predict` ends."""

    def on_predict_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Before each batch of `predict`."""

    def on_predict_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """After each batch of `predict`, whose results are `logs["outputs"]`."""

    def _optimizers_by_rate(self) -> dict[str, Any]:
        """Each optimizer that has a learning rate, by that rate's name in the logs."""
        if self.model.optimizer is None:
            raise ValueError(
                f"{type(self).__name__}: expected a model with an optimizer. Give compile() one."
            )
        rules = self.model.optimizer._rules
        return {"learning_rate" + f"_{x.name}" * (len(rules) > 1): x for x in rules}

    def _learning_rates(self) -> Logs:
        return {
            name: float(rule.learning_rate) for name, rule in self._optimizers_by_rate().items()
        }

    def _on_train_error(self) -> None:
        """In place of `on_train_end`, where a user's own may save the model as if all were well."""

    def _on_backup_begin(self, journal: Path, resumes: bool) -> None:
        """Its `_progress` is restored by now. It may keep notes in `journal` between backups."""

    def _batches_until_needed(self, mode: str) -> int | None:
        """How many steps may run before this must hear of a batch's end; None for any number."""
        return 1 if self._overrides_batch_hooks(mode, Callback) else None

    def _overrides_batch_hooks(self, mode: str, base: type) -> bool:
        hooks = [f"on_{mode}_batch_begin", f"on_{mode}_batch_end"]
        hooks += ["on_batch_begin", "on_batch_end"] if mode == "train" else []
        return any(
            hook in vars(self) or getattr(type(self), hook) is not getattr(base, hook)
            for hook in hooks
        )


class History(Callback):
    """`history` maps each name in the logs to its value after each epoch."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: list[int] = []
        self._epochs_of: dict[str, list[int]] = {}  # validation may skip some

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
            self._epochs_of.setdefault(name, []).append(epoch)


class CallbackList:
    def __init__(self, callbacks: Any, model: Any, **params: Any) -> None:
        self.params = params
        given = callbacks if isinstance(callbacks, Iterable) else [callbacks]
        self.callbacks: list[Callback] = [] if callbacks is None else tree.flatten(list(given))
        for callback in self.callbacks:
            if not isinstance(callback, Callback):
                raise TypeError(
                    f"callbacks: expected instances of callbacks.Callback, got {callback!r}."
                )
            callback.set_model(model)
            callback.set_params(params)
            callback._siblings = self.callbacks
        self.callbacks.sort(key=lambda callback: callback._runs_last)
        self._training: list[Callback] = []  # those that heard of the beginning, and not the end

    def begin_training(self) -> None:
        logs: Logs = {}
        for callback in self.callbacks:
            callback.on_train_begin(logs)
            self._training.append(callback)

    def end_training(self, logs: Logs) -> None:
        while self._training:
            self._training[0].on_train_end(logs)
            del self._training[0]

    def abandon_training(self) -> None:
        """Does nothing after `end_training`. An error in one callback stops no other."""
        with contextlib.ExitStack() as stack:
            while self._training:
                stack.callback(self._training.pop()._on_train_error)

    def call(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(*arguments)

    def batches_until_needed(self, mode: str) -> int | None:
        counts = (callback._batches_until_needed(mode) for callback in self.callbacks)
        return min((count for count in counts if count is not None), default=None)
