"""Shares out among a model's outputs what a user gave for them: losses, targets or weights."""

from collections.abc import Sequence
from typing import Any

from crosstrain._graph.tensor import Tensor
from crosstrain._keras import tree
from crosstrain._keras.names import unknown_name


class Outputs:
    def __init__(self, nest: Any, names: Sequence[str]) -> None:
        self.tensors: list[Tensor] = tree.flatten(nest)
        if isinstance(nest, dict) and len(nest) == len(self.tensors):
            names = sorted(nest, key=str)
        self.are_named = bool(names)
        self.names = list(names) or [f"output_{index}" for index in range(len(self.tensors))]
        self._nest = nest

    def order_in(self, written: Any) -> list[int]:
        """The outputs' numbers: for a dict of outputs, in the order of a dict about them."""
        are_dicts = isinstance(self._nest, dict) and isinstance(written, dict)
        if are_dicts and set(written) <= set(self.names):
            return [self.names.index(name) for name in written]
        return list(range(len(self.tensors)))

    def one_for_each(self, given: Any, what: str, shared: bool = False) -> list[Any]:
        """Like `each_of`, where an entry is one thing, perhaps in a list of its own."""
        entries = []
        for name, entry in zip(self.names, self.each_of(given, what, shared), strict=True):
            items = tree.flatten(entry)
            if len(items) > 1:
                fix = " To add up losses, write a function that does." if what == "loss" else ""
                raise ValueError(
                    f"Expected {what} to have one entry for the output '{name}', "
                    f"got {len(items)}.{fix}"
                )
            entries.append(items[0] if items else None)
        return entries

    def each_of(self, given: Any, what: str, shared: bool = False) -> list[Any]:
        """One entry for each output: nested as they are, or from a flat list or a dict by name.

        If `shared`, a lone value stands for all the outputs at its place.
        """
        if (entries := _matched(given, self._nest, shared)) is not None:
            return entries
        if isinstance(given, dict):
            for key in given:
                if key not in self.names:
                    raise unknown_name(f"output, in {what}:", key, self.names)
            return [given.get(name) for name in self.names]
        entries = list(given) if isinstance(given, list | tuple) else [given]
        if len(entries) != len(self.tensors):
            raise ValueError(
                f"Expected {what} to have one entry for each of the outputs {self.names}, "
                f"got {len(entries)}. Give a list of that length, or a dict by name."
            )
        return entries


def _matched(given: Any, nest: Any, shared: bool) -> list[Any] | None:
    """None unless `given` is nested like the outputs."""
    count = len(tree.flatten(nest))
    if not isinstance(given, dict | list | tuple):
        return [given] * count if shared or given is None or count == 1 else None
    if isinstance(given, dict) and isinstance(nest, dict) and set(given) <= set(nest):
        pairs = [(given.get(key), nest[key]) for key in sorted(nest, key=str)]
    elif (
        isinstance(given, list | tuple)
        and isinstance(nest, list | tuple)
        and len(given) == len(nest)
    ):
        pairs = list(zip(given, nest, strict=True))
    else:
        return None
    entries: list[Any] = []
    for item, part in pairs:
        found = _matched(item, part, shared) if isinstance(part, dict | list | tuple) else [item]
        if found is None:
            return None
        entries += found
    return entries
