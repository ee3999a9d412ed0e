"""Joins this process to its job."""

from collections import Counter
from collections.abc import Sequence

from crosstrain._runtime import dispatch
from crosstrain._runtime.choice import Request
from crosstrain._training.process_group import ALONE, ProcessGroup, announce, set_process_group

_current: "DataParallel | None" = None
_joined: tuple[ProcessGroup, str] | None = None


class DataParallel:
    """Each rank that mpiexec or srun started trains on its part of every batch.

    Making one starts MPI and chooses this rank's device, so do it before any model runs.
    """

    def __init__(self) -> None:
        self._current, self._description = join()
        self.rank, self.size = self._current.rank, self._current.size

    def barrier(self) -> None:
        """Wait for every rank, as before loading a file that rank 0 has just saved."""
        self._current.agree("a barrier", None)

    def __repr__(self) -> str:
        return f"<DataParallel: rank {self.rank} of {self._description}>"


def join(requests: Sequence[Request] = ()) -> tuple[ProcessGroup, str]:
    """The process group, and what it runs on, in words. Only the first call does anything."""
    global _joined
    if _joined is None:
        # Imported late: they need a device, MPI and threads, which most runs do without.
        from crosstrain._distribution.mpi_group import MpiGroup
        from crosstrain._distribution.placement import place
        from crosstrain._distribution.reducers import choose_reducer

        process_group = MpiGroup()
        if process_group.size == 1:
            _joined = ALONE, "1 rank"
            return _joined
        selection = place(
            process_group.world.Split_type(process_group.mpi.COMM_TYPE_SHARED), requests
        )
        dispatch.set_default(selection)
        device, card = selection.device(), selection.choice().card
        process_group.reducer, route = choose_reducer(
            process_group, device, card.index if card else None
        )
        kinds = Counter(process_group.agree("the start", str(device)))
        process_group.is_mixed = len(kinds) > 1
        listed = "; ".join(f"{count} on {kind}" for kind, count in kinds.items())
        _joined = process_group, f"{process_group.size} ranks ({listed}), summing by {route}"
    return _joined


def set_distribution(value: DataParallel | None) -> None:
    """From now on `fit` and `evaluate` share their work among the ranks; with None, they stop."""
    global _current
    if value is not None and not isinstance(value, DataParallel):
        raise TypeError(f"set_distribution: expected DataParallel() or None, got {value!r}.")
    _current = value
    set_process_group(value._current if value else ALONE)
    if value:
        announce(f"Distributed over {value._description}")


def distribution() -> DataParallel | None:
    """The one that `set_distribution` was given, or None."""
    return _current
