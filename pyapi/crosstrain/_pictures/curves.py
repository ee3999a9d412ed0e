"""Training curves: a panel for each figure, with a line for each set of data."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from crosstrain._pictures.picture import Picture

# By the figure's name, then by the line's, then by the epoch or iteration.
Curves = Mapping[str, Mapping[str, Mapping[int, Any]]]

_MOST_PANELS, _COLUMNS = 24, 3
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"  # Okabe and Ito's, for all eyes


def draw_curves(curves: Curves, unit: str) -> Picture:
    if len(curves) > _MOST_PANELS:
        raise ValueError(
            f"plot_history: expected up to {_MOST_PANELS} figures, got {len(curves)}. "
            "Choose some with `metrics`."
        )
    columns = 2 if len(curves) == 4 else min(len(curves), _COLUMNS)
    rows = math.ceil(len(curves) / columns)
    picture = Picture((4.2 * columns, 3.2 * rows), 150, layout="constrained")
    labels = list(dict.fromkeys(label for lines in curves.values() for label in lines))
    labels.sort(key=lambda label: label != "training")
    for index, (name, lines) in enumerate(curves.items()):
        panel = picture.figure.add_subplot(rows, columns, index + 1)
        heights = []
        for label in filter(lines.__contains__, labels):
            points = lines[label]
            values = np.array(list(points.values()), float).reshape(len(points), -1)
            heights += list(values[np.isfinite(values)])
            colour = _COLOURS[labels.index(label) % len(_COLOURS)]
            marker = "o" if len(points) <= 30 else None
            drawn = panel.plot(list(points), values, color=colour, marker=marker, markersize=3.5)
            drawn[0].set_label(label)
        # A loss that falls a hundredfold would otherwise lie flat along the axis.
        if heights and 0 < 100 * min(heights) < max(heights) and "loss" in name:
            panel.set_yscale("log")
        panel.set_title(name, parse_math=False)
        panel.set_xlabel(unit)
        panel.xaxis.get_major_locator().set_params(integer=True, nbins=8, min_n_ticks=1)
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
        if len(labels) > 1:
            panel.legend(frameon=False)
    return picture
