"""Learning rates, which change from one data batch to the next."""

import math
import re
from typing import NamedTuple

from crosstrain._convnet import config

_KEYS = {
    "const": ["base"],
    "linear": ["base", "tgtFactor"],
    "exp": ["base", "tgtFactor"],
    "dexp": ["base", "tgtFactor", "numSteps"],
}


class Schedule(NamedTuple):
    """From `base` to `base / factor`."""

    kind: str
    base: float
    factor: float = 1.0
    steps: int = 1

    def at(self, progress: float) -> float:
        if self.kind == "linear":
            return self.base * (1 - progress + progress / self.factor)
        if self.kind == "dexp":  # a plateau includes its end
            plateau = max(math.ceil(progress * self.steps - 1e-9) - 1, 0)
            progress = plateau / (self.steps - 1) if self.steps > 1 else 1.0
        return self.base * self.factor**-progress


def schedule(text: str) -> Schedule:
    match = re.fullmatch(r"(\w+)\s*\[(.*)\]", text)
    if not match:
        return Schedule("const", config.amount(text))
    kind = config.one_of(_KEYS)(match[1])
    pairs = [part.partition("=") for part in match[2].split(";")]
    values = {key.strip().lower(): value for key, _, value in pairs}
    if len(pairs) != len(values) or values.keys() != {key.lower() for key in _KEYS[kind]}:
        raise ValueError(f"expected {kind}[{';'.join(f'{key}=...' for key in _KEYS[kind])}].")
    factor = config.amount(values.get("tgtfactor", "1"))
    if factor < 1e-30:
        raise ValueError("expected a tgtFactor above 0.")
    steps = config.positive(values.get("numsteps", "1"))
    return Schedule(kind, config.amount(values["base"]), factor, steps)
