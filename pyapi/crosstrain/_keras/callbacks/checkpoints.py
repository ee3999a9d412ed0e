"""Callbacks that save the model while it trains."""

import dataclasses
import os
import string
import warnings
from pathlib import Path
from typing import Any

from crosstrain._files import followed, make_folder, remove_drafts
from crosstrain._keras.callbacks.base import Callback, Logs
from crosstrain._keras.callbacks.monitors import Monitor
from crosstrain._keras.cloning import to_json
from crosstrain._keras.figures import one_number, unwrapped
from crosstrain._keras.runs.health import fault_of
from crosstrain._keras.runs.run import own_turn
from crosstrain._keras.saving.files import FilePath, check_name
from crosstrain._training.process_group import announce, current_process_group
from crosstrain._training.randomness import global_generator


class _Periodic(Callback):
    """Calls `_save` after each epoch, or after every `save_freq` batches."""

    _keeps_state = True

    def _set_frequency(self, save_freq: Any) -> None:
        if save_freq != "epoch" and not (isinstance(save_freq, int) and save_freq > 0):
            raise ValueError(
                f"{type(self).__name__}: expected save_freq to be 'epoch' or a number of batches, "
                f"got {save_freq!r}."
            )
        self.save_freq = save_freq
        self._epoch = self._step = self._unsaved = 0

    def _save(self, logs: Logs) -> None:
        raise NotImplementedError

    def _batches_until_needed(self, mode: str) -> int | None:
        if self._overrides_batch_hooks(mode, _Periodic):
            return 1
        return (
            None if mode != "train" or self.save_freq == "epoch" else self.save_freq - self._unsaved
        )

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch, self._step = epoch, self.model._position.step

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._unsaved += batch + 1 - self._step
        self._step = batch + 1
        if self.save_freq != "epoch" and self._unsaved >= self.save_freq:
            self._unsaved = 0
            self._save(logs or {})

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.save_freq == "epoch":
            self._save(logs or {})

    def _is_sound(self, logs: Logs) -> bool:
        if fault := fault_of(self.model, logs):
            warnings.warn(
                f"{type(self).__name__}: {fault} in epoch {self._epoch + 1}, so no file is "
                "written, and any earlier one is kept.",
                stacklevel=2,
            )
        return not fault


class ModelCheckpoint(_Periodic, Monitor):
    """Saves the model while it trains.

    Args:
        filepath: it may use the logs and the epoch, as in "{epoch:02d}-{val_loss:.2f}.keras".
        monitor: the name of the figure in the logs.
        verbose: whether it says what it does.
        save_best_only: whether it saves only when the figure has improved.
        save_weights_only: whether it calls `save_weights`, and not `save`.
        mode: "min" or "max", or "auto" to tell from the figure which is better.
        save_freq: "epoch", or a number of batches.
        initial_value_threshold: a value that the figure must beat from the start.

    >>> model = keras.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> saver = keras.callbacks.ModelCheckpoint("epoch-{epoch}.safetensors")
    >>> _ = model.fit(np.ones((4, 1)), np.ones(4), epochs=2, verbose=0, callbacks=[saver])
    >>> int(keras.models.load_model("epoch-2.safetensors").optimizer.iterations)
    2
    """

    _progress = ("best",)

    def __init__(
        self,
        filepath: FilePath,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: Any = "epoch",
        initial_value_threshold: float | None = None,
    ) -> None:
        super().__init__(monitor, mode)
        self._set_frequency(save_freq)
        self.filepath, self.verbose = os.fspath(filepath), verbose
        self.best = None if initial_value_threshold is None else float(initial_value_threshold)
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only

    def on_train_begin(self, logs: Logs | None = None) -> None:
        check_name(self.filepath, is_whole_model=not self.save_weights_only)
        if not self.save_weights_only:
            try:
                to_json(self.model)
            except TypeError as error:
                raise TypeError(
                    f"ModelCheckpoint: {error} Or pass save_weights_only=True."
                ) from None
        if not current_process_group().rank:
            path = Path(self.filepath.partition("{")[0] + "_" * ("{" in self.filepath))
            if path.is_file() or not path.exists():  # a pipe or a device needs no draft beside it
                _check_writable(followed(path).parent, "ModelCheckpoint")

    def _save(self, logs: Logs) -> None:
        current = self._current(logs) if self.save_best_only else None
        # Without the figure it saves all the same, as Keras does, unless that would lose the best.
        if self.save_best_only and current is None and self.best is not None:
            return
        if current is not None and not self._improves(current, self.best):
            if self.verbose:
                announce(
                    f"Epoch {self._epoch + 1}: {self.monitor} did not improve from {self.best}"
                )
            return
        if not self._is_sound(logs):
            return
        path = self._path_for(logs)
        if self.verbose:
            announce(f"Epoch {self._epoch + 1}: saving to {path}")
        (self.model.save_weights if self.save_weights_only else self.model.save)(path)
        if current is not None:
            self.best = current

    def _path_for(self, logs: Logs) -> str:
        values = {name: unwrapped(value) for name, value in logs.items()}
        for _, name, _, _ in string.Formatter().parse(self.filepath):
            if name in values and hasattr(values[name], "__array__"):
                values[name] = one_number(values[name], name, "ModelCheckpoint")
            elif name and (stem := name.partition("[")[0]) != name and stem in logs:
                values[stem] = logs[stem]  # as in "{f1_score[0]:.2f}"
        try:
            return self.filepath.format(**values | dict(epoch=self._epoch + 1, batch=self._step))
        except LookupError as error:
            raise ValueError(
                f"ModelCheckpoint: expected epoch, batch or one of {sorted(logs)} in "
                f"{self.filepath!r}, got {error}."
            ) from None


