"""Drives passes over the data, between the callbacks and the progress bar."""

import contextlib
import math
import warnings
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras import tree
from crosstrain._keras.callbacks.base import CallbackList, Logs
from crosstrain._keras.data.sources import Source
from crosstrain._keras.data.streams import Order
from crosstrain._keras.models.ranks import all_stop
from crosstrain._keras.progress import Progress
from crosstrain._keras.runs.health import FitRun, Health
from crosstrain._keras.runs.run import STOP_FLAGS, Position, Run
from crosstrain._training.process_group import announce
from crosstrain._training.runner import Outputs, Pass


@dataclass
class Validation:
    source: Source
    steps: int | None
    frequency: int | Container[int]

    def is_due(self, epoch: int) -> bool:
        if isinstance(self.frequency, int):
            return (epoch + 1) % self.frequency == 0
        return epoch + 1 in self.frequency


def _stretches(
    model: Any,
    mode: str,
    run: Pass,
    steps: int | None,
    callbacks: CallbackList,
    logs_of: Callable[[list[Outputs]], Logs],
    done: int = 0,
) -> Iterator[tuple[int, list[Outputs]]]:
    """Yields the steps done so far after each stretch, before the callbacks hear of it."""
    while (steps is None or done < steps) and run.has_more():
        needed = callbacks.batches_until_needed(mode)
        if needed:
            callbacks.call(f"on_{mode}_batch_begin", done, {})
        group = model.steps_per_execution if needed == 1 else 1
        limits = [n for n in (needed and needed * group, steps and steps - done) if n]
        before, most = run.steps_done, min(limits, default=None)
        outputs = run.advance(most)
        while most and (left := min(group, most) - (run.steps_done - before)) > 0:
            if not run.has_more():
                break
            outputs += run.advance(left)
        done += run.steps_done - before
        yield done, outputs
        if needed:
            callbacks.call(f"on_{mode}_batch_end", done - 1, logs_of(outputs))
        if all_stop(model, STOP_FLAGS[mode], run.runner.process_group):
            return


class Fit:
    def __init__(
        self, model: Any, source: Source, steps: int | None, shuffle: bool, callbacks: CallbackList
    ) -> None:
        self._model, self._source, self._steps = model, source, steps
        self._shuffles, self._callbacks = shuffle, callbacks
        self._pass: Pass | None = None
        self._run = FitRun(source.runner, "train")

    def run(self, first: int, epochs: int, validation: Validation | None, verbose: int) -> None:
        model, callbacks, run = self._model, self._callbacks, self._run
        run.position, run.validates = Position(first), validation is not None
        if any(callback._keeps_state for callback in callbacks.callbacks):
            run.health = Health(model)
        logs: Logs = {}
        with run, contextlib.ExitStack() as stack:
            stack.callback(lambda: self._pass.close() if self._pass else None)
            stack.callback(callbacks.abandon_training)
            model.stop_training = False
            run.claim_metrics(reset=False)  # a backup may restore them
            callbacks.begin_training()
            for epoch in range(run.position.epoch, epochs):
                if not self._has_data():
                    break
                if verbose:
                    print(f"Epoch {epoch + 1}/{epochs}", flush=True)
                with Progress(verbose, self._steps or self._source.steps) as progress:
                    logs = self._train_epoch(progress)
                    if validation and validation.is_due(epoch):
                        logs |= self._validate(validation)
                    progress.finish(logs)
                run.position = Position(epoch + 1, 0, run.position.batch)
                callbacks.call("on_epoch_end", epoch, logs)
                if all_stop(model, "stop_training", self._source.runner.process_group):
                    break
            for optimizer in model._optimizers().values():
                if optimizer.built and optimizer.use_ema:
                    with run.turn():
                        optimizer.finalize_variable_values(model.trainable_weights)
            callbacks.end_training(logs)

    def _validate(self, validation: Validation) -> Logs:
        results = evaluate(self._model, validation.source, validation.steps, self._callbacks, 0)
        if self._run.health and "loss" in results:
            self._run.health.note_validation(results["loss"])
        return {f"val_{name}": results[name] for name in sorted(results)}

    def _has_data(self) -> bool:
        if self._pass is None:
            state, position = self._model._shuffling, self._run.position
            order = Order(int(state.seed), int(state.draws), position.batch, self._shuffles)
            self._pass = self._source.start(order)
            if not self._pass.has_more() and not position.batch:
                warnings.warn(
                    f"fit: the data gave no batches for epoch {position.epoch + 1}, so training "
                    "stops. A generator works only once: make it loop, and set steps_per_epoch.",
                    stacklevel=5,
                )
                return False
        return True

    def _train_epoch(self, progress: Progress) -> Logs:
        model, run, position = self._model, self._pass, self._run.position
        assert run
        self._run.claim_metrics(reset=not position.step)
        if self._run.health:
            self._run.health.keep_batch(run)
        self._callbacks.call("on_epoch_begin", position.epoch, {})
        if len(self._callbacks.callbacks) > 1:  # more than the history
            model._follow_changes()  # a callback may have frozen a layer, or set an attribute

        def logs(_: object = None) -> Logs:
            return dict(sorted(self._run.results().items()))

        for done, _ in _stretches(
            model, "train", run, self._steps, self._callbacks, logs, position.step
        ):
            position.batch += done - position.step
            position.step = done
            self._check_loss()
            if progress.advance_to(done):
                progress.draw(logs())
        ran_out = position.step != self._steps and not model.stop_training
        if ran_out and self._steps:
            warnings.warn(
                f"fit: the data ran out after {position.step} of the {self._steps} steps_per_epoch "
                f"in epoch {position.epoch + 1}. Lower it, or leave it out.",
                stacklevel=5,
            )
        if ran_out or not self._steps or position.batch == self._source.steps:
            run.close()
            self._pass, position.batch = None, 0
            with self._run.turn():
                model._shuffling.draws.assign_add(1)
        results = logs()
        self._run.release_metrics()
        return results

    def _check_loss(self) -> None:
        model, position = self._model, self._run.position
        with self._run.turn():
            if model._has_own_step("train"):
                logs = self._source.runner.step.logs(lambda name: "loss" in name)
                loss = float(sum(np.sum(value) for name, value in logs.items() if "loss" in name))
            else:
                loss = float(model._objectives.total.result())
        if self._run.health:
            self._run.health.note_loss(loss)
        if math.isfinite(loss):
            return
        message = (
            f"fit: the loss became {loss} in epoch {position.epoch + 1}, by step {position.step}. "
            "Look for NaN or infinity in the data, scale it, or lower the learning rate."
        )
        if not any(getattr(each, "_ends_fit_quietly", False) for each in self._callbacks.callbacks):
            raise FloatingPointError(message)
        announce(message)
        model.stop_training = True


