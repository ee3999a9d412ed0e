"""Places temporaries in one arena, reusing the memory of those that are no longer needed."""

import bisect
from collections.abc import Container, Iterable

from crosstrain._graph.view import Storage, View
from crosstrain._plan.calls import Call
from crosstrain._plan.dependencies import CallList

ALIGNMENT = 256


def aligned_bytes(storage: Storage) -> int:
    return -(-storage.nbytes // ALIGNMENT) * ALIGNMENT


def place(
    calls: CallList,
    inputs: Iterable[Storage] = (),
    results: Iterable[Storage] = (),
    elsewhere: Container[Storage] = (),
) -> tuple[dict[Storage, int], int]:
    """Each storage's offset in bytes, and the arena's size.

    The inputs last from the start to the end, and the results from their first use.
    """
    kept = set(results)
    born: dict[Call, list[Storage]] = {}
    dying: dict[Call, list[Storage]] = {}
    for storage, first, last in calls.lifetimes():
        if storage.owner is None and storage not in elsewhere:
            born.setdefault(first, []).append(storage)
            if storage not in kept:
                dying.setdefault(last, []).append(storage)

    space = _FreeSpace()
    offsets = {storage: space.take(aligned_bytes(storage)) for storage in inputs}
    for call in calls:
        for storage in born.get(call, ()):
            offsets[storage] = space.take(aligned_bytes(storage))
        for storage in dying.get(call, ()):
            space.give_back(offsets[storage], aligned_bytes(storage))
    return offsets, space.end


def gather_scratch(body: CallList, outside: Container[Storage]) -> None:
    """Make a loop's own temporaries parts of one, in which they reuse each other's memory."""
    offsets, size = place(body, elsewhere=outside)
    scratch = View.whole(Storage(size))
    for storage, offset in offsets.items():
        storage.alias = scratch.narrowed(0, offset, storage.nbytes)


class _FreeSpace:
    def __init__(self) -> None:
        self.end = 0
        self._holes: list[tuple[int, int]] = []  # (start, size), in order, none touching

    def take(self, size: int) -> int:
        """From the smallest hole that fits, or else from the end."""
        fitting = [(room, index) for index, (_, room) in enumerate(self._holes) if room >= size]
        if fitting:
            room, index = min(fitting)
            start = self._holes[index][0]
            self._holes[index : index + 1] = [(start + size, room - size)] if room > size else []
            return start
        ends_in_hole = self._holes and sum(self._holes[-1]) == self.end
        start = self._holes.pop()[0] if ends_in_hole else self.end
        self.end = start + size
        return start

    def give_back(self, start: int, size: int) -> None:
        index = bisect.bisect(self._holes, (start, size))
        if index < len(self._holes) and self._holes[index][0] == start + size:
            size += self._holes.pop(index)[1]
        if index and sum(self._holes[index - 1]) == start:
            index -= 1
            start, before = self._holes.pop(index)
            size += before
        self._holes.insert(index, (start, size))
