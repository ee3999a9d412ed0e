"""Callbacks in a training loop of one's own."""

from collections.abc import Callable
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.callbacks.base import Callback, History, Logs
from crosstrain._keras.progbar import Progbar
from crosstrain._training.process_group import announce


class ProgbarLogger(Callback):
    """Draws the progress of a loop that calls a `CallbackList`. `fit` always draws its own."""

    _draws = False
    _bar: Progbar | None = None

    def _batches_until_needed(self, mode: str) -> int | None:
        return None

    def _begin(self) -> None:
        if self._draws and self._bar is None:
            params = self.params or {}
            self._bar, self._done = (
                Progbar(params.get("steps"), verbose=params.get("verbose", 1)),
                0,
            )

    def _show(self, logs: Logs | None, is_last: bool) -> None:
        if self._bar:
            self._bar.stateful_metrics.update(logs or ())
            self._bar.update(self._done, (logs or {}).items(), finalize=is_last)
            self._bar = None if is_last else self._bar

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        params = self.params or {}
        if self._draws and params.get("verbose", 1):
            announce(f"Epoch {epoch + 1}/{params.get('epochs', '?')}")
        self._begin()

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._done = batch + 1
        self._show(logs, is_last=False)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._show(logs, is_last=True)


class CallbackList(Callback):
    """Passes each hook that is called on it to several callbacks, for a loop of one's own.

    Args:
        callbacks: a list of them.
        add_history: whether to add a `History`, which becomes `model.history`.
        add_progbar: whether to add a `ProgbarLogger`.
        model: what the callbacks watch.
        **params: their `params`, such as `epochs`, `steps` and `verbose`.

    >>> hooks = keras.callbacks.CallbackList([keras.callbacks.LambdaCallback(on_epoch_end=print)])
    >>> hooks.on_epoch_end(0, {"loss": ops.ones(())})
    0 {'loss': 1.0}
    """

    def __init__(
        self,
        callbacks: Any = None,
        add_history: bool = False,
        add_progbar: bool = False,
        model: Any = None,
        **params: Any,
    ) -> None:
        self.callbacks: list[Callback] = []
        self.model, self.params = model, params
        for callback in tree.flatten(callbacks or []):
            self.append(callback)
        for is_wanted, kind in ((add_history, History), (add_progbar, ProgbarLogger)):
            if is_wanted and not any(isinstance(each, kind) for each in self.callbacks):
                self.append(kind())

    def append(self, callback: Callback) -> None:
        """Add a callback at the end."""
        if not isinstance(callback, Callback):
            raise TypeError(f"CallbackList: expected instances of Callback, got {callback!r}.")
        if isinstance(callback, ProgbarLogger):
            callback._draws = True
        self.callbacks.append(callback)
        self.set_params(self.params or {})
        if self.model is not None:
            self.set_model(self.model)

    def set_model(self, model: Any) -> None:
        self.model = model
        for callback in self.callbacks:
            callback.set_model(model)
            if isinstance(callback, History):
                model.history = callback

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params
        for callback in self.callbacks:
            callback.set_params(params)


def _forwarding(hook: str) -> Callable[..., None]:
    def forward(self: CallbackList, *args: Any, logs: Logs | None = None, **kwargs: Any) -> None:
        counters = [x for x in (*args, *kwargs.values()) if not isinstance(x, dict | None)]
        given = next((x for x in args if isinstance(x, dict)), logs or {})
        plain = {k: float(x) if getattr(x, "shape", None) == () else x for k, x in given.items()}
        for callback in self.callbacks:
            getattr(callback, hook)(*counters, plain)

    return forward


for _hook in (name for name in vars(Callback) if name.startswith("on_")):
    setattr(CallbackList, _hook, _forwarding(_hook))
