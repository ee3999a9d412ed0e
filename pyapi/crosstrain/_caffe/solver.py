"""`caffe train`: decides when to test, log and snapshot, in Caffe's order and words."""

import collections
import math
import time
from collections.abc import Sequence

import numpy as np

from crosstrain._caffe import log, rates, schema, snapshots
from crosstrain._caffe.data.feed import Feed
from crosstrain._caffe.data.streams import RecordStream
from crosstrain._caffe.network import Network
from crosstrain._caffe.passes import Forward, Means, Stretch, Training, Trial, named_values
from crosstrain._caffe.settings import Settings
from crosstrain._caffe.updates import SOLVERS
from crosstrain._caffe.weights import check_fits_message, load_weights, save_weights
from crosstrain._jobs.progress import progress_bar
from crosstrain._jobs.signals import Requests
from crosstrain._jobs.text import JobError
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Device
from crosstrain._training.divergence import has_diverged
from crosstrain._training.process_group import current_process_group
from crosstrain._training.randomness import new_seed


class Solver:
    def __init__(
        self,
        settings: Settings,
        device: Device,
        weights: Sequence[str] = (),
        snapshot: str = "",
        compute_dtype: str = "float32",
    ) -> None:
        self._solver = solver = settings.solver
        state = snapshots.read_state(snapshot) if snapshot else None
        seed = solver.random_seed if solver.random_seed >= 0 else new_seed()
        if state and state.continuation:
            seed = state.continuation.seed
        self.iteration = state.iteration if state else 0
        self._current = process_group = current_process_group()
        seed = process_group.from_first("choosing a seed", seed)
        self._as_hdf5 = schema.enum_name(solver, "snapshot_format") == "HDF5"
        self._recent_losses: collections.deque[float] = collections.deque(
            maxlen=solver.average_loss
        )
        self._latest_snapshot = snapshot
        self._snapshot_iteration = -1
        self._first_loss: float | None = None

        self.network = network = Network(settings.training_net(), seed, compute_dtype=compute_dtype)
        tests = [Network(definition, seed, network) for definition in settings.test_nets()]
        for each in (network, *tests):
            describe(each)
            if device.uses_host_memory:
                each.check_memory(2 + SOLVERS[solver.type])
        self._prepare_snapshots(settings)
        for path in [state.weights_path] if state else weights:
            if not state:
                log.info("caffe.cpp:155", f"Finetuning from {path}")
            load_weights(path, network, *tests)

        self._workspace = workspace = Workspace(device)
        steps = max(solver.max_iter - self.iteration, 0) * solver.iter_size
        feed = Feed(network.streams, device, steps, process_group.size)
        self._training = Training(network, feed, workspace, solver)
        rounds = self._tests_before(solver.max_iter + 1) - self._tests_before(self.iteration)
        self._tests = [
            Forward(test, Feed(test.streams, device, rounds * count), workspace)
            for test, count in zip(tests, solver.test_iter, strict=True)
        ]
        log.info("solver.cpp:56", f"Solver scaffolding done. The random seed is {seed}.")
        if state:
            log.info("caffe.cpp:242", f"Resuming from {snapshot}")
            self._resume(snapshot, state)
        self._trial: Trial | None = None
        if steps and not process_group.rank:
            self._trial = Trial(network, feed, self.iteration * solver.iter_size, workspace)
        counts = [
            stream.records.count for stream in feed.streams if isinstance(stream, RecordStream)
        ]
        size = sum(parameter.size for parameter in network.parameters)
        process_group.agree(
            f"iteration {self.iteration} of {size:,} weights on {counts} records", None
        )
        process_group.broadcast([parameter.variable for parameter in network.parameters])

    def solve(self, requests: Requests) -> None:
        solver = self._solver
        log.info("caffe.cpp:248", "Starting Optimization")
        log.info("solver.cpp:272", f"Solving {self.network.name}")
        log.info("solver.cpp:273", f"Learning Rate Policy: {solver.lr_policy}")
        self._displayed = self.iteration, time.perf_counter()
        with (
            progress_bar("Iteration", self.iteration, solver.max_iter) as show,
            self._training.running(range(self.iteration, solver.max_iter)),
        ):
            while self.iteration < solver.max_iter and not self._stops(requests):
                if self._is_due(solver.test_interval) and (
                    self.iteration or solver.test_initialization
                ):
                    self._test(requests)
                    if self._stops(requests):
                        break
                for stretch in self._training.advance(self._steps_to_next_event()):
                    self._report(stretch)
                show(self.iteration)
                if self._is_due(solver.snapshot) or requests.snapshot:
                    requests.snapshot = False
                    self._snapshot()
        stops = self._stops(requests)
        if solver.snapshot_after_train or stops:
            self._snapshot()
        if stops:
            log.info("solver.cpp:294", "Optimization stopped early.")
            return
        if self._is_due(solver.display):
            self._report_closing_loss()
        if self._is_due(solver.test_interval):
            self._test(requests)
        log.info("solver.cpp:315", "Optimization Done.")

    def _stops(self, requests: Requests) -> bool:
        """A signal reaches each rank at its own time, so they decide together."""
        return any(self._current.agree("a look at the signals", requests.stop))

    def _is_due(self, interval: int) -> bool:
        return interval > 0 and self.iteration % interval == 0

    def _steps_to_next_event(self) -> int:
        solver, now = self._solver, self.iteration
        waits = [n - now % n for n in (solver.test_interval, solver.snapshot) if n]
        if solver.display:  # a line is about the iteration that has just run
            waits.append(-now % solver.display + 1)
        return min([*waits, solver.max_iter - now])

    def _tests_before(self, iteration: int) -> int:
        solver = self._solver
        if not solver.test_interval or not iteration:
            return 0
        return (iteration - 1) // solver.test_interval + solver.test_initialization

    def _report(self, stretch: Stretch) -> None:
        solver, drops = self._solver, rates.drops(self._solver)
        assert stretch.rates is not None
        for row, loss in enumerate(stretch.losses.tolist()):
            now, is_shown = self.iteration, self._is_due(solver.display)
            self._note_loss(loss)
            if is_shown:
                self._display([output[row] for output in stretch.outputs])
            if now in drops:
                step = drops.index(now) + 1
                log.info("sgd_solver.cpp:46", f"MultiStep Status: Iteration {now}, step = {step}")
            if is_shown:
                log.info("sgd_solver.cpp:105", f"Iteration {now}, lr = {stretch.rates[row]:g}")
            if stretch.norms is not None and (norm := stretch.norms[row]) > solver.clip_gradients:
                log.info(
                    "sgd_solver.cpp:92",
                    f"Gradient clipping: scaling down gradients (L2 norm {norm:g} > "
                    f"{solver.clip_gradients:g}) by scale factor {solver.clip_gradients / norm:g}",
                )
            self.iteration += 1

    def _note_loss(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._diverged(f"the loss is {loss}")
        if self._first_loss is None:
            self._first_loss = loss
        self._recent_losses.append(loss)

    @property
    def _smoothed_loss(self) -> float:
        return math.fsum(self._recent_losses) / len(self._recent_losses)

    def _display(self, outputs: list[np.ndarray]) -> None:
        since, start = self._displayed
        self._displayed = self.iteration, time.perf_counter()
        seconds = self._displayed[1] - start
        log.info(
            "solver.cpp:218",
            f"Iteration {self.iteration} ({(self.iteration - since) / seconds:g} iter/s, "
            f"{seconds:g}s/{self._solver.display} iters), loss = {self._smoothed_loss:g}",
        )
        for index, score in enumerate(named_values(self.network, outputs)):
            log.info("solver.cpp:237", f"    Train net output #{index}: {log.scored(*score)}")

    def _report_closing_loss(self) -> None:
        feed, step = self._training.feed, self.iteration * self._solver.iter_size
        closing = Forward(self.network, feed, self._workspace)
        (stretch,) = closing.stretches(range(step, step + 1))
        self._note_loss(float(stretch.losses[0]))
        log.info("solver.cpp:310", f"Iteration {self.iteration}, loss = {self._smoothed_loss:g}")

    def _test(self, requests: Requests) -> None:
        if self._current.rank:  # as in Caffe, the first alone tests
            return
        done = self._tests_before(self.iteration)
        for number, (test, count) in enumerate(
            zip(self._tests, self._solver.test_iter, strict=True)
        ):
            log.info("solver.cpp:330", f"Iteration {self.iteration}, Testing net (#{number})")
            if not count:
                continue
            means = Means()
            for stretch in test.stretches(range(done * count, (done + 1) * count)):
                if requests.stop:
                    log.info("solver.cpp:379", "Test interrupted.")
                    return
                means.add(stretch)
            if self._solver.test_compute_loss:
                log.info("solver.cpp:384", f"Test loss: {means.loss:g}")
            for index, score in enumerate(named_values(test.network, means.outputs)):
                log.info("solver.cpp:397", f"    Test net output #{index}: {log.scored(*score)}")

    def _diverged(self, symptom: str) -> FloatingPointError:
        kept = "No snapshot was written."
        if self._latest_snapshot:
            kept = f"The last good snapshot is {self._latest_snapshot}."
        return FloatingPointError(
            f"Iteration {self.iteration}: {symptom}. {kept} Lower base_lr, set clip_gradients, or "
            "check the data."
        )

    def _prepare_snapshots(self, settings: Settings) -> None:
        solver = self._solver
        if (solver.snapshot or solver.snapshot_after_train) and not self._current.rank:
            place = settings.place.at("snapshot_prefix")
            try:
                snapshots.prepare_folder(solver.snapshot_prefix)
            except ValueError as error:
                raise place.error(str(error)) from None
            if not self._as_hdf5:
                size = sum(parameter.size for parameter in self.network.parameters)
                check_fits_message(str(place), size * SOLVERS[solver.type])

    def _check_state(self, history: Sequence[np.ndarray]) -> None:
        """An update ruins the state an iteration before the loss shows it."""
        for parameter in self.network.parameters:
            if not np.isfinite(parameter.variable.numpy()).all():
                raise self._diverged(f"the parameter {parameter.name} is no longer finite")
        if not all(np.isfinite(array).all() for array in history):
            raise self._diverged("the solver's history is no longer finite")
        if self._trial and has_diverged(loss := self._trial.loss(), self._first_loss or 0.0):
            raise self._diverged(f"the new weights give a loss of {loss:g}")

    def _snapshot(self) -> None:
        if self._snapshot_iteration == self.iteration or self._current.rank:
            return
        solver, feed = self._solver, self._training.feed
        self._check_state(history := self._training.optimizer.history())
        suffix, kind = (".h5", "HDF5") if self._as_hdf5 else ("", "binary proto")
        stem = f"{solver.snapshot_prefix}_iter_{self.iteration}"
        weights_path, path = f"{stem}.caffemodel{suffix}", f"{stem}.solverstate{suffix}"
        log.info("solver.cpp:447", f"Snapshotting to {kind} file {weights_path}")
        save_weights(weights_path, self.network, self._as_hdf5)
        continuation = schema.Continuation(
            seed=self.network.seed,
            layer=[stream.name for stream in feed.streams],
            position=[feed.position(s, self.iteration * solver.iter_size) for s in feed.streams],
            recent_loss=self._recent_losses,
        )
        if scaling := self._training.optimizer.scaling:
            continuation.loss_scale = scaling.scale.numpy().item()
            continuation.finite_steps = scaling.finite_steps.numpy().item()
        step = rates.steps_before(solver, self.iteration)
        log.info("sgd_solver.cpp:273", f"Snapshotting solver state to {kind} file {path}")
        state = snapshots.State(self.iteration, weights_path, history, step, continuation)
        snapshots.write_state(path, state, self._as_hdf5)
        self._latest_snapshot, self._snapshot_iteration = path, self.iteration

    def _resume(self, path: str, state: snapshots.State) -> None:
        try:
            self._training.optimizer.restore(state.history, state.iteration)
        except ValueError as error:
            raise JobError(f"{path}: {error} To take only its weights, use --weights.") from None
        feed, saved = self._training.feed, state.continuation
        if saved:
            self._recent_losses.extend(filter(math.isfinite, saved.recent_loss))
        scaling = self._training.optimizer.scaling
        if saved and scaling and 0 < saved.loss_scale < math.inf:
            scaling.scale.assign(saved.loss_scale)
            scaling.finite_steps.assign(saved.finite_steps)
        # Otherwise the place in the data follows from the iteration, at today's batch size.
        if saved and list(saved.layer) == [stream.name for stream in feed.streams]:
            step = self.iteration * self._solver.iter_size
            for stream, position in zip(feed.streams, saved.position, strict=True):
                feed.offsets[stream] = position - step * feed.ranks * stream.batch_size


def describe(network: Network) -> None:
    for top in network.tops:
        shape = network.shapes.get(top.name, ())
        log.info(
            "net.cpp:129",
            f"{top.layer.name} -> {top.name or '(automatic)'}, Top shape: "
            f"{''.join(f'{extent} ' for extent in shape)}({math.prod(shape)})",
        )
    for name in network.outputs:
        log.info("net.cpp:242", f"This network produces output {name}")
    log.info("net.cpp:255", "Network initialization done.")
