"""The state of one call of `fit`, `evaluate` or `predict`, apart from others under way.

Calls may overlap, in threads or through callbacks, and their steps add to the same metrics'
variables. So each call has the variables only for its turn on the device, and another's sums wait
on the host meanwhile. No lock is held while a callback or a generator runs.
"""

import contextlib
import functools
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from crosstrain._graph.tensor import Constant
from crosstrain._graph.variable import Variable
from crosstrain._keras.metrics import Metric
from crosstrain._training.blocks import Block
from crosstrain._training.process_group import ProcessGroup
from crosstrain._training.runner import Outputs, Runner

STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}
_under_way: list["Run"] = []  # oldest first


@dataclass
class Position:
    """How far a `fit` has come. Checkpoints hold it, so that an interrupted one can go on."""

    epoch: int = 0
    step: int = 0  # within the epoch
    batch: int = 0  # within the pass over the data, which `steps_per_epoch` can part from it


class Run:
    """A context, for the thread that makes it. `mode` is train, test or predict."""

    def __init__(self, runner: "ModelRunner", mode: str) -> None:
        self.model, self.mode, self.thread = runner.model, mode, threading.get_ident()
        self._runner = runner
        self.position = Position()
        self.stops = False
        self._device = runner.workspace.device
        self._is_summing = False
        self._parked: dict[Variable, NDArray[Any]] = {}  # its sums, while another has the variable

    def __enter__(self) -> Self:
        _under_way.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.release_metrics()
        finally:
            _under_way.remove(self)

    def claim_metrics(self, reset: bool) -> None:
        """From now on, what the metrics hold is this run's."""
        with self._device.lock:
            self._load()
            for other in self._others():
                other._park(self._variables)
            self._is_summing = True
            if reset:
                self.model.reset_metrics()

    def release_metrics(self) -> None:
        """Its sums stay in the metrics, unless another run has yet to finish its own."""
        with self._device.lock:
            self._load()
            self._is_summing = False
            for other in self._others():
                other._load()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Inside, the metrics hold this run's sums, and no other thread's step runs."""
        with self._device.lock:
            self._load()
            yield

    def results(self) -> dict[str, Any]:
        """The figures that its step logs."""
        with self.turn():
            return self._runner.step.logs()

    @functools.cached_property
    def _variables(self) -> set[Variable]:
        if self.mode == "predict":  # it updates only the metrics that a `call` does
            metrics = [each for layer in self.model._family() for each in layer._held(Metric)]
        else:
            metrics = self.model._all_metrics()
        return {variable for metric in metrics for variable in metric.variables}

    def _others(self) -> list["Run"]:
        return [
            run
            for run in _under_way.copy()
            if run is not self and run._is_summing and run._device is self._device
        ]

    def _park(self, wanted: Collection[Variable]) -> None:
        for variable in wanted:
            if variable in self._variables and variable not in self._parked:
                self._parked[variable] = variable.numpy()

    def _load(self) -> None:
        if self._parked:
            for other in self._others():
                other._park(self._parked)
            for variable, value in self._parked.items():
                variable.assign(value)
            self._parked = {}


def own_run(model: Any, mode: str | None = None) -> Run | None:
    """The innermost that this thread is in."""
    thread = threading.get_ident()
    for run in reversed(_under_way.copy()):
        if run.thread == thread and run.model is model and mode in (None, run.mode):
            return run
    return None


def own_turn(model: Any) -> contextlib.AbstractContextManager[None]:
    run = own_run(model)
    return run.turn() if run else contextlib.nullcontext()


class StopFlag:
    """A model's `stop_training` or the like. A callback stops its own run, another thread all."""

    def __init__(self, mode: str) -> None:
        self._mode, self._name = mode, STOP_FLAGS[mode]

    def __get__(self, model: Any, owner: type | None = None) -> bool:
        run = own_run(model, self._mode)
        return run.stops if run else model is not None and vars(model).get(self._name, False)

    def __set__(self, model: Any, value: bool) -> None:
        vars(model)[self._name] = value
        own = own_run(model, self._mode)
        for run in [own] if own else _under_way.copy():
            if run.model is model and run.mode == self._mode:
                run.stops = value


class ModelRunner(Runner):
    """Runs a model's steps on the sums of the run that asks for them."""

    def __init__(self, model: Any, step: Any, process_group: ProcessGroup) -> None:
        super().__init__(step, model._eager_plans.workspace, process_group=process_group)
        self.model, self.step = model, step
        self.before_tracing, self.after_tracing = model._follow_changes, model._accept_changes

    def run(self, block: Block, row: int, most: int) -> tuple[int, int, Outputs]:
        with own_turn(self.model):
            return super().run(block, row, most)


class EagerRunner(ModelRunner):
    """Runs the step's Python on each batch's values. Its plans are empty."""

    def __init__(self, model: Any, step: Any, process_group: ProcessGroup) -> None:
        super().__init__(model, step, process_group)
        self._step = lambda batch: []

    def run(self, block: Block, row: int, most: int) -> tuple[int, int, Outputs]:
        batch = block.batch_at(row)
        pairs = zip(batch.arrays, batch.fields, strict=True)
        with own_turn(self.model):
            outputs = self.step([Constant(array.astype(field.dtype)) for array, field in pairs])
            return 1, batch.rows, [x.numpy()[None] for x in outputs]
