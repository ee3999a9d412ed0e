"""A model's `compile`, `fit`, `evaluate` and `predict`."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.ops.arguments import as_integer
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import optimizers, tree
from crosstrain._keras.callbacks.base import CallbackList, History, Logs
from crosstrain._keras.data.examples import Examples, examples_of, unpack
from crosstrain._keras.data.sources import ArraySource, Source, StreamSource, is_stream
from crosstrain._keras.engine.signatures import parameters_of
from crosstrain._keras.host_layer import TakesText
from crosstrain._keras.metrics import Metric
from crosstrain._keras.models import passes
from crosstrain._keras.models.objectives import Objectives
from crosstrain._keras.models.ranks import start_together
from crosstrain._keras.models.steps import traced_step
from crosstrain._keras.progress import verbosity
from crosstrain._keras.runs.run import ModelRunner, Position, Run, StopFlag, own_run, own_turn
from crosstrain._keras.symbolic import Call, input_like, traces
from crosstrain._plan.profile import Profile
from crosstrain._training.blocks import Block, Field
from crosstrain._training.process_group import ALONE, current_process_group
from crosstrain._training.randomness import SeedGenerator
from crosstrain._training.runner import Runner


class Trainer(TakesText):
    _untracked = TakesText._untracked | {
        *("stop_training", "stop_evaluating", "stop_predicting", "history"),
        *("_runners", "_traced_as", "_output_nest", "_built_for", "_joined"),
    }
    _objectives: Objectives | None
    stop_training = StopFlag("train")
    stop_evaluating = StopFlag("test")
    stop_predicting = StopFlag("predict")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.optimizer: Any = None
        self.history: History | None = None
        self.stop_training = self.stop_evaluating = self.stop_predicting = False
        self._objectives = None
        self._shuffling = SeedGenerator(name="shuffling")
        self._runners: dict[tuple[str, str], Runner] = {}
        self._joined: Runner | None = None
        self._traced_as: Any = None
        self._built_for: Any = None  # the shape and dtype of each input, as first seen

    @property
    def _position(self) -> Position:
        """Of the `fit` that this thread is in."""
        run = own_run(self, "train")
        return run.position if run else Position()

    @property
    def output_names(self) -> list[str]:
        return []

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: Any = "auto",
    ) -> None:
        """Steps are always compiled and run many at a time, whatever the last two arguments say."""
        if run_eagerly:
            raise ValueError(
                "compile: run_eagerly is not supported. To look at values, call model(x) or "
                "any layer on arrays."
            )
        _positive(steps_per_execution, "compile", "steps_per_execution")
        objectives = Objectives(loss, loss_weights, metrics, weighted_metrics)
        self.optimizer = optimizers.get(optimizer)
        self.loss, self._objectives = loss, objectives

    @property
    def compiled(self) -> bool:
        return self._objectives is not None

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """The compiled losses plus `self.losses`. An override is traced like `call`."""
        compiled = self._compiled("compute_loss").loss(y, y_pred, sample_weight, self.output_names)
        terms = [ops.sum(term) for term in (compiled, *self.losses) if term is not None]
        if not terms:
            raise ValueError(
                f"{self._where}: it has no loss. Give compile() one, or use add_loss()."
            )
        return functools.reduce(ops.add, terms)

    @property
    def metrics(self) -> list[Metric]:
        return list(self._named_metrics().values())

    @property
    def metrics_names(self) -> list[str]:
        return list(self._named_metrics())

    def _named_metrics(self) -> dict[str, Metric]:
        own = [metric for member in self._family() for metric in member._held(Metric)]
        return self._objectives.named_metrics(own) if self._objectives else {m.name: m for m in own}

    def reset_metrics(self) -> None:
        for metric in self._all_metrics():
            metric.reset_state()

    def _all_metrics(self) -> list[Metric]:
        """Whatever an override of `metrics` lists, or a metric of the same name hides."""
        compiled = self._objectives.named_metrics().values() if self._objectives else ()
        listed = () if type(self).metrics is Trainer.metrics else self.metrics
        every = (*self._named_metrics().values(), *compiled, *listed)
        return list({id(metric): metric for metric in every}.values())

    def get_metrics_result(self) -> Logs:
        logs: Logs = {}
        with own_turn(self):
            for name, metric in self._named_metrics().items():
                result = metric.result()
                logs |= result if isinstance(result, dict) else {name: result}
            return {name: _plain(value) for name, value in logs.items()}

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> History:
        self._compiled("fit")
        if self.optimizer is None:
            raise ValueError("fit: expected an optimizer, got None. Give compile() one.")
        verbose = verbosity(verbose, "fit")
        epochs = _positive(epochs, "fit", "epochs", least=0)
        initial_epoch = _positive(initial_epoch, "fit", "initial_epoch", least=0)
        steps = _optional(steps_per_epoch, "fit", "steps_per_epoch")
        validation_steps = _optional(validation_steps, "fit", "validation_steps")
        if not isinstance(validation_freq, list | tuple | set | range):
            validation_freq = _positive(validation_freq, "fit", "validation_freq")
        if shuffle not in (True, False):
            raise ValueError(f"fit: expected shuffle to be True or False, got {shuffle!r}.")
        if not 0 <= (validation_split or 0) < 1:
            raise ValueError(f"fit: expected validation_split from 0 to 1, got {validation_split}.")
        if validation_split and validation_data is not None:
            raise ValueError("fit: expected validation_split or validation_data, got both.")
        if validation_split:
            (x, y, sample_weight), validation_data = self._split(
                x, y, sample_weight, validation_split
            )

        with contextlib.ExitStack() as stack:
            data = x, y, sample_weight
            source = stack.enter_context(
                self._source("train", "fit", data, batch_size, class_weight, epochs > 1)
            )
            validation = None
            if validation_data is not None:
                where = "fit: validation_data"
                data = unpack(
                    (validation_data,) if is_stream(validation_data) else validation_data, where
                )
                size = validation_batch_size or (None if is_stream(data[0]) else batch_size)
                held_out = stack.enter_context(self._source("test", where, data, size, reused=True))
                validation = passes.Validation(held_out, validation_steps, validation_freq)
            self.history = history = History()
            hooks = CallbackList(
                callbacks, self, verbose=verbose, epochs=epochs, steps=steps or source.steps
            )
            hooks.callbacks.append(history)
            history.model, history.params = self, hooks.params
            if verbose:
                print(f"Training on {source.runner.workspace.device}", flush=True)
            passes.Fit(self, source, steps, shuffle, hooks).run(
                initial_epoch, epochs, validation, verbose
            )
        return history

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """The loss; with metrics, a list of the loss and each of them."""
        self._compiled("evaluate")
        verbose, steps = verbosity(verbose, "evaluate"), _optional(steps, "evaluate", "steps")
        with self._source("test", "evaluate", (x, y, sample_weight), batch_size) as source:
            hooks = CallbackList(
                callbacks, self, verbose=verbose, epochs=1, steps=steps or source.steps
            )
            return _reported(passes.evaluate(self, source, steps, hooks, verbose), return_dict)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        verbose, steps = verbosity(verbose, "predict"), _optional(steps, "predict", "steps")
        with self._source("predict", "predict", (x, None, None), batch_size) as source:
            hooks = CallbackList(
                callbacks, self, verbose=verbose, epochs=1, steps=steps or source.steps
            )
            return passes.predict(self, source, steps, hooks, verbose)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        return self._on_batch("train", (x, y, sample_weight), class_weight, return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        return self._on_batch("test", (x, y, sample_weight), None, return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        return self.predict(x, batch_size=2**31, verbose=0)

    def profile(self, x: Any, y: Any = None, batch_size: int | None = None) -> Profile:
        """Time each kernel of a training step, or without `compile`, of a prediction.

        Print the result, or call its `save_chrome_trace(path)`. The model does not change.
        """
        with self._first_batch("profile", x, y, batch_size) as (runner, block):
            return runner.profile(block)

    @contextlib.contextmanager
    def _first_batch(
        self, where: str, x: Any, y: Any, batch_size: int | None
    ) -> Iterator[tuple[Runner, Block]]:
        mode = "train" if self.compiled else "predict"
        if y is not None:
            self._compiled(where)
        with self._source(mode, where, (x, y, None), batch_size) as source:
            with contextlib.closing(source.start()) as run:
                block = run.next_batch()
            yield source.runner, block

    def _on_batch(self, mode: str, data: Any, class_weight: Any, return_dict: bool) -> Any:
        where = f"{mode}_on_batch"
        self._compiled(where)
        with self._source(mode, where, data, 2**31, class_weight) as source, Run(self, mode) as run:
            run.claim_metrics(reset=True)
            source.start().advance()
            return _reported(run.results(), return_dict)

    def _compiled(self, where: str) -> Objectives:
        if self._objectives is None:
            raise ValueError(f"{where}: {self._where} is not compiled. Call compile() first.")
        return self._objectives

    def _split(self, x: Any, y: Any, weights: Any, share: float) -> tuple[Any, Any]:
        if is_stream(x):
            raise ValueError(
                "fit: validation_split needs arrays, got batches. Use validation_data."
            )
        examples = examples_of(self, "fit", x, y, weights)
        cut = math.floor(len(examples) * (1 - share))
        if cut in (0, len(examples)):
            raise ValueError(
                f"fit: validation_split={share} of {len(examples)} samples leaves one side empty."
            )
        return examples[:cut].nest, examples[cut:].nest

    @contextlib.contextmanager
    def _source(
        self,
        mode: str,
        where: str,
        data: tuple[Any, Any, Any],
        batch_size: int | None,
        class_weight: Any = None,
        reused: bool = False,
    ) -> Iterator[Source]:
        def checked(x: Any, y: Any, weights: Any) -> Examples:
            y, weights = (None, None) if mode == "predict" else (y, weights)
            return examples_of(self, where, x, y, weights, class_weight)

        size = _optional(batch_size, where, "batch_size") or 32
        runner_for = functools.partial(self._runner, mode, 2**31 if is_stream(data[0]) else size)
        source: Source
        if is_stream(data[0]):
            given = dict(y=data[1], sample_weight=data[2])
            for name in (name for name, value in given.items() if value is not None):
                raise ValueError(
                    f"{where}: x gives whole batches, so expected no {name}. Remove it."
                )
            source = StreamSource(data[0], checked, runner_for, where, batch_size)
        else:
            source = ArraySource(checked(*data), size, runner_for, reused)
        try:
            if source.runner.process_group.size > 1:
                # After a first batch the ranks stay equal, and a copy for each costs too much.
                is_in_step = where.endswith("_on_batch") and self._joined is source.runner
                start_together(self, source, where, copies_state=not is_in_step)
                self._joined = source.runner
            yield source
        finally:
            source.close()

    def _runner(self, mode: str, batch_size: int, examples: Examples) -> Runner:
        workspace = self._eager_plans.workspace
        with workspace.device.lock:
            if self._built_for is None:
                x = examples.nest[0]
                fields = map(Field.of, tree.flatten(x), examples.dtypes)
                batch = min(len(examples), batch_size)
                self._build_from(
                    tree.pack(x, (input_like((batch, *f.row_shape), f.dtype) for f in fields))
                )
            process_group = ALONE if mode == "predict" else current_process_group()
            key = mode, tree.outline(examples.nest)
            if key not in self._runners or self._runners[key].process_group is not process_group:
                step = traced_step(self, mode, examples.nest)
                self._runners[key] = runner = ModelRunner(
                    step, workspace, process_group=process_group
                )
                runner.model, runner.before_tracing = self, self._follow_changes
                runner.after_tracing = self._accept_changes
                runner.present = tree.map_leaves(lambda leaf: leaf is not None, examples.nest)
            self._follow_changes()
            return self._runners[key]

    def _follow_changes(self) -> None:
        """Make the steps that run from now on those of the model as it is now."""
        with self._eager_plans.workspace.device.lock:
            before, freezing = self._traced_as, self._accept_changes()
            if before != self._traced_as:
                self._joined = None
                for runner in self._runners.values():
                    runner.forget_plans()
            for runner in self._runners.values():
                runner.variant = freezing

    def _accept_changes(self) -> Any:
        """Also after a trace: what `call` itself adds to a list is no reason to trace again."""
        revisions, freezing = self._fingerprint()
        self._traced_as = revisions, self.optimizer and self.optimizer._settings
        return freezing

    def _build_from(self, inputs: Any) -> None:
        """Make every weight, by tracing a call that never runs."""
        if not self.built or not all(member.built for member in self._family()):
            takes_training = "training" in parameters_of(type(self).call)
            traces(Call(self, (inputs,), {"training": False} if takes_training else {}), self)

    def _count_inputs_and_outputs(self) -> tuple[int | None, int | None]:
        return None, None

    def _input_dtypes(self, x: Any) -> Any:
        return tree.map_leaves(lambda array: "float32" if array.dtype == "uint8" else None, x)

    def __getstate__(self) -> dict[str, Any]:
        """A copy plans its steps afresh."""
        return {**super().__getstate__(), "_runners": {}, "_joined": None, "_traced_as": None}


def _positive(value: Any, where: str, name: str, least: int = 1) -> int:
    is_whole_float = isinstance(value, float) and value.is_integer()
    number = int(value) if is_whole_float else as_integer(value, where, name)
    if number < least:
        raise ValueError(f"{where}: expected {name} to be at least {least}, got {value}.")
    return number


def _optional(value: Any, where: str, name: str) -> int | None:
    return None if value is None else _positive(value, where, name)


def _plain(value: Any) -> Any:
    value = value.numpy() if isinstance(value, Tensor) else value
    return value if getattr(value, "ndim", 0) else float(value)


def _reported(logs: Logs, return_dict: bool) -> Any:
    if return_dict:
        return logs
    return list(logs.values()) if len(logs) > 1 else logs["loss"]
