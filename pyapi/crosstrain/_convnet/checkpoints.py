"""Checkpoints: safetensors files named EPOCH.BATCH, with matrices as cuda-convnet lays them out."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from crosstrain._files import replacing
from crosstrain._jobs.text import JobError, unreadable

_KEY = "crosstrain.convnet"


class Checkpoint(NamedTuple):
    flags: dict[str, str]
    definition: list[str]  # the lines of both files
    parameters: list[str]
    epoch: int
    batch: int  # the last that was trained on
    steps: int
    arrays: dict[str, NDArray[Any]]


def write_checkpoint(path: str, checkpoint: Checkpoint) -> None:
    text = json.dumps(checkpoint[:-1])
    arrays = {name: np.ascontiguousarray(array) for name, array in checkpoint.arrays.items()}
    with replacing(Path(path)) as file:
        file.write(safetensors.numpy.save(arrays, {_KEY: text, "crc32": _checksum(text, arrays)}))


def latest_in(folder: str) -> str | None:
    names = [name for name in os.listdir(folder) if re.fullmatch(r"\d+\.\d+", name)]
    names = [name for name in names if os.path.exists(os.path.join(folder, name))]  # links too
    names.sort(key=lambda name: tuple(map(int, name.split("."))))
    return os.path.join(folder, names[-1]) if names else None


def find_checkpoint(path: str) -> str:
    found = latest_in(path) if os.path.isdir(path) else path
    if found is None:
        raise JobError(f"{path}: expected a folder with checkpoints, named like 8.5, got none.")
    return found


def read_checkpoint(path: str) -> Checkpoint:
    try:
        with open(path, "rb") as stream:
            start = stream.read(9)
    except (OSError, ValueError) as error:
        raise unreadable(path, "the checkpoint", error) from None
    if start.startswith(b"\x80\x02}") and not start.endswith(b"{"):
        raise JobError(
            f"{path}: this is a pickle, as cuda-convnet's own checkpoints are. They cannot be "
            "loaded; train again from the job's two files."
        )
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["crc32"] != _checksum(metadata[_KEY], arrays):
            raise ValueError("its checksum does not match")
        return Checkpoint._make([*json.loads(metadata[_KEY]), arrays])
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise JobError(
            f"{path}: expected a checkpoint, got a file that is damaged or of another kind "
            f"({error})."
        ) from None


def _checksum(text: str, arrays: dict[str, NDArray[Any]]) -> str:
    crc = zlib.crc32(text.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, crc)
    return str(crc)
