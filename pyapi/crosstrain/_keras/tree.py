"""Nests of lists, tuples and dicts. A dict's values come in the order of its sorted keys."""

from collections.abc import Callable, Iterable
from typing import Any


def flatten(nest: Any) -> list[Any]:
    if isinstance(nest, dict):
        return [leaf for key in sorted(nest, key=str) for leaf in flatten(nest[key])]
    if isinstance(nest, list | tuple):
        return [leaf for item in nest for leaf in flatten(item)]
    return [nest]


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        mapped = {key: map_leaves(function, nest[key]) for key in sorted(nest, key=str)}
        return {key: mapped[key] for key in nest}
    if isinstance(nest, list | tuple):
        items = [map_leaves(function, item) for item in nest]
        if isinstance(nest, list):
            return items
        return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)
    return function(nest)


def pack(template: Any, leaves: Iterable[Any]) -> Any:
    """The leaves, nested like the template's."""
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), template)


def outline(nest: Any) -> str:
    """Text that two nests share when they are built alike, with None in the same places."""
    return repr(map_leaves(lambda leaf: None if leaf is None else 0, nest))
