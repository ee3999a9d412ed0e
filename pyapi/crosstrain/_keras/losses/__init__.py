"""Losses, by name."""

from typing import Any

from crosstrain._keras.identifiers import identified_callable
from crosstrain._keras.losses import classes as classes  # configs find them once they are imported
from crosstrain._keras.losses import specialised as specialised
from crosstrain._keras.losses.loss import Loss, LossFunctionWrapper


def get(identifier: Any) -> Any:
    """A Loss, or None for None. A function is wrapped."""
    if identifier is None:
        return None
    found = identified_callable("losses", "loss", identifier)
    if isinstance(found, Loss):
        return found
    return LossFunctionWrapper(found, name=identifier if isinstance(identifier, str) else None)
