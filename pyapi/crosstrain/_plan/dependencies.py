"""The dependency analysis that every pass shares: which calls touch which memory, in what order.

Two calls depend on each other if their accesses overlap, and one of them changes the memory.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from crosstrain._graph.view import Storage, View
from crosstrain._plan.calls import Call

Position = tuple[int, ...]  # it compares like a version number, so one always fits between two


class Use(NamedTuple):
    call: Call
    view: View
    changes: bool


class CallList:
    """Calls in launch order, with the uses of each root storage."""

    def __init__(self) -> None:
        self._positions: dict[Call, Position] = {}
        self._uses_by_call: dict[Call, list[Use]] = {}
        self._uses: dict[Storage, list[Use]] = {}
        self._count = itertools.count()

    def __iter__(self) -> Iterator[Call]:
        """Over the calls as they are now, so that a rule may change them."""
        return iter(sorted(self._positions, key=self._positions.__getitem__))

    def __contains__(self, call: Call) -> bool:
        return call in self._positions

    def position(self, call: Call) -> Position:
        return self._positions[call]

    def append(self, call: Call) -> None:
        self.put(call, (next(self._count),))

    def put(self, call: Call, position: Position) -> None:
        """Add a call, or take note that it has moved or has other operands."""
        if call in self:
            self.remove(call)
        self._positions[call] = position
        uses = self._uses_by_call[call] = [Use(call, a.view, a.changes) for a in call.accesses()]
        for use in uses:
            self._uses.setdefault(use.view.storage.root, []).append(use)

    def remove(self, call: Call) -> None:
        del self._positions[call]
        for root in {use.view.storage.root for use in self._uses_by_call.pop(call)}:
            self._uses[root] = [use for use in self._uses[root] if use.call is not call]

    def replace(self, call: Call, others: Sequence[Call]) -> None:
        position = self._positions[call]
        self.remove(call)
        for index, other in enumerate(others):
            self.put(other, (*position, index - 2**62))

    def holds(self, dtypes: Collection[str]) -> bool:
        return any(use.view.dtype in dtypes for uses in self._uses.values() for use in uses)

    def alias(self, storage: Storage, home: View) -> None:
        """Let a temporary lie inside other memory."""
        storage.alias = home
        home.storage.root.is_aligned |= storage.is_aligned
        self._uses.setdefault(home.storage.root, []).extend(self._uses.pop(storage, ()))

    def uses(self, view: View) -> list[Use]:
        """Those that overlap the view, in order. Within a call, reads come first."""
        found = [use for use in self._uses.get(view.storage.root, ()) if view.overlaps(use.view)]
        return sorted(found, key=lambda use: (self._positions[use.call], use.changes))

    def lifetimes(self) -> Iterator[tuple[Storage, Call, Call]]:
        """Each root storage, with the first and the last call that use it."""
        for storage, uses in self._uses.items():
            if calls := sorted((use.call for use in uses), key=self._positions.__getitem__):
                yield storage, calls[0], calls[-1]

    def window(self, calls: Collection[Call]) -> tuple[Position, Position]:
        """The positions strictly between which all these calls could run."""
        after: Position = (-1,)
        before: Position = (2**62,)
        for call in calls:
            own = self._positions[call]
            for _, view, changes in self._uses_by_call[call]:
                for other in self._uses[view.storage.root]:
                    is_hazard = (changes or other.changes) and other.call not in calls
                    if is_hazard and view.overlaps(other.view):
                        place = self._positions[other.call]
                        if place < own:
                            after = max(after, place)
                        else:
                            before = min(before, place)
        return after, before

    def meeting_place(self, host: Call, others: Collection[Call]) -> Position | None:
        """Where `host` can do the others' work too: where it is, or as soon after as may be."""
        after, before = self.window([host, *others])
        place = max(self._positions[host], self.just_after(after))
        return place if place < before else None

    def just_after(self, position: Position) -> Position:
        return (*position, -next(self._count))

    def delay(self, call: Call, operand: View) -> bool:
        """Have a call run once a new operand is ready, if nothing needs its results sooner."""
        uses = self._uses.get(operand.storage.root, ())
        ready = max((self._positions[use.call] for use in uses if use.changes), default=(-1,))
        if ready < self._positions[call]:
            return True
        if ready == self._positions[call] or ready >= self.window([call])[1]:
            return False
        self._positions[call] = self.just_after(ready)
        return True
