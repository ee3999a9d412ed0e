"""A cuda-convnet run: decides when to test, print and save, in its order and words."""

import contextlib
import itertools
import os
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._convnet import checkpoints
from crosstrain._convnet.batches import Cropper, DataFolder
from crosstrain._convnet.checkpoints import Checkpoint
from crosstrain._convnet.network import Network, Source
from crosstrain._convnet.options import Options, flag_of, with_full_paths
from crosstrain._convnet.trainer import Trainer
from crosstrain._files import followed
from crosstrain._jobs.progress import progress_bar
from crosstrain._jobs.signals import listening
from crosstrain._jobs.text import JobError, read_lines, suggest
from crosstrain._runtime.device import Device
from crosstrain._training.blocks import Block
from crosstrain._training.divergence import has_diverged
from crosstrain._training.prefetch import prefetched
from crosstrain._training.randomness import new_seed

_WIDTH = 55
_FOR_ONE_RUN = ("load_file", "save_file", "save_path", "test_only")


class Job:
    """`given` has the text of each flag on the command line, by its name in Options."""

    def __init__(self, given: dict[str, str], device: Device) -> None:
        self._device = device
        self._latest = _checkpoint_to_load(given)
        self._written = ""
        saved = checkpoints.read_checkpoint(self._latest) if self._latest else None
        flags = (saved.flags if saved else {"seed": str(new_seed())}) | with_full_paths(given)
        self._flags = {name: text for name, text in flags.items() if name not in _FOR_ONE_RUN}
        self._options = options = Options.parsed(flags)
        self._sources = self._read_sources(given, saved)
        self._folder = "" if options.test_only else self._prepare_folder()
        if options.test_only and not saved:
            raise JobError("--test-only needs a checkpoint. Give --load-file.")

        training = () if options.test_only else options.train_range
        self._data = data = DataFolder(
            options.data_path, itertools.chain(training, options.test_range)
        )
        self._cropper = cropper = self._make_cropper()
        self._mean = saved.arrays["mean"] if saved else data.mean(training)
        if self._mean.shape != data.image_shape:
            raise JobError(
                f"{options.data_path}: expected images of shape {self._mean.shape}, like those "
                f"that {self._latest} was trained on, got {data.image_shape}."
            )
        mini = min(options.mini, max(len(batch.labels) for batch in data.batches.values()))
        shape = mini, cropper.size, cropper.size, data.image_shape[2]
        network = Network(*self._sources, shape, data.classes, options.seed)
        if options.logreg_name and options.logreg_name not in network.cost_names:
            advice = suggest(options.logreg_name, network.cost_names)
            raise JobError(f"--logreg-name: unknown cost layer '{options.logreg_name}'. {advice}")
        self.trainer = Trainer(network, cropper.centre(self._mean), options.mini, device)
        self._done = 0  # data batches
        self._first_cost: float | None = None
        self._recent_tests: dict[int, NDArray[np.float64]] = {}
        if saved:
            self._restore(saved)

    def run(self) -> int:
        options, network = self._options, self.trainer.network
        for layer in network.layers:
            shape = "x".join(map(str, network.shapes.get(layer.name, ())))
            print(
                f"Initialized {layer.type} layer '{layer.name}'"
                + f", producing {shape}" * bool(shape)
            )
        print(f"Running on {self._device}")
        if options.test_only:
            self._test(options.test_range)
            return 0
        total = options.epochs * len(options.train_range)
        if self._done >= total:
            print(f"{self._latest} has finished epoch {options.epochs}. Raise --epochs to go on.")
            return 0
        print(f"Saving checkpoints to {self._folder}", flush=True)
        effects = {signal.SIGINT: "stop", signal.SIGTERM: "stop"}
        with (
            listening(effects) as requests,
            progress_bar("Batch", self._done, total) as show,
            contextlib.closing(prefetched(self._blocks(total), depth=1)) as blocks,
        ):
            for block in blocks:
                self._train(block, self._done / total)
                show(self._done)
                rounds, rest = divmod(self._done, options.test_freq)
                tested: Sequence[int] = ()
                if self._done == total or (not rest and not options.test_one):
                    tested = options.test_range
                elif not rest:
                    tested = [options.test_range[(rounds - 1) % len(options.test_range)]]
                if tested:
                    self._test(tested)
                if tested or requests.stop:
                    self._check_weights(tested, block)
                    self._save()
                if requests.stop:
                    break
        return requests.exit_status

    def _position(self, done: int) -> tuple[int, int]:
        """The epoch and the number of the data batch that comes after `done` others."""
        epochs, index = divmod(done, len(self._options.train_range))
        return epochs + 1, self._options.train_range[index]

    def _blocks(self, total: int) -> Iterator[Block]:
        for epoch, number in map(self._position, range(self._done, total)):
            images, labels = self._data.batches[number]
            generator = np.random.default_rng([self._options.seed, epoch, number])
            yield self.trainer.block(self._cropper.for_training(images, generator), labels)

    def _train(self, block: Block, progress: float) -> None:
        start, (epoch, number) = time.perf_counter(), self._position(self._done)
        means = self.trainer.train(block, progress) / block.rows
        seconds = time.perf_counter() - start
        heading = f"{epoch}.{number} ({progress:.2%})..."
        print(f"{heading} {self._costs(means)} ({seconds:.3f} sec)", flush=True)
        if not np.isfinite(means).all():
            raise self._diverged("the cost")
        if self._first_cost is None:
            self._first_cost = float(abs(means).max())
        self._done += 1

    def _test(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            images, labels = self._data.batches[number]
            block = self.trainer.block(self._cropper.for_testing(images), labels)
            self._recent_tests[number] = self.trainer.test(block)
        print(f"{'Test output':=^{_WIDTH}}\n{self._average(numbers)}")
        if not self._options.test_only:
            print(f"{'Averages':-^{_WIDTH}}\n{self._average(list(self._recent_tests))}")
        print("-" * _WIDTH)
        for weights in self.trainer.network.weights:
            size, step = (
                abs(weights.state[part].numpy()).mean() for part in ("value", "increment")
            )
            ratio = (
                ""
                if weights.role == "biases"
                else f" [{float(step) / float(size) if size > 0 else 0:e}]"
            )
            print(f"Layer '{weights.layer}' {weights.role}: {size:e} [{step:e}]{ratio}")

    def _average(self, numbers: Sequence[int]) -> str:
        cases = sum(len(self._data.batches[number].labels) for number in numbers)
        return self._costs(np.sum([self._recent_tests[number] for number in numbers], 0) / cases)

    def _costs(self, means: NDArray[Any]) -> str:
        rows = zip(self.trainer.network.cost_names, means, strict=True)
        return " ".join(f"{name}:  {', '.join(f'{x:.6f}' for x in row)}" for name, row in rows)

    def _check_weights(self, tested: Sequence[int], trained_on: Block) -> None:
        """The training cost is that of the weights before the last update, so it cannot tell."""
        batches = {number: self._data.batches[number] for number in tested}
        if batches and all(np.isfinite(images).all() for images, _ in batches.values()):
            costs = [self._recent_tests[n] / len(labels) for n, (_, labels) in batches.items()]
        else:
            costs = [self.trainer.test(trained_on) / trained_on.rows]
        if has_diverged(float(np.abs(costs).max()), self._first_cost or 0.0):
            raise self._diverged("the cost of the new weights")

    def _diverged(self, what: str) -> FloatingPointError:
        kept = f"The last good checkpoint is {self._latest}." if self._latest else "None was saved."
        return FloatingPointError(
            f"{what} is no longer finite, so training stops. {kept} Lower epsW and epsB."
        )

    def _save(self) -> None:
        arrays = {"mean": self._mean}
        for weights in self.trainer.network.weights:
            for variable in weights.state.values():
                arrays[variable.name] = weights.layout.array_out(variable.numpy())
                if not np.isfinite(arrays[variable.name]).all():
                    raise self._diverged(variable.name)
        epoch, number = self._position(self._done - 1)
        definition, parameters = (source.lines for source in self._sources)
        steps = int(self.trainer.optimizer.steps.numpy())
        path = os.path.join(self._folder, f"{epoch}.{number}")
        checkpoint = Checkpoint(self._flags, definition, parameters, epoch, number, steps, arrays)
        checkpoints.write_checkpoint(path, checkpoint)
        if self._written:
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._written)
        self._latest = self._written = path
        print(f"{'-' * _WIDTH}\nSaved checkpoint to {path}\n{'=' * _WIDTH}", flush=True)

    def _restore(self, saved: Checkpoint) -> None:
        for weights in self.trainer.network.weights:
            for part, variable in weights.state.items():
                array = saved.arrays.get(variable.name)
                if array is not None and array.shape == weights.layout.shape:
                    variable.assign(weights.layout.array_in(array))
                elif part != "gradients":  # which only an updatePeriod has, and that may be new
                    raise JobError(
                        f"{self._latest}: expected {variable.name} of shape {weights.layout.shape}."
                        " Keep the crop size that it was trained with."
                    )
        self.trainer.optimizer.steps.assign(saved.steps)
        numbers = self._options.train_range
        in_epoch = min(max(saved.batch - numbers.start + 1, 0), len(numbers))
        self._done = (saved.epoch - 1) * len(numbers) + in_epoch

    def _read_sources(
        self, given: dict[str, str], saved: Checkpoint | None
    ) -> tuple[Source, Source]:
        """A resumed run keeps its definition, and reads its parameters again if they are there."""
        paths = self._options.layer_def, self._options.layer_params
        if saved and "layer_def" not in given:
            definition = saved.definition
        else:
            definition = read_lines(paths[0], "the layer definitions")
        if saved and definition != saved.definition:
            raise JobError(
                f"{paths[0]}: differs from the definition in {self._latest}. Leave out "
                f"{flag_of('layer_def')} to resume, or choose another folder to start afresh."
            )
        if saved and "layer_params" not in given and not os.path.exists(paths[1]):
            print(f"{paths[1]} is gone, so the checkpoint's copy of it is used.")
            parameters = saved.parameters
        else:
            parameters = read_lines(paths[1], "the layer parameters")
        return Source(paths[0], definition), Source(paths[1], parameters)

    def _prepare_folder(self) -> str:
        """Fails now rather than after the training. The folder itself waits for a checkpoint."""
        options = self._options
        if options.save_file:
            folder = options.save_file
        elif options.save_path:
            folder = os.path.join(options.save_path, time.strftime("ConvNet__%Y-%m-%d_%H.%M.%S"))
            folder += f"_{os.getpid()}" if os.path.exists(folder) else ""
        elif self._latest:
            folder = os.path.dirname(self._latest) or "."
        else:
            raise JobError("Give --save-path: where to make the folder of checkpoints.")
        existing = followed(folder) if os.path.exists(folder) else followed(folder).parent
        try:
            os.makedirs(existing, exist_ok=True)
            tempfile.TemporaryFile(dir=existing).close()
        except OSError as error:
            raise JobError(f"{folder}: cannot write checkpoints ({error.strerror}).") from None
        return folder

    def _make_cropper(self) -> Cropper:
        options, side = self._options, self._data.image_shape[0]
        is_first_version = options.data_provider == "cifar-cropped"
        size = options.inner_size or side - 2 * options.crop_border * is_first_version
        if not 1 <= size <= side:
            raise JobError(f"Expected a crop from 1 to the images' size, {side}, got {size}.")
        views = (10 if is_first_version else 9) if options.multiview_test else 1
        return Cropper(side, size, is_first_version or options.inner_size > 0, views)


def _checkpoint_to_load(given: dict[str, str]) -> str:
    if given.get("load_file"):
        return checkpoints.find_checkpoint(given["load_file"])
    folder = given.get("save_file", "")
    return (os.path.isdir(folder) and checkpoints.latest_in(folder)) or ""
