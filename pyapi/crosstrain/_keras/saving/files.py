"""Chooses a file's format: by its name when saving, and by its first bytes when loading."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crosstrain._keras.config import custom_object_scope
from crosstrain._training.team import current_team

FilePath = str | os.PathLike[str]
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_KERAS_SIGNATURES = (b"PK\x03\x04", b"\x89HDF")


def save_model(model: Any, filepath: FilePath, overwrite: bool = True) -> None:
    """The architecture, weights, optimizer and random state. A failure leaves the old file."""
    if current_team().rank:
        return
    path = _target(filepath, overwrite)
    _format(path.suffix.lower() in _KERAS_SUFFIXES).save_model(model, path)


def save_weights(model: Any, filepath: FilePath, overwrite: bool = True) -> None:
    """All that `save_model` saves but the architecture."""
    if current_team().rank:
        return
    path = _target(filepath, overwrite)
    _format(path.suffix.lower() in _KERAS_SUFFIXES).save_weights(model, path)


def load_model(
    filepath: FilePath,
    custom_objects: Mapping[str, Any] | None = None,
    compile: bool = True,
    safe_mode: bool = True,
) -> Any:
    """No code in a file is ever run, whatever `safe_mode` says."""
    path = Path(filepath)
    with custom_object_scope(custom_objects):
        return _format(_is_keras_file(path)).load_model(path, compile)


def load_weights(model: Any, filepath: FilePath, skip_mismatch: bool = False) -> None:
    """From a file of weights or of a whole model. A file that does not fit changes nothing."""
    path = Path(filepath)
    _format(_is_keras_file(path)).load_weights(model, path, skip_mismatch)


def model_from_json(text: str) -> Any:
    return _format(is_keras=True).model_from_json(text)


def check_name(filepath: FilePath, is_whole_model: bool) -> None:
    """Refuses, before any training, a name that saving would refuse."""
    if Path(filepath).suffix.lower() in _KERAS_SUFFIXES:
        _format(is_keras=True).check_target(Path(filepath), is_whole_model)


def _format(is_keras: bool) -> Any:
    importlib.import_module("crosstrain._api")
    # Imported late: they are built on Model, and on libraries that most runs never need.
    return importlib.import_module(f"{__package__}.{'keras_files' if is_keras else 'native'}")


def _target(filepath: FilePath, overwrite: bool) -> Path:
    path = Path(filepath)
    if path.is_dir():
        raise IsADirectoryError(f"{path}: expected a file's name, got a folder's.")
    if not overwrite and path.exists():
        raise FileExistsError(f"{path}: the file exists. Pass overwrite=True to replace it.")
    return path


def _is_keras_file(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _KERAS_SIGNATURES
