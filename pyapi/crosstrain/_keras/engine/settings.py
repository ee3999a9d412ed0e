"""The attributes of built-in layers that take a name, a config or None, as their arguments do."""

from collections.abc import Callable
from typing import Any

from crosstrain._keras import activations, constraints, initializers, regularizers

_RESOLVERS: dict[str, Callable[[Any], Any]] = dict(
    activation=activations.get,
    constraint=constraints.get,
    initializer=initializers.get,
    regularizer=regularizers.get,
)


def resolver_of(attribute: str) -> Callable[[Any], Any] | None:
    """The `get` for an attribute such as `activation` or `kernel_regularizer`."""
    return _RESOLVERS.get(attribute.rpartition("_")[2])
