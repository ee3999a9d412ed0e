"""Chooses a file's format: by its name when saving, and by its first bytes when loading."""

import os
from pathlib import Path
from typing import Any

from crosstrain._keras.saving import keras_files, native
from crosstrain._training.process_group import current_process_group

FilePath = str | os.PathLike[str]
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_KERAS_SIGNATURES = (b"PK\x03\x04", b"\x89HDF")


def save_model(model: Any, filepath: FilePath, overwrite: bool = True) -> None:
    """The architecture, weights, optimizer and random state. A failure leaves the old file."""
    if current_process_group().rank:
        return
    path = _target(filepath, overwrite)
    _format(path.suffix.lower() in _KERAS_SUFFIXES).save_model(model, path)


def save_weights(model: Any, filepath: FilePath, overwrite: bool = True) -> None:
    """All that `save_model` saves but the architecture."""
    if current_process_group().rank:
        return
    path = _target(filepath, overwrite)
    _format(path.suffix.lower() in _KERAS_SUFFIXES).save_weights(model, path)


def load_weights(
    model: Any, filepath: FilePath, skip_mismatch: bool = False, by_name: bool = False
) -> None:
    """From a file of weights or of a whole model. A file that does not fit changes nothing.

    `skip_mismatch` loads the weights whose shapes fit, and warns of the rest. `by_name` pairs the
    layers of a legacy `.h5` file with the model's by their names, in place of their order.
    """
    path = Path(filepath)
    if is_keras_file(path):
        keras_files.load_weights(model, path, skip_mismatch, by_name)
    else:
        keras_files.refuse_by_name(path, by_name)
        native.load_weights(model, path, skip_mismatch)


def check_name(filepath: FilePath, is_whole_model: bool) -> None:
    """Refuses, before any training, a name that saving would refuse."""
    if Path(filepath).suffix.lower() in _KERAS_SUFFIXES:
        _format(is_keras=True).check_target(Path(filepath), is_whole_model)


def _format(is_keras: bool) -> Any:
    return keras_files if is_keras else native


def _target(filepath: FilePath, overwrite: bool) -> Path:
    path = Path(filepath)
    if path.is_dir():
        raise IsADirectoryError(f"{path}: expected a file's name, got a folder's.")
    if not overwrite and path.exists():
        raise FileExistsError(f"{path}: the file exists. Pass overwrite=True to replace it.")
    return path


def is_keras_file(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _KERAS_SIGNATURES
