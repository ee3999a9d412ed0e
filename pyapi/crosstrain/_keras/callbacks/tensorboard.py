"""Event files for TensorBoard, through its own writer, with Keras's folders and tags."""

import os
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from crosstrain._extras import required
from crosstrain._files import make_folder
from crosstrain._keras import checks
from crosstrain._keras.callbacks.base import Callback, Logs
from crosstrain._keras.connections import steps_of
from crosstrain._keras.saving.files import FilePath
from crosstrain._training.process_group import current_process_group

_BUCKETS = 30


class TensorBoard(Callback):
    """Writes the logs after each epoch, and with `update_freq=N`, after every N batches too.

    Every `histogram_freq` epochs it adds a histogram of each weight. Of several ranks, only the
    first writes.
    """

    def __init__(
        self,
        log_dir: FilePath = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        write_images: bool = False,
        write_steps_per_second: bool = False,
        update_freq: Any = "epoch",
        profile_batch: Any = 0,
        embeddings_freq: int = 0,
        embeddings_metadata: Any = None,
    ) -> None:
        checks.only_default(self, "write_images", write_images, False)
        checks.only_default(self, "profile_batch", profile_batch, 0)
        checks.only_default(self, "embeddings_freq", embeddings_freq, 0)
        checks.only_default(self, "embeddings_metadata", embeddings_metadata, None)
        self.update_freq = 1 if update_freq == "batch" else update_freq
        if self.update_freq != "epoch":
            self.update_freq = checks.count(self, "update_freq", self.update_freq)
        self.histogram_freq = histogram_freq and checks.count(
            self, "histogram_freq", histogram_freq
        )
        self.log_dir = os.fspath(log_dir)
        self.write_graph, self.write_steps_per_second = write_graph, write_steps_per_second
        self._writers: dict[str, Any] = {}
        self._is_fitting = False
        self._started, self._steps_before = 0.0, 0
        _library("summary.writer.event_file_writer")

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._close()
        self._is_fitting = True
        if self.write_graph:
            self._write("train", 0, graph_def=_graph(self.model))
        self._write_scalars("train", 0, "", {})  # a folder that cannot be written fails at once

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._started, self._steps_before = time.perf_counter(), self._steps_done()

    def _batches_until_needed(self, mode: str) -> int | None:
        if self._overrides_batch_hooks(mode, TensorBoard):
            return 1
        if mode != "train" or self.update_freq == "epoch":
            return None
        return int(self.update_freq - self._steps_done() % self.update_freq)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if self.update_freq != "epoch" and self._steps_done() % self.update_freq == 0:
            self._write_scalars("train", self._steps_done(), "batch_", logs or {})

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        if self.model.optimizer is not None:
            logs = self._learning_rates() | logs
        if self.write_steps_per_second:
            steps = self._steps_done() - self._steps_before
            logs["steps_per_second"] = steps / (time.perf_counter() - self._started)
        held_out = {name[4:]: logs.pop(name) for name in list(logs) if name.startswith("val_")}
        self._write_scalars("train", epoch, "epoch_", logs)
        if held_out:
            self._write_scalars("validation", epoch, "epoch_", held_out)
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            values = [
                dict(tag=f"{weight.path}/histogram", histo=_histogram(weight.numpy()))
                for weight in self.model.weights
            ]
            self._write("train", epoch, summary=dict(value=values))
        for writer in self._writers.values():
            writer.flush()

    def on_test_end(self, logs: Logs | None = None) -> None:
        named = {f"{name}_vs_iterations": value for name, value in (logs or {}).items()}
        self._write_scalars("validation", self._steps_done(), "evaluation_", named)
        if not self._is_fitting:
            self._close()

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._is_fitting = False
        self._close()

    def _on_train_error(self) -> None:
        TensorBoard.on_train_end(self)

    def _steps_done(self) -> int:
        optimizer = self.model.optimizer
        return 0 if optimizer is None else int(optimizer._iterations)

    def _write_scalars(self, run: str, step: int, prefix: str, logs: Mapping[str, Any]) -> None:
        values = []
        for name, value in logs.items():
            array = np.asarray(value)
            for index, number in enumerate(array.ravel() if array.dtype.kind in "biuf" else ()):
                tag = f"{prefix}{name}/{index}" if array.size > 1 else f"{prefix}{name}"
                values.append(dict(tag=tag, simple_value=float(number)))
        self._write(run, step, summary=dict(value=values))

    def _write(self, run: str, step: int, **content: Any) -> None:
        if current_process_group().rank:
            return
        if run not in self._writers:
            writers = _library("summary.writer.event_file_writer")
            make_folder(folder := os.path.join(self.log_dir, run))
            self._writers[run] = writers.EventFileWriter(folder)
        event = _library("compat.proto.event_pb2").Event(
            wall_time=time.time(), step=step, **content
        )
        self._writers[run].add_event(event)

    def _close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()


def _library(module: str) -> Any:
    return required(f"tensorboard.{module}", "tensorboard", "The TensorBoard callback")


def _graph(model: Any) -> bytes:
    steps = steps_of(model, expand_nested=True)
    taken: dict[str, None] = {}
    for index, step in enumerate(steps):
        taken[f"{step.name}_call_{index}" if step.name in taken else step.name] = None
    names = list(taken)
    nodes = [
        dict(name=name, op=step.kind, input=[names[source] for source in step.sources])
        for name, step in zip(names, steps, strict=True)
    ]
    return bytes(_library("compat.proto.graph_pb2").GraphDef(node=nodes).SerializeToString())


def _histogram(array: Any) -> dict[str, Any]:
    values = array[np.isfinite(array)].astype(np.float64)
    counts, edges = np.histogram(values, _BUCKETS)
    return dict(
        # TensorBoard draws the outermost buckets out to these. NumPy widens a range of one value.
        min=values.min() if values.size else 0.0,
        max=values.max() if values.size else 0.0,
        num=values.size,
        sum=values.sum(),
        sum_squares=values @ values,
        bucket_limit=edges[1:].tolist(),
        bucket=counts.tolist(),
    )
