"""Places the boxes of a graph without cycles in rows, so that every arrow runs forward.

An arrow that skips rows gets an empty box in each, which keeps it clear of the real ones.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

_GAP, _ROW_GAP, _SWEEPS = 16.0, 24.0, 4


@dataclass(eq=False)
class Place:
    """`across` and `along` are its centre, and `along` grows with the rows."""

    breadth: float
    depth: float
    across: float = 0.0
    along: float = 0.0
    before: list["Place"] = field(default_factory=list)
    after: list["Place"] = field(default_factory=list)


def arrange(
    sizes: Sequence[tuple[float, float]], arrows: Sequence[tuple[int, int]]
) -> tuple[list[Place], list[list[Place]]]:
    """Each box's place, and the places that each arrow passes. Arrows lead to later boxes."""
    places = [Place(*size) for size in sizes]
    ranks = _ranks(len(sizes), arrows)
    rows: list[list[Place]] = [[] for _ in range(max(ranks) + 1)]
    for place, rank in zip(places, ranks, strict=True):
        rows[rank].append(place)
    routes = []
    for start, end in arrows:
        route = [places[start]]
        for row in rows[ranks[start] + 1 : ranks[end]]:
            row.append(Place(0, max(other.depth for other in row) if row else 0))
            route.append(row[-1])
        routes.append([*route, places[end]])
        for first, second in itertools.pairwise(routes[-1]):
            first.after.append(second)
            second.before.append(first)

    along = 0.0
    for row in rows:
        depth = max(place.depth for place in row)
        for place in row:
            place.along = along + depth / 2
        along += depth + _ROW_GAP
        _spread(row, [0.0] * len(row))
    for sweep in range(2 * _SWEEPS + 1):
        for row in rows[:: -1 if sweep % 2 else 1]:
            wishes = {}
            for place in row:
                neighbours = (place.after if sweep % 2 else place.before) or [place]
                wishes[place] = fmean(other.across for other in neighbours)
            row.sort(key=wishes.__getitem__)
            _spread(row, [wishes[place] for place in row])
    return places, routes


def _ranks(count: int, arrows: Sequence[tuple[int, int]]) -> list[int]:
    ranks, targets = [0] * count, defaultdict(list)
    for start, end in sorted(arrows):
        ranks[end] = max(ranks[end], ranks[start] + 1)
        targets[start].append(end)
    for box in reversed(range(count)):  # a short branch starts no earlier than it must
        if targets[box]:
            ranks[box] = min(ranks[end] for end in targets[box]) - 1
    return ranks


def _spread(row: list[Place], wishes: list[float]) -> None:
    """As near to the wishes as keeps the order and the gaps: neighbours that clash move as one."""
    steps = [(a.breadth + b.breadth) / 2 + _GAP for a, b in itertools.pairwise(row)]
    offsets = [0.0, *itertools.accumulate(steps)]
    groups: list[list[float]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        groups.append([wish - offset])
        while len(groups) > 1 and fmean(groups[-2]) > fmean(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    shifts = [shift for group in groups for shift in [fmean(group)] * len(group)]
    for place, shift, offset in zip(row, shifts, offsets, strict=True):
        place.across = shift + offset
