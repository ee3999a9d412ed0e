"""Reads and writes .solverstate files, in both formats."""

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from crosstrain._caffe import hdf5, schema
from crosstrain._caffe.blobs import array_of, put_array, read_message
from crosstrain._caffe.schema import Message
from crosstrain._files import make_folder, replacing
from crosstrain._jobs.text import JobError

_WHAT = "a .solverstate"


class State(NamedTuple):
    iteration: int
    weights_path: str
    history: list[NDArray[Any]]
    rate_step: int
    continuation: Message | None  # what Caffe's own snapshots lack


def write_state(path: str, state: State, as_hdf5: bool) -> None:
    assert state.continuation is not None
    if as_hdf5:
        with replacing(Path(path)) as stream, hdf5.writing(stream) as file:
            file["iter"] = np.array([state.iteration], np.int32)
            file["current_step"] = np.array([state.rate_step], np.int32)
            name = os.fsencode(state.weights_path)
            file["learned_net"] = np.array(name, f"S{len(name) + 1}")  # Caffe reads up to a NUL
            file["crosstrain"] = np.frombuffer(state.continuation.SerializeToString(), np.uint8)
            history = file.create_group("history")
            for index, array in enumerate(state.history):
                history[str(index)] = array
        return
    message = schema.SolverState(
        iter=state.iteration,
        learned_net=state.weights_path.encode(errors="replace"),
        current_step=state.rate_step,
        crosstrain=state.continuation,
    )
    for array in state.history:
        put_array(message.history.add(), array)
    with replacing(Path(path)) as stream:
        stream.write(message.SerializeToString())


def read_state(path: str) -> State:
    state = _read_hdf5(path) if hdf5.is_hdf5(path, _WHAT) else _read_proto(path)
    extra = state.continuation or schema.Continuation()
    is_sound = len(extra.layer) == len(extra.position) and max(extra.position, default=0) < 2**62
    if state.iteration < 0 or not is_sound:
        raise JobError(f"{path}: expected {_WHAT}, got a damaged file.")
    return state._replace(weights_path=_find_weights(path, state.weights_path))


def _read_proto(path: str) -> State:
    message = read_message(path, schema.SolverState(), _WHAT)
    if not message.HasField("iter"):
        raise JobError(f"{path}: expected {_WHAT}. To start from a .caffemodel, use --weights.")
    try:
        history = list(map(array_of, message.history))
    except ValueError as error:
        raise JobError(f"{path}: its history is damaged: {error}") from None
    continuation = message.crosstrain if message.HasField("crosstrain") else None
    weights_path = os.fsdecode(message.learned_net)
    return State(message.iter, weights_path, history, message.current_step, continuation)


def _read_hdf5(path: str) -> State:
    with hdf5.reading(path, _WHAT) as file:
        if "iter" not in file:
            raise JobError(f"{path}: expected {_WHAT}. To start from a .caffemodel, use --weights.")
        history = [hdf5.floats(file[f"history/{index}"]) for index in range(len(file["history"]))]
        continuation = None
        if "crosstrain" in file:
            try:
                continuation = schema.Continuation.FromString(file["crosstrain"][()].tobytes())
            except DecodeError as error:
                raise ValueError(error) from None
        weights_path = os.fsdecode(bytes(file["learned_net"][()]))
        return State(int(file["iter"][0]), weights_path, history, 0, continuation)


def _find_weights(path: str, recorded: str) -> str:
    """Those beside the state come first, so that a snapshot may be moved or renamed."""
    folder, name = os.path.split(path)
    names = [name.replace(".solverstate", ".caffemodel"), os.path.basename(recorded)]
    candidates = [*(os.path.join(folder, each) for each in names if each != name), recorded]
    for candidate in candidates:
        if os.path.isfile(candidate):
            return candidate
    raise JobError(
        f"{path}: cannot find its weights, {recorded!r}. Put them in the same folder as it."
    )


def prepare_folder(prefix: str) -> None:
    """Fail now rather than after the training."""
    folder = os.path.dirname(prefix) or "."
    try:
        make_folder(folder)
        # As long a name as a snapshot's.
        with tempfile.NamedTemporaryFile(
            dir=folder, prefix=f".{os.path.basename(prefix)}{'_' * 24}"
        ):
            pass
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"cannot write snapshots to {prefix!r} ({reason}).") from None
