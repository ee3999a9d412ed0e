"""Tells a loss that has diverged from one that is merely large."""

import math

# So near float32's limit of 3e38 that another batch, or a larger one, is likely to pass it.
_HUGE = 1e30
_GROWTH = 1e3


def has_diverged(loss: float, first: float = 0.0) -> bool:
    """`first` is the loss that the run began with, since some data make it huge all along."""
    return not math.isfinite(loss) or abs(loss) > max(_HUGE, _GROWTH * abs(first))
