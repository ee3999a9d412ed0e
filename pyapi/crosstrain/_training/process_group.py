"""The processes that train one model together. By default this process is alone."""

from collections.abc import Sequence
from typing import Any, TypeVar

from crosstrain._graph.ops.collectives import Reducer
from crosstrain._graph.variable import Variable
from crosstrain._training.messages import say

_Value = TypeVar("_Value")


class ProcessGroup:
    """Every method is collective: all ranks call it at the same point."""

    rank = 0
    size = 1
    reducer: Reducer

    def agree(self, doing: str, value: _Value) -> list[_Value]:
        """Each rank's value. It is an error unless all are `doing` the same."""
        return [value]

    def broadcast(self, variables: Sequence[Variable]) -> None:
        """Give every rank the values of rank 0."""

    def add_up(self, variables: Sequence[Variable]) -> None:
        """Give every rank the sums."""

    def keep_equal(self, variables: Sequence[Variable]) -> None:
        """For what each rank has just updated by itself, from the same gradients."""

    def abort(self, error: BaseException) -> None:
        """For an error that leaves the other ranks waiting. It is not collective."""

    def from_first(self, doing: str, value: Any) -> Any:
        return self.agree(doing, None if self.rank else value)[0]


ALONE = _current = ProcessGroup()


def current_process_group() -> ProcessGroup:
    return _current


def set_process_group(process_group: ProcessGroup) -> None:
    global _current
    _current = process_group


def announce(text: str) -> None:
    """Print once for the whole job."""
    if not _current.rank:
        say(text)
