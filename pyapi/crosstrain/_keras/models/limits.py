"""Caps on training, for trying a script out without editing it."""

import os
import warnings

from crosstrain._keras import checks

_caps: dict[str, int | None] = {}


def _cap(name: str) -> int | None:
    variable = f"KERAS_{name.upper()}"
    if name in _caps or not (text := os.environ.get(variable, "").strip()):
        return _caps.get(name)
    return checks.count(variable, "its value", int(text) if text.isdecimal() else text)


def max_epochs() -> int | None:
    """The most epochs that a `fit` runs: as it was set, or else from KERAS_MAX_EPOCHS."""
    return _cap("max_epochs")


def max_steps_per_epoch() -> int | None:
    """The most batches in an epoch: as it was set, or else from KERAS_MAX_STEPS_PER_EPOCH."""
    return _cap("max_steps_per_epoch")


def set_max_epochs(max_epochs: int | None) -> None:
    """Cap the epochs of every `fit`; or with None, stop doing so."""
    _set("max_epochs", max_epochs)


def set_max_steps_per_epoch(max_steps_per_epoch: int | None) -> None:
    """Cap the batches of every epoch and of its validation; or with None, stop doing so."""
    _set("max_steps_per_epoch", max_steps_per_epoch)


def _set(name: str, cap: int | None) -> None:
    _caps[name] = None if cap is None else checks.count(f"set_{name}", name, cap)


def capped(name: str, wanted: int | None) -> int | None:
    """The cap, unless there is none or it is not reached. None is wanted for an unknown number."""
    cap = _cap(name)
    if cap is None or (wanted is not None and wanted <= cap):
        return None
    warnings.warn(f"fit: it is cut short by {name}={cap}.", stacklevel=3)
    return cap
