"""The calls of a plan, while their memory is still named by views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from crosstrain._graph.view import View
from crosstrain._runtime.arguments import KERNELS, access_mode


class FaultWord(NamedTuple):
    """The owner of a word that a kernel sets when an index is out of range."""

    message: str


class Access(NamedTuple):
    view: View
    mode: str  # read, write, or update: both

    @property
    def changes(self) -> bool:
        return self.mode != "read"


class Call:
    kernel: str
    scope: str

    def accesses(self) -> Iterator[Access]:
        raise NotImplementedError

    def views(self) -> Iterator[View]:
        return (access.view for access in self.accesses())


class KernelCall(Call):
    def __init__(self, kernel: str, scope: str = "", **fields: Any) -> None:
        self.kernel = kernel
        self.scope = scope
        self.args = KERNELS[kernel].arguments(**fields)

    def accesses(self) -> Iterator[Access]:
        for path, holder, name in self.args.operands():
            yield Access(getattr(holder, name), access_mode(self.kernel, path))

    @property
    def is_copy(self) -> bool:
        args = self.args
        if self.kernel != "elementwise" or args.program:
            return False
        return bool(len(args.inputs) == len(args.outputs) == 1)


@dataclass(eq=False)
class HostCall(Call):
    """Calls Python, with a DeviceArray for each view."""

    kernel: str
    scope: str
    work: str
    function: Callable[..., None]
    reads: Sequence[View]
    writes: Sequence[View]

    def accesses(self) -> Iterator[Access]:
        yield from (Access(view, "read") for view in self.reads)
        yield from (Access(view, "update") for view in self.writes)


@dataclass(eq=False)
class LoopCall(Call):
    """Runs `body` several times, or until `goes_on` is false.

    An unrolled loop's views move by their `advance` on each iteration.
    """

    scope: str
    times: int | None
    body: list[Call]
    is_unrolled: bool
    goes_on: View | None = None
    kernel = "repeat"

    def accesses(self) -> Iterator[Access]:
        if self.goes_on:
            yield Access(self.goes_on, "read")
        for call in self.body:
            for view, mode in call.accesses():
                yield Access(View.whole(view.storage), "read" if mode == "read" else "update")


class Exit(Call):
    """Stands last while calls are rewritten. It reads whatever must outlast them."""

    kernel = scope = ""

    def __init__(self, kept: Sequence[View]) -> None:
        self._kept = kept

    def accesses(self) -> Iterator[Access]:
        return (Access(view, "read") for view in self._kept)


def flattened(calls: Sequence[Call], times: int = 1) -> Iterator[tuple[Call, int]]:
    """Each call but the loops, and the most times that it runs, or once if there is no limit."""
    for call in calls:
        if isinstance(call, LoopCall):
            yield from flattened(call.body, times * (call.times or 1))
        else:
            yield call, times