def unshuffled(model: Any) -> Order:
    """A data set that shuffles itself does so afresh for each epoch of training."""
    return Order(int(model._shuffling.seed), int(model._shuffling.draws))


def evaluate(
    model: Any, source: Source, steps: int | None, callbacks: CallbackList, verbose: int
) -> Logs:
    with Run(source.runner, "test") as run:
        model.stop_evaluating = False
        run.claim_metrics(reset=True)
        callbacks.call("on_test_begin", {})
        with (
            contextlib.closing(source.start(unshuffled(model))) as trip,
            Progress(verbose, steps or source.steps) as progress,
        ):
            for done, _ in _stretches(
                model, "test", trip, steps, callbacks, lambda _: run.results()
            ):
                if progress.advance_to(done):
                    progress.draw(run.results())
            if not trip.steps_done:
                raise ValueError(
                    "evaluate: expected at least one batch, got none. A generator works only once."
                )
            logs = run.results()
            progress.finish(dict(sorted(logs.items())))
        callbacks.call("on_test_end", logs)
    return logs


def predict(
    model: Any, source: Source, steps: int | None, callbacks: CallbackList, verbose: int
) -> Any:
    def joined(stretches: list[Outputs]) -> Any:
        columns = [
            [_rows(stacked) for stacked in column] for column in zip(*stretches, strict=True)
        ]
        for column in columns:
            shapes = {part.shape[1:] for part in column}
            if len(shapes) > 1:
                raise ValueError(
                    f"predict: expected outputs of one shape in every batch, got {sorted(shapes)}. "
                    "Call predict_on_batch() on each."
                )
        return tree.pack(model._output_nest, map(np.concatenate, columns))

    collected: list[Outputs] = []
    with Run(source.runner, "predict") as run:
        model.stop_predicting = False
        run.claim_metrics(reset=False)
        callbacks.call("on_predict_begin", {})
        with (
            contextlib.closing(source.start(unshuffled(model))) as trip,
            Progress(verbose, steps or source.steps) as progress,
        ):
            stretches = _stretches(
                model, "predict", trip, steps, callbacks, lambda last: {"outputs": joined(last)}
            )
            for done, outputs in stretches:
                collected += outputs
                if progress.advance_to(done):
                    progress.draw({})
            progress.finish({})
        callbacks.call("on_predict_end", {})
    return joined(collected)


def _rows(stacked: NDArray[Any]) -> NDArray[Any]:
    """(steps, batch, ...) as (steps · batch, ...)."""
    return stacked.reshape(math.prod(stacked.shape[:2]), *stacked.shape[2:])
