"""The ranks of an MPI job."""

import atexit
import os
import sys
import time
import traceback
import warnings
import zlib
from collections.abc import Sequence
from types import TracebackType
from typing import Any, TypeVar

import numpy as np

from crosstrain._graph.variable import Variable
from crosstrain._training.process_group import ProcessGroup

_Value = TypeVar("_Value")
_STRETCHES_BETWEEN_CHECKS = 100
_LAUNCHER_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def launched_ranks() -> int:
    """How many processes a launcher says that it started."""
    sizes = (os.environ.get(name, "") for name in _LAUNCHER_SIZES)
    return next((int(size) for size in sizes if size.isdecimal()), 1)


def load_mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            f"Training on several ranks needs mpi4py and an MPI library ({error}). Run: "
            "pip install mpi4py, and where the system has no MPI, pip install mpich"
        ) from None
    if MPI.COMM_WORLD.size == 1 < launched_ranks():
        raise RuntimeError(
            f"The launcher started {launched_ranks()} ranks, but MPI sees one, so each would train "
            "alone. Use the mpiexec of the MPI that mpi4py loads, or srun --mpi=pmi2."
        )
    return MPI


class MpiGroup(ProcessGroup):
    def __init__(self) -> None:
        self.mpi = load_mpi()
        self.world = self.mpi.COMM_WORLD.Dup()
        self.rank, self.size = self.world.rank, self.world.size
        self.is_mixed = False  # whether some ranks round differently from others
        self._stretches = 0
        if self.size > 1:
            sys.excepthook = self._end_job
            atexit.register(self._leave, os.getpid())

    def agree(self, doing: str, value: _Value) -> list[_Value]:
        answers = self.world.allgather((doing, value))
        for rank, (other, _) in enumerate(answers):
            if other != answers[0][0]:
                raise RuntimeError(
                    f"The ranks differ: rank 0 is at '{answers[0][0]}', and rank {rank} at "
                    f"'{other}'. Each must build the same model, and call fit and evaluate on the "
                    "same data."
                )
        return [answer for _, answer in answers]

    def broadcast(self, variables: Sequence[Variable]) -> None:
        for variable in variables:
            array = variable.numpy()
            self.world.Bcast(array.reshape(-1).view(np.uint8))
            if self.rank:
                variable.assign(array)

    def add_up(self, variables: Sequence[Variable]) -> None:
        if not variables:
            return
        row = np.concatenate([v.numpy().ravel() for v in variables], dtype=np.float64)
        # Added in one order everywhere, so that no two ranks can decide differently.
        sums = np.sum(self.world.allgather(row), axis=0)
        parts = np.split(sums, np.cumsum([variable.size for variable in variables]))
        for variable, part in zip(variables, parts, strict=False):
            variable.assign(part.reshape(variable.shape))

    def keep_equal(self, variables: Sequence[Variable]) -> None:
        if not variables:
            return
        if not self.is_mixed and self._stretches % _STRETCHES_BETWEEN_CHECKS == 0:
            checksums = [zlib.crc32(variable.numpy().tobytes()) for variable in variables]
            self.is_mixed = any(each != checksums for each in self.agree("a check", checksums))
            if self.is_mixed and not self.rank:
                warnings.warn(
                    "The ranks' weights have drifted apart, so from now on rank 0's are copied to "
                    "all. Does a callback change weights on one rank only?",
                    stacklevel=2,
                )
        self._stretches += 1
        if self.is_mixed:
            self.broadcast(variables)

    def abort(self, error: BaseException) -> None:
        self._end_job(type(error), error, error.__traceback__)

    def _end_job(self, kind: type, error: BaseException, trace: TracebackType | None) -> None:
        report = "".join(traceback.format_exception(kind, error, trace))
        sys.stdout.flush()
        print(
            f"Rank {self.rank} failed, which ends the job:\n{report}", file=sys.stderr, flush=True
        )
        time.sleep(0.3)  # the launcher drops what it has not yet passed on
        self.world.Abort(1)

    def _leave(self, process: int) -> None:
        """A rank that left while others train would have them wait for ever."""
        if os.getpid() == process and not self.mpi.Is_finalized():
            try:
                self.agree("its exit", None)
            except RuntimeError as error:
                self.abort(error)
