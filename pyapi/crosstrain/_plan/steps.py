"""The kernel calls of a plan, while their memory is still named by views."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crosstrain._graph.view import Storage, View


class FaultWord(NamedTuple):
    """The owner of a word that a kernel sets when an index is out of range."""

    message: str


@dataclass(eq=False)
class Step:
    kernel: str
    fields: dict[str, Any]
    scope: str = ""
    writes: list[Storage] = field(default_factory=list)  # its new temporaries

    def views(self) -> Iterator[View]:
        return _views_in(self.fields)

    def storages(self) -> set[Storage]:
        return {view.storage.root for view in self.views()}


@dataclass(eq=False)
class Repeat(Step):
    """Runs `body` several times. Its views move by their `advance` on each turn."""

    times: int = 1
    body: list[Step] = field(default_factory=list)

    def views(self) -> Iterator[View]:
        for step in self.body:
            yield from step.views()


@dataclass(eq=False)
class HostStep(Step):
    """Calls Python, with a DeviceArray for each of its fields."""

    work: str = field(kw_only=True)
    function: Callable[..., None] = field(kw_only=True)


def _views_in(fields: dict[str, Any]) -> Iterator[View]:
    for value in fields.values():
        if isinstance(value, View):
            yield value
        elif isinstance(value, dict):
            yield from _views_in(value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            for item in value:
                yield from _views_in(item)


def mentions(steps: list[Step]) -> dict[Storage, list[Step]]:
    """The steps that read or write each storage, in order."""
    found: dict[Storage, list[Step]] = {}
    for step in steps:
        # By view, not by `storages`: a set's order would make addresses differ between runs.
        for view in step.views():
            users = found.setdefault(view.storage.root, [])
            if not users or users[-1] is not step:
                users.append(step)
    return found