class BackupAndRestore(_Periodic):
    """Lets an interrupted `fit` go on, when it is run again, exactly as it would have.

    Args:
        backup_dir: a folder for this run alone.
        save_freq: "epoch", or a number of batches.
        delete_checkpoint: whether the backup is removed when the training ends well.
    """

    _runs_last = True  # to save what the others did in the epoch, and restore what they reset

    def __init__(
        self,
        backup_dir: FilePath,
        save_freq: Any = "epoch",
        double_checkpoint: bool = False,
        delete_checkpoint: bool = True,
    ) -> None:
        """What `double_checkpoint` asks for always holds: a failed save leaves the last backup."""
        if backup_dir is None or not os.fspath(backup_dir):
            raise ValueError(f"BackupAndRestore: expected a folder's name, got {backup_dir!r}.")
        self._set_frequency(save_freq)
        self.backup_dir, self.delete_checkpoint = Path(backup_dir), delete_checkpoint
        self._path = self.backup_dir / "backup.safetensors"
        self._has_refused = False  # to save the latest state that it was asked to

    def on_train_begin(self, logs: Logs | None = None) -> None:
        from crosstrain._keras.saving import container

        process_group, found, self._has_refused = current_process_group(), None, False
        if not process_group.rank:  # the other ranks need not see the same disk
            _check_writable(self.backup_dir, "BackupAndRestore")
            remove_drafts(self._path)
            found = container.read(self._path) if self._path.exists() else None
        if found := process_group.from_first("restoring a backup", found):
            with own_turn(self.model):
                self._restore(*found)
        for key, callback in self._resumable().items():
            callback._on_backup_begin(
                self._journal(key), resumes=bool(found and key in found[0]["callbacks"])
            )

    def _restore(self, manifest: dict[str, Any], arrays: dict[str, Any]) -> None:
        from crosstrain._keras.saving import state

        totals, saved = self._metric_variables(), state.group_of(arrays, "metrics")
        position = dataclasses.replace(self.model._position, **manifest["position"])
        if position.step and not state.fits(totals, saved):
            raise ValueError(f"{self._path}: it has other metrics. Delete it to start afresh.")
        also = list(zip(totals, saved, strict=True)) if position.step else []
        also += zip(global_generator.variables, state.group_of(arrays, "global"), strict=True)
        state.restore(self.model, self._path, manifest, arrays, also=also)
        vars(self.model._position).update(vars(position))
        if self.params and self.params["verbose"]:
            announce(f"Resuming from {self._path} in epoch {position.epoch + 1}")
        for key, callback in self._resumable().items():
            vars(callback).update(manifest["callbacks"].get(key, {}))
            if weights := state.group_of(arrays, key):
                vars(callback)["best_weights"] = weights

    def _save(self, logs: Logs) -> None:
        from crosstrain._keras.saving import container, state

        if current_process_group().rank:
            return
        self._has_refused = not self._is_sound(logs)
        if self._has_refused:
            return
        with own_turn(self.model):
            manifest, arrays = state.state_of(self.model)
            arrays |= state.named("metrics", self._metric_variables())
            arrays |= state.named("global", global_generator.variables)
        manifest.update(position=dataclasses.asdict(self.model._position), callbacks={})
        for key, callback in self._resumable().items():
            progress = {name: getattr(callback, name) for name in callback._progress}
            for index, array in enumerate(progress.pop("best_weights", None) or ()):
                arrays[f"{key}/{index}"] = array
            manifest["callbacks"][key] = progress
        container.write(self._path, manifest, arrays)

    def on_train_end(self, logs: Logs | None = None) -> None:
        if not self.delete_checkpoint or current_process_group().rank:
            return
        if self._path.exists() and (self._has_refused or fault_of(self.model, logs or {})):
            return  # the run has diverged, so this is its last good state
        for path in (self._path, *map(self._journal, self._resumable())):
            followed(path).unlink(missing_ok=True)
        folder = self.backup_dir.resolve()
        is_needed = self.backup_dir.is_symlink() or folder == Path.cwd()
        if folder.is_dir() and not any(folder.iterdir()) and not is_needed:
            folder.rmdir()

    def _journal(self, key: str) -> Path:
        return self.backup_dir / f"{key}.journal"

    def _metric_variables(self) -> list[Any]:
        return [variable for metric in self.model._all_metrics() for variable in metric.variables]

    def _resumable(self) -> dict[str, Callback]:
        kept = (callback for callback in self._siblings if callback._progress)
        return {f"{type(each).__name__}.{index}": each for index, each in enumerate(kept)}


def _check_writable(folder: Path, where: str) -> None:
    """Before training, rather than after its first epoch."""
    make_folder(folder)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"{where}: cannot write to the folder {folder}.")
