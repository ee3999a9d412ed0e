"""Shares out among a model's outputs what a user gave for them: losses, targets or weights."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from crosstrain._graph.tensor import Tensor
from crosstrain._keras import tree
from crosstrain._keras.names import unknown_name


class Term(NamedTuple):
    """One of `compile`'s losses, and the part of the outputs that it scores."""

    loss: Any
    weight: Any
    part: Any  # an output's number, or a nest of them
    name: str | None


class Outputs:
    def __init__(self, nest: Any, names: Sequence[str]) -> None:
        self.tensors: list[Tensor] = tree.flatten(nest)
        if isinstance(nest, dict) and len(nest) == len(self.tensors):
            names = sorted(nest, key=str)
        if len(names) != len(self.tensors):  # as when `compute_loss` has changed the outputs
            names = []
        self.are_named = bool(names)
        self.names = list(names) or [f"output_{index}" for index in range(len(self.tensors))]
        self._nest = nest

    def terms(self, losses: Any, weights: Any) -> list[Term]:
        """An output may have a list of losses, and a loss may take a whole nest of outputs."""
        try:
            each = self.one_for_each(losses, "loss", shared=True)
        except ValueError:
            count = len(tree.flatten(losses))
            scales = [None] * count if weights is None else tree.flatten(weights)
            numbers = tree.pack(self._nest, range(len(self.tensors)))
            found = list(self._parts(tree.pack(losses, range(count)), numbers, ()))
            if len(found) != count or not _has_groups(losses):
                raise
            if len(scales) != count:
                raise ValueError(
                    f"Expected loss_weights to have a number for each of the {count} losses, got "
                    f"{len(scales)}."
                ) from None
            flat = tree.flatten(losses)
            return [Term(flat[n], scales[n], *rest) for n, *rest in found if flat[n] is not None]
        scales = self.one_for_each(weights, "loss_weights")
        names = self.names if self.are_named else [None] * len(each)
        scored = (n for n in self.order_in(losses) if each[n] is not None)
        return [Term(each[n], scales[n], n, names[n]) for n in scored]

    def _parts(self, losses: Any, part: Any, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
        """Each loss's number, part and name. Those that fit no part are left out."""
        if isinstance(losses, dict):
            by_name = {self.names[n]: n for n in tree.flatten(part)}
            places = part if isinstance(part, dict) else by_name
            for key in (key for key in losses if key in places):
                yield from self._parts(losses[key], places[key], (*path, key))
        elif isinstance(losses, list | tuple):
            is_alike = isinstance(part, list | tuple) and isinstance(part, list) == isinstance(
                losses, list
            )
            if not is_alike:  # they all score this part
                yield from (x for loss in losses for x in self._parts(loss, part, path))
            elif len(losses) == len(part):
                for n, pair in enumerate(zip(losses, part, strict=True)):
                    yield from self._parts(*pair, (*path, n))
        else:
            own = "_".join(self.names[n] for n in tree.flatten(part))
            is_named = path and not isinstance(path[-1], int)
            yield losses, part, "/".join(map(str, path if is_named else (*path[:-1], own)))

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
                raise ValueError(
                    f"Expected {what} to have one entry for the output '{name}', got {len(items)}."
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


def _has_groups(losses: Any) -> bool:
    """A flat list of the wrong length is a mistake, and not several losses of all the outputs."""
    items = losses.values() if isinstance(losses, dict) else losses
    return any(isinstance(item, dict | list | tuple) for item in items)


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
