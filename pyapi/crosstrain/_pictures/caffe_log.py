"""Finds the curves in a log of `caffe train`, or of `crosstrain train`."""

import re
from collections import defaultdict

from crosstrain._jobs.text import read_text
from crosstrain._pictures.curves import Curves

_NUMBER = r"(?P<value>[-+]?(?:nan|inf|\d+\.?\d*(?:e[-+]?\d+)?))(?!\S)"
_ITERATION = re.compile(
    r"Iteration (?P<iteration>\d{1,12})(?: \([^()]{,200}\))?, "
    rf"(?:(?P<name>loss|lr) = {_NUMBER}|Testing net \(#(?P<net>\d{{1,3}})\))"
)
_OUTPUT = re.compile(rf"(?P<phase>Train|Test) net output #\d+: (?P<name>.{{1,200}}?) = {_NUMBER}")
_ORDER = {"loss": -1, "learning rate": 1}


def read_curves(path: str) -> Curves:
    curves: defaultdict[str, dict[str, dict[int, list[float]]]] = defaultdict(dict)
    iteration, test = 0, "test"
    block: dict[tuple[str, str], list[float]] = {}  # the outputs since the last iteration's line

    def add_point(name: str, label: str, values: list[float]) -> None:
        points = curves[name].setdefault(label, {})
        while points and next(reversed(points)) >= iteration:  # the job has been resumed
            points.popitem()
        points[iteration] = values

    for line in read_text(path, "a Caffe log").split("\n"):
        if found := _ITERATION.search(line):
            iteration, block = int(found["iteration"]), {}
            if found["net"]:
                test = "test" if found["net"] == "0" else f"test #{found['net']}"
            else:
                name = "learning rate" if found["name"] == "lr" else "loss"
                add_point(name, "training", [float(found["value"])])
        elif found := _OUTPUT.search(line):
            key = found["name"], "training" if found["phase"] == "Train" else test
            if key == ("loss", "training"):  # the iteration's own line has the whole loss
                continue
            if key not in block:
                add_point(*key, block.setdefault(key, []))
            block[key].append(float(found["value"]))
    if not curves:
        raise ValueError(
            f"{path}: expected a Caffe log, with lines such as 'Iteration 100, loss = 0.5', got "
            "none. Set `display` in the solver, and keep the log with 2> train.log."
        )
    # A log that is still being written may end halfway through an output of several values.
    for points in (points for lines in curves.values() for points in lines.values()):
        if len(points[next(reversed(points))]) < len(next(iter(points.values()))):
            points.popitem()
    return dict(sorted(curves.items(), key=lambda pair: _ORDER.get(pair[0], 0)))
