"""The functions of `crosstrain.tree`, which also take deques and any mapping."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Path = tuple[Any, ...]


class MAP_TO_NONE:
    """What the function of `traverse` returns to put None in place of a part."""


def is_nested(structure: Any) -> bool:
    """Whether it is a list, a tuple, a deque or a mapping. Anything else is a leaf."""
    return isinstance(structure, list | tuple | deque | Mapping)


def _children(nest: Any) -> dict[Any, Any]:
    if not isinstance(nest, Mapping):
        return dict(enumerate(nest))
    return {key: nest[key] for key in (nest if isinstance(nest, OrderedDict) else sorted(nest))}


def _like(nest: Any, children: dict[Any, Any]) -> Any:
    kind: Any = type(nest)
    if isinstance(nest, Mapping):
        ordered = {key: children[key] for key in nest}
        return kind(nest.default_factory, ordered) if kind is defaultdict else kind(ordered)  # type: ignore[attr-defined]
    return kind(*children.values()) if hasattr(nest, "_fields") else kind(children.values())


def _mapped(
    function: Callable[..., Any],
    guide: Any,
    nests: Iterable[Any],
    is_leaf: Callable[[Any], bool] = lambda _: False,
    is_shallow: bool = False,
    path: Path = (),
) -> Any:
    """The nests must be built like the guide. With `is_shallow`, they may go deeper."""
    nests, ends = list(nests), is_leaf(guide) or not is_nested(guide)
    for nest in nests:
        if ends:
            fits = is_shallow or is_leaf(nest) or not is_nested(nest)
        else:
            fits = type(nest) is type(guide) and _children(nest).keys() == _children(guide).keys()
        if not fits:
            raise ValueError(f"Expected a structure like {guide!r} at {list(path)}, got {nest!r}.")
    if ends:
        return function(*nests)
    parts = [_children(nest) for nest in nests]
    return _like(
        guide,
        {
            key: _mapped(function, x, (p[key] for p in parts), is_leaf, is_shallow, (*path, key))
            for key, x in _children(guide).items()
        },
    )


def flatten_with_path(structure: Any) -> list[tuple[Path, Any]]:
    """Each leaf, after the tuple of keys and indices that leads to it."""
    if not is_nested(structure):
        return [((), structure)]
    return [
        ((key, *path), leaf)
        for key, child in _children(structure).items()
        for path, leaf in flatten_with_path(child)
    ]


def flatten(structure: Any) -> list[Any]:
    """The leaves as a list. A dict's come by sorted key, and an OrderedDict's in its own order.

    >>> keras.tree.flatten({"b": (2, 3), "a": 1})
    [1, 2, 3]
    """
    return [leaf for _, leaf in flatten_with_path(structure)]


def map_structure(func: Callable[..., Any], *structures: Any, none_is_leaf: bool = True) -> Any:
    """`func` of the matching leaves of structures that are built alike, nested as they are.

    With `none_is_leaf=False`, a None stays None.

    >>> keras.tree.map_structure(max, {"a": [1, 5]}, {"a": [2, 3]})
    {'a': [2, 5]}
    """
    if not structures:
        raise ValueError("map_structure: expected at least one structure.")

    def apply(*leaves: Any) -> Any:
        if none_is_leaf or all(leaf is not None for leaf in leaves):
            return func(*leaves)
        if any(leaf is not None for leaf in leaves):
            raise ValueError(f"map_structure: expected None in all or in none, got {leaves!r}.")
        return None

    return _mapped(apply, structures[0], structures)


def map_structure_up_to(shallow_structure: Any, func: Callable[..., Any], *structures: Any) -> Any:
    """Like `map_structure`, but goes only as deep as `shallow_structure`."""
    if not structures:
        raise ValueError("map_structure_up_to: expected at least one structure.")
    return _mapped(func, shallow_structure, structures, is_shallow=True)


def _is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(x is None or isinstance(x, int) for x in value)


def map_shape_structure(func: Callable[[Any], Any], structure: Any) -> Any:
    """Like `map_structure`, where a leaf is a whole shape, such as (None, 3)."""
    return _mapped(func, structure, [structure], _is_shape)


def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any]) -> Any:
    """The reverse of `flatten`: the items, nested like the leaves of `structure`."""
    items, count = deque(flat_sequence), len(flatten(structure))
    if len(items) != count:
        raise ValueError(f"pack_sequence_as: expected {count} items, got {len(items)}.")
    return map_structure(lambda _: items.popleft(), structure)


def assert_same_structure(a: Any, b: Any) -> None:
    """Raises ValueError unless both have the same containers, lengths and keys."""
    _mapped(lambda _: None, a, [b])


def assert_same_paths(a: Any, b: Any) -> None:
    """Raises ValueError unless the same keys and indices lead to their leaves."""
    first, second = ({path for path, _ in flatten_with_path(x)} for x in (a, b))
    if first != second:
        raise ValueError(
            f"Expected the same paths, but only one has {sorted(first ^ second, key=repr)}."
        )


def traverse(func: Callable[[Any], Any], structure: Any, top_down: bool = True) -> Any:
    """Calls `func` on each container and leaf. A result other than None takes that part's place.

    With `top_down`, parents come first, and a part that is replaced is not entered.
    """
    found = func(structure) if top_down else None
    if found is None and is_nested(structure):
        children = _children(structure).items()
        structure = _like(structure, {key: traverse(func, x, top_down) for key, x in children})
    if not top_down:
        found = func(structure)
    return structure if found is None else None if found is MAP_TO_NONE else found


def lists_to_tuples(structure: Any) -> Any:
    """The same structure with a tuple in place of each list."""
    return traverse(lambda x: tuple(x) if isinstance(x, list) else None, structure, top_down=False)
