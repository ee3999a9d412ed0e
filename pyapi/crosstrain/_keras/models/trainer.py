"""A model's `fit`, `evaluate` and `predict`."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from crosstrain._graph.ops.arguments import as_integer
from crosstrain._keras import memory
from crosstrain._keras.callbacks.base import CallbackList, History, Logs
from crosstrain._keras.data.examples import examples_of
from crosstrain._keras.data.kinds import Data, recognised, recognised_whole
from crosstrain._keras.data.streams import Order
from crosstrain._keras.models import limits, passes
from crosstrain._keras.models.planning import Planning
from crosstrain._keras.progress import verbosity
from crosstrain._keras.runs.run import Position, Run, StopFlag, own_run
from crosstrain._plan.profile import Profile
from crosstrain._training.blocks import Block
from crosstrain._training.randomness import SeedGenerator
from crosstrain._training.runner import Runner

_ONE_BATCH = 2**31


class Trainer(Planning):
    _untracked = Planning._untracked | {
        *("stop_training", "stop_evaluating", "stop_predicting", "history")
    }
    stop_training = StopFlag("train")
    stop_evaluating = StopFlag("test")
    stop_predicting = StopFlag("predict")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.history: History | None = None
        self.stop_training = self.stop_evaluating = self.stop_predicting = False
        self._shuffling = SeedGenerator(name="shuffling")

    @property
    def _position(self) -> Position:
        """Of the `fit` that this thread is in."""
        run = own_run(self, "train")
        return run.position if run else Position()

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
        """Train the model, by running `train_step` on each batch. `compile` comes first.

        Args:
            x: The inputs: an array with a row for each sample, or a list or a dict of such arrays.
                Or whole batches, each x, (x, y) or (x, y, sample_weight), from a `data.Dataset`,
                a `utils.PyDataset`, a generator, a PyTorch `DataLoader` or a `tf.data.Dataset`.
            y: The targets, with a row for each sample, nested like the model's outputs.
            batch_size: The samples in each step; 32 by default. Only for arrays.
            epochs: The number of the last pass over the data.
            verbose: 0 prints nothing, 1 a progress bar, and 2 a line for each epoch.
            callbacks: A list of `callbacks.Callback`s.
            validation_split: The share of the arrays' last rows to hold out for validation.
            validation_data: (x, y), (x, y, sample_weight) or batches, to evaluate after an epoch.
            shuffle: Whether each epoch takes arrays' rows, or a `PyDataset`'s batches, in a new
                order. Other data sets shuffle themselves.
            class_weight: A dict from class numbers to the weights of their samples in the loss.
            sample_weight: A weight for each sample, or for each step of each sequence.
            initial_epoch: How many epochs have been run already.
            steps_per_epoch: The batches in an epoch; by default, all. Endless data needs it.
            validation_steps: The batches in a validation; by default, all.
            validation_batch_size: By default, `batch_size`.
            validation_freq: Validate after every so many epochs, or after those in a list.

        Returns:
            A `History`, whose `history` maps each figure's name to its value after each epoch.

        >>> x = np.random.default_rng(0).normal(size=(256, 2))
        >>> model = keras.Sequential([layers.Dense(1)])
        >>> model.compile(keras.optimizers.SGD(0.2), "mse")
        >>> history = model.fit(x, x @ [2.0, -1.0], epochs=4, validation_split=0.25, verbose=0)
        >>> sorted(history.history), model.get_weights()[0].round(1).ravel().tolist()
        (['loss', 'val_loss'], [2.0, -1.0])
        """
        self._compiled("fit")
        if self.optimizer is None and not self._has_own_step("train"):
            raise ValueError("fit: expected an optimizer, got None. Give compile() one.")
        verbose = verbosity(verbose, "fit")
        epochs = _positive(epochs, "fit", "epochs", least=0)
        epochs = limits.capped("max_epochs", epochs) or epochs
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
        data = recognised("fit", x, y, sample_weight)
        held_out: Data | None = None
        if validation_split:
            is_stock = not self._has_own_step("train")
            checked = functools.partial(examples_of, self, "fit", is_stock=is_stock)
            data, held_out = data.split(checked, validation_split)
        elif validation_data is not None:
            held_out = recognised_whole("fit: validation_data", validation_data)
        _check_end(data, steps, "steps_per_epoch")
        size = _optional(batch_size, "fit", "batch_size")

        with contextlib.ExitStack() as stack:
            source = stack.enter_context(
                self._source("train", data, size, class_weight, epochs > 1)
            )
            steps = limits.capped("max_steps_per_epoch", steps or source.steps) or steps
            validation = None
            if held_out is not None:
                _check_end(held_out, validation_steps, "validation_steps")
                own_size = _optional(validation_batch_size, "fit", "validation_batch_size")
                size = own_size or (None if held_out.is_batched else size)
                other = stack.enter_context(self._source("test", held_out, size, reused=True))
                cap = limits.capped("max_steps_per_epoch", validation_steps or other.steps)
                validation = passes.Validation(other, cap or validation_steps, validation_freq)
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
        """The loss on some data; with metrics, a list of the loss and each of them.

        It runs `test_step` on each batch, or on the first `steps`. The other arguments are as in
        `fit`. With `return_dict`, the figures come by name.

        >>> model = keras.Sequential([layers.Rescaling(2.0)])
        >>> model.compile(loss="mse", metrics=["mae"])
        >>> model.evaluate(np.ones((8, 1)), np.zeros((8, 1)), verbose=0, return_dict=True)
        {'loss': 4.0, 'mae': 2.0}
        """
        self._compiled("evaluate")
        verbose, steps = verbosity(verbose, "evaluate"), _optional(steps, "evaluate", "steps")
        data = recognised("evaluate", x, y, sample_weight)
        _check_end(data, steps, "steps")
        with self._source("test", data, _optional(batch_size, "evaluate", "batch_size")) as source:
            hooks = CallbackList(
                callbacks, self, verbose=verbose, epochs=1, steps=steps or source.steps
            )
            logs = passes.evaluate(self, source, steps, hooks, verbose)
        return self._reported("test", logs, return_dict)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """The model's outputs for all the samples, as NumPy arrays that are nested like them.

        It runs `predict_step` on each batch, or on the first `steps`. The other arguments are as
        in `fit`. For one small batch in a loop, `model(x)` costs less.

        >>> keras.Sequential([layers.Dense(3)]).predict(np.ones((100, 5)), verbose=0).shape
        (100, 3)
        """
        verbose, steps = verbosity(verbose, "predict"), _optional(steps, "predict", "steps")
        data, size = recognised("predict", x), _optional(batch_size, "predict", "batch_size")
        _check_end(data, steps, "steps")
        with self._source("predict", data, size) as source:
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
        """Make one training step on all these samples, and report it as `evaluate` does."""
        return self._on_batch("train", (x, y, sample_weight), class_weight, return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """`evaluate` on all these samples as one batch, without callbacks."""
        return self._on_batch("test", (x, y, sample_weight), None, return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        """`predict` on all these samples as one batch."""
        return self.predict(x, batch_size=_ONE_BATCH, verbose=0)

    def profile(self, x: Any, y: Any = None, batch_size: int | None = None) -> Profile:
        """Time each kernel of a training step, or without `compile`, of a prediction.

        Print the result, or call its `save_chrome_trace(path)`. The model does not change.
        """
        with self._first_batch("profile", x, y, batch_size) as (runner, block):
            return runner.profile(block)

    def memory_needed(
        self, x: Any, y: Any = None, batch_size: int | None = None, *, available: Any = None
    ) -> memory.MemoryNeeded:
        """Will it fit? The memory of a training step, or without `compile`, of a prediction.

        Nothing is allocated, and the model does not change. The data only shows its shapes, so one
        sample is enough. `available` is a number of bytes, in place of what the device has free.
        If the step does not fit, the result lists changes under which it would.

        >>> model = keras.Sequential([keras.Input((256,)), layers.Dense(1024, use_bias=False)])
        >>> needed = model.memory_needed(np.ones((1, 256)), batch_size=64)
        >>> needed.weights, needed.fits
        (1048576, True)
        """
        return memory.memory_needed(self, x, y, batch_size, available)

    @contextlib.contextmanager
    def _first_batch(
        self, where: str, x: Any, y: Any, batch_size: int | None
    ) -> Iterator[tuple[Runner, Block]]:
        mode = "train" if self.compiled else "predict"
        if y is not None:
            self._compiled(where)
        if self.run_eagerly:
            raise ValueError(f"{where}: with run_eagerly there is no plan. Compile without it.")
        size = _optional(batch_size, where, "batch_size")
        with self._source(mode, recognised(where, x, y), size) as source:
            with contextlib.closing(source.start(passes.unshuffled(self))) as run:
                block = run.next_batch()
            yield source.runner, block

    def _on_batch(self, mode: str, batch: Any, class_weight: Any, return_dict: bool) -> Any:
        data = recognised(f"{mode}_on_batch", *batch)
        self._compiled(data.where)
        with (
            self._source(mode, data, _ONE_BATCH, class_weight) as source,
            Run(source.runner, mode) as run,
        ):
            run.claim_metrics(reset=True)
            source.start(Order()).advance()
            return self._reported(mode, run.results(), return_dict)

    def _reported(self, mode: str, logs: Logs, return_dict: bool) -> Any:
        if return_dict:
            return logs
        if self._has_own_step(mode):  # Keras's order, since scripts unpack the list
            known = [name for name in self.metrics_names if name in logs]
            logs = {name: logs[name] for name in (*known, *sorted(logs))}
        values = list(logs.values())
        return values[0] if len(values) == 1 else values


def _check_end(data: Data, steps: int | None, name: str) -> None:
    if data.is_endless and steps is None:
        raise ValueError(f"{data.where}: the data repeats for ever, so expected {name}. Give it.")


def _positive(value: Any, where: str, name: str, least: int = 1) -> int:
    is_whole_float = isinstance(value, float) and value.is_integer()
    number = int(value) if is_whole_float else as_integer(value, where, name)
    if number < least:
        raise ValueError(f"{where}: expected {name} to be at least {least}, got {value}.")
    return number


def _optional(value: Any, where: str, name: str) -> int | None:
    return None if value is None else _positive(value, where, name)
