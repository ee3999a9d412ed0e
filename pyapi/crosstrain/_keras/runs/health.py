"""Decides whether a model's state is fit to replace the last good one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import trace
from crosstrain._keras.runs.run import ModelRunner, Run, own_run
from crosstrain._training.blocks import Block
from crosstrain._training.divergence import has_diverged
from crosstrain._training.runner import Pass, Runner


class Health:
    """An update ruins the state a step before the loss shows it, so the state itself is tried."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._first_loss: float | None = None
        self._failure: str | None = None
        self._has_validated = False  # with a finite loss, so that its data are not at fault
        self._trial: tuple[Any, Block] | None = None
        # A layer may keep infinities on purpose, as in a mask, or a maximum of nothing so far.
        self._as_designed = {
            weight: array
            for weight in model.weights
            if not (weight._is_parameter or weight.name.startswith("moving_"))
            and not np.isfinite(array := weight.numpy()).all()
        }

    def keep_batch(self, trip: Pass) -> None:
        """The first one, to try the weights on later. Training on it proves its values sound."""
        has_known_loss = not (self._model._has_own_step("train") or self._model.run_eagerly)
        if self._trial is None and has_known_loss and trip.has_more():
            assert isinstance(trip.runner, ModelRunner)
            block = trip.next_batch()
            rows = max(
                block.rows // trip.runner.process_group.size, 1
            )  # what one rank has room for
            arrays = tuple(array[:rows] for array in block.arrays)
            self._trial = trip.runner.step, Block(block.fields, arrays, rows)

    def note_loss(self, loss: float) -> None:
        if not np.isfinite(loss):
            self._failure = "the loss is no longer finite"
        elif self._first_loss is None:
            self._first_loss = loss

    def note_validation(self, loss: float) -> None:
        self._has_validated |= bool(np.isfinite(loss))

    def fault(self, logs: Mapping[str, Any], with_optimizer: bool = True) -> str | None:
        """What is wrong with the state, or None. `logs` are those of this state."""
        return self._failure or self._ruined_variable(with_optimizer) or self._ruined_loss(logs)

    def _ruined_variable(self, with_optimizer: bool) -> str | None:
        model = self._model
        for weight in model.weights:
            if weight.trainable or not weight._is_parameter:
                array = weight.numpy()
                if weight in self._as_designed:
                    first = self._as_designed[weight]
                    array = array[(array != first) & ~(np.isnan(array) & np.isnan(first))]
                if not np.isfinite(array).all():
                    return f"'{weight.path}' is no longer finite"
        optimizers = model._optimizers().values() if with_optimizer else ()
        for variable in (variable for each in optimizers for variable in each.variables):
            if not np.isfinite(variable.numpy()).all():
                return f"the optimizer's '{variable.name}' is no longer finite"
        return None

    def _ruined_loss(self, logs: Mapping[str, Any]) -> str | None:
        first = self._first_loss or 0.0
        if self._has_validated and "val_loss" in logs:
            if not np.isfinite(logs["val_loss"]):
                return "the validation loss is no longer finite"
            if not has_diverged(logs["val_loss"], first):
                return None
        if self._trial and has_diverged(loss := _loss_on(self._model, *self._trial), first):
            return f"the weights give a loss of {loss:g}"
        return None


class FitRun(Run):
    """`health` is there if a callback keeps the model's state."""

    health: Health | None = None
    validates = False


def own_fit(model: Any) -> FitRun | None:
    run = own_run(model, "train")
    return run if isinstance(run, FitRun) else None


def fault_of(model: Any, logs: Mapping[str, Any], with_optimizer: bool = True) -> str | None:
    """For a callback, which a loop of the user's own may be calling."""
    run = own_fit(model)
    return ((run and run.health) or Health(model)).fault(logs, with_optimizer)


def _loss_on(model: Any, training: Any, block: Block) -> float:
    """What a training step would report. Nothing changes: no statistic, metric or random state."""

    def step(batch: list[Tensor]) -> Sequence[Tensor]:
        with training.unpacked(batch) as (x, y, weights), trace():  # whose effects are dropped
            return [ops.mean(model._loss_of(x, y, model(x, training=True), weights, True))]

    workspace = model._eager_plans.workspace
    with workspace.device.lock:
        runner = model._runners.setdefault(("loss", training), Runner(step, workspace))
        model._follow_changes()
        _, _, (losses,) = runner.run(block, 0, 1)
        runner.stage.clear()
    return float(losses[0])
