"""Evaluates with the optimizer's moving averages of the weights."""

from typing import Any

from crosstrain._keras.callbacks.base import Callback, Logs


class SwapEMAWeights(Callback):
    """Puts the averages that `use_ema=True` keeps in the weights' place, to evaluate and predict.

    Args:
        swap_on_epoch: also do so between epochs, for the callbacks that follow this one in the
            list, such as `ModelCheckpoint`.
    """

    # The raw weights while the averages stand in for them, under the name that a backup keeps.
    _progress = ("best_weights",)

    def __init__(self, swap_on_epoch: bool = False) -> None:
        self.swap_on_epoch = swap_on_epoch
        self.best_weights: list[Any] | None = None

    def _put(self, averages: bool) -> None:
        rules = [x for x in self._optimizers_by_rate().values() if x.use_ema]
        if not rules:
            raise ValueError("SwapEMAWeights: expected an optimizer with use_ema=True.")
        # Before the first update the averages are zeros.
        pairs = [pair for x in rules if int(x._iterations) for pair in x._averages.items()]
        if averages and self.best_weights is None:
            self.best_weights = [weight.numpy() for weight, _ in pairs]
            for weight, average in pairs:
                weight.assign(average)
        elif not averages and self.best_weights is not None:
            for (weight, _), raw in zip(pairs, self.best_weights, strict=True):
                weight.assign(raw)
            self.best_weights = None

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.best_weights = None  # `fit` has left the averages in the model for good

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._put(averages=False)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._put(averages=self.swap_on_epoch)

    def on_test_begin(self, logs: Logs | None = None) -> None:
        self._put(averages=True)

    def on_test_end(self, logs: Logs | None = None) -> None:
        self._put(averages=False)

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        self._put(averages=True)

    def on_predict_end(self, logs: Logs | None = None) -> None:
        self._put(averages=False)
