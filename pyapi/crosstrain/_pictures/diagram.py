"""Boxes of text, joined by arrows. Every length is in points."""

import importlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from crosstrain._pictures.layout import Place, arrange
from crosstrain._pictures.picture import Picture

_FONT_SIZE, _LINE_HEIGHT, _PADDING, _MARGIN = 9, 12, 6, 10
_LETTER_WIDTH = 0.61 * _FONT_SIZE  # of Matplotlib's own monospaced font
_INK = "#333333"


class Box(NamedTuple):
    lines: list[str]  # the first is bold
    colour: str
    sources: list[int]  # the earlier boxes that point to it


def draw_diagram(boxes: Sequence[Box], is_sideways: bool, dpi: float) -> Picture:
    def turned(across: float, along: float) -> tuple[float, float]:
        return (along, across) if is_sideways else (across, along)

    sizes = [
        (
            max(map(len, box.lines)) * _LETTER_WIDTH + 3 * _PADDING,
            len(box.lines) * _LINE_HEIGHT + 2 * _PADDING,
        )
        for box in boxes
    ]
    arrows = [(start, end) for end, box in enumerate(boxes) for start in dict.fromkeys(box.sources)]
    places, routes = arrange([turned(*size) for size in sizes], arrows)
    corners = [
        turned(place.across + side * place.breadth / 2, place.along + side * place.depth / 2)
        for place in itertools.chain(places, *routes)
        for side in (-1, 1)
    ]
    (left, right), (top, bottom) = (
        (min(values) - _MARGIN, max(values) + _MARGIN) for values in zip(*corners, strict=True)
    )
    picture = Picture(((right - left) / 72, (bottom - top) / 72), dpi)
    patches, paths = map(importlib.import_module, ("matplotlib.patches", "matplotlib.path"))
    sheet = picture.figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    sheet.set_axis_off()

    for route in routes:
        points = [turned(*point) for point in _curve(route)]
        path = paths.Path(points, [paths.Path.MOVETO] + [paths.Path.CURVE4] * (len(points) - 1))
        style = "-|>,head_length=4.5,head_width=2.2"
        sheet.add_artist(patches.FancyArrowPatch(path=path, arrowstyle=style, color=_INK, lw=0.8))
    for box, place, (width, height) in zip(boxes, places, sizes, strict=True):
        x, y = turned(place.across, place.along)
        corner, style = (x - width / 2, y - height / 2), "round,pad=0,rounding_size=4"
        sheet.add_artist(
            patches.FancyBboxPatch(corner, width, height, style, fc=box.colour, ec=_INK, lw=0.8)
        )
        _write(sheet, box.lines, x, y)
    return picture


def _write(sheet: Any, lines: list[str], x: float, y: float) -> None:
    for index, line in enumerate(lines):
        sheet.text(
            x,
            y + (index - (len(lines) - 1) / 2) * _LINE_HEIGHT + 0.35 * _FONT_SIZE,
            line,
            family="DejaVu Sans Mono",
            size=_FONT_SIZE,
            weight="normal" if index else "bold",
            ha="center",
            parse_math=False,
        )


def _curve(route: list[Place]) -> list[tuple[float, float]]:
    """Cubic pieces: straight through each row, and bending only between rows."""
    first, *passed, last = route
    stops = [(_port(first, route[1], first.after), first.along + first.depth / 2)]
    stops += [(x.across, x.along + side * x.depth / 2) for x in passed for side in (-1, 1)]
    stops.append((_port(last, route[-2], last.before), last.along - last.depth / 2))
    points = stops[:1]
    for (a, start), (b, end) in itertools.pairwise(stops):
        points += [(a, start + 0.45 * (end - start)), (b, start + 0.3 * (end - start)), (b, end)]
    return points


def _port(place: Place, other: Place, neighbours: list[Place]) -> float:
    """Arrows share a box's side evenly, in the order that keeps them from crossing."""
    order = sorted(neighbours, key=lambda each: each.across).index(other)
    return place.across + place.breadth * ((order + 1) / (len(neighbours) + 1) - 0.5)
