"""Checks on the numbers that constructors are given."""

import math
import numbers
from collections.abc import Collection
from typing import Any

from crosstrain._graph.ops.arguments import as_integer


def number(
    owner: Any, name: str, value: Any, least: float = -math.inf, most: float = math.inf
) -> float:
    """The value as a finite float from `least` to `most`."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()  # such as an optimizer's learning rate
    if not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise ValueError(f"{_where(owner)}: expected a finite number for {name}, got {value!r}.")
    if not least <= float(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{_where(owner)}: expected {name} to be {limits}, got {value}.")
    return float(value)


def positive(owner: Any, name: str, value: Any) -> float:
    if number(owner, name, value) <= 0:
        raise ValueError(f"{_where(owner)}: expected {name} to be above 0, got {value}.")
    return float(value)


def count(owner: Any, name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(
            f"{_where(owner)}: expected a whole number of at least {least} for {name}, "
            f"got {value!r}."
        )
    return int(value)


def below_one(owner: Any, name: str, value: Any) -> float:
    if not 0 <= number(owner, name, value) < 1:
        raise ValueError(
            f"{_where(owner)}: expected {name} to be at least 0 and below 1, got {value}."
        )
    return float(value)


def integer(owner: Any, name: str, value: Any) -> int:
    return as_integer(value, _where(owner), name)


def axes(owner: Any, name: str, value: Any) -> Any:
    """One axis, or a list of them."""
    if isinstance(value, list | tuple) and value:
        return [integer(owner, name, axis) for axis in value]
    return integer(owner, name, value)


def choice(owner: Any, name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{_where(owner)}: expected {name} to be one of {listed}, got {value!r}.")
    return value


def only_default(owner: Any, name: str, value: Any, *defaults: Any) -> None:
    """For an argument of Keras's whose other values are not supported."""
    if value not in defaults:
        raise ValueError(f"{_where(owner)}: {name}={value!r} is not supported. Remove it.")


def _where(owner: Any) -> str:
    return owner if isinstance(owner, str) else getattr(owner, "_where", type(owner).__name__)
