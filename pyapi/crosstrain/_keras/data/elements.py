"""A data set's elements: arrays and strings, perhaps in tuples and dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.foreign import host_array
from crosstrain._graph.host import is_text, text_array
from crosstrain._keras import tree


class Array(np.ndarray[Any, Any]):
    """A NumPy array that also has `numpy()`, which scripts for tf.data call on everything."""

    def numpy(self) -> Any:
        return np.asarray(self)[()]

    def __getitem__(self, index: Any) -> Any:
        return shown(super().__getitem__(index))

    def __array_wrap__(self, array: Any, *_: Any, **__: Any) -> Any:
        return array.view(Array) if array.ndim else np.asarray(array)[()]

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.numpy())  # which only a scalar has

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.numpy(), digits)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


class String(str):
    """A string that also has `numpy()`."""

    def numpy(self) -> str:
        return str(self)


def shown(element: Any) -> Any:
    """The element as the user's code gets it."""

    def leaf(x: Any) -> Any:
        if isinstance(x, np.ndarray | np.generic) and not isinstance(x, str):
            return np.asarray(x).view(Array)
        return String(x) if isinstance(x, str) else x

    return tree.map_leaves(leaf, element)


def element_of(value: Any, where: str, stacks: bool = False) -> Any:
    """What the user's code gave, as an element.

    A list of numbers or strings is one array, and so is a list of arrays if it `stacks`.
    """
    if isinstance(value, Mapping):
        return {key: element_of(item, where, stacks) for key, item in value.items()}
    is_several = isinstance(value, list) and any(getattr(x, "shape", ()) for x in value)
    if isinstance(value, tuple) or (is_several and not stacks):
        items = [element_of(item, where, stacks) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if value is None:
        return None
    if is_text(value):
        return text_array(value, where)[()]
    try:
        array = np.asarray(host_array(value, where))
    except ValueError as error:
        if not isinstance(value, list):
            raise
        raise ValueError(
            f"{where}: expected a list to hold items of one shape, since it becomes one array. "
            "Use a tuple for several arrays, or from_generator() and padded_batch() for "
            "sequences of several lengths."
        ) from error
    if array.dtype == object:
        raise TypeError(f"{where}: expected numbers or strings, got {value!r:.80}.")
    return array.astype(np.float32) if isinstance(value, float) else array


def leaves_of(element: Any) -> list[Any]:
    return [leaf for leaf in tree.flatten(element) if leaf is not None]


def rows_in(element: Any, where: str) -> int:
    """The first extent, which all the element's arrays must share."""
    shapes = [np.shape(leaf) for leaf in leaves_of(element)]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
        raise ValueError(f"{where}: expected arrays of one length, got the shapes {shapes}.")
    return shapes[0][0]


def rows_of(element: Any, index: Any) -> Any:
    return tree.map_leaves(lambda leaf: None if leaf is None else leaf[index], element)


def stacked(elements: Sequence[Any], padding: tuple[Any, Any] | None = None) -> Any:
    """The elements as one batch. `padding` has the shapes and the values to fill up to and with."""
    first, flat = elements[0], [tree.flatten(element) for element in elements]
    if len(set(map(len, flat))) > 1:
        outlines = sorted(set(map(tree.outline, elements)))
        raise ValueError(f"batch: expected elements that are nested alike, got {outlines}.")
    columns = list(zip(*flat, strict=True))
    if padding is None:
        return tree.pack(first, map(_stack, columns))
    shapes, values = (_for_each_leaf(given, first) for given in padding)
    return tree.pack(first, map(_padded, columns, shapes, values))


def _stack(column: Sequence[Any]) -> NDArray[Any] | None:
    if column[0] is None:
        return None
    if isinstance(column[0], str):
        return np.array(column, object)
    if len(shapes := {np.shape(x) for x in column}) > 1:
        raise ValueError(
            f"batch: expected elements of one shape, got {sorted(shapes)[:4]}. Resize them in "
            "map(), or use padded_batch()."
        )
    return np.array(column)


def _for_each_leaf(given: Any, element: Any) -> list[Any]:
    if isinstance(element, dict):
        keys = sorted(element, key=str)
        parts = [(given.get(k) if isinstance(given, dict) else given, element[k]) for k in keys]
    elif isinstance(element, tuple):
        items = given if isinstance(given, tuple | list) else [given] * len(element)
        if len(items) != len(element):
            raise ValueError(f"padded_batch: expected {len(element)} entries, got {given!r}.")
        parts = list(zip(items, element, strict=True))
    else:
        return [given]
    return [entry for part in parts for entry in _for_each_leaf(*part)]


def _padded(column: Sequence[Any], shape: Any, value: Any) -> NDArray[Any] | None:
    shapes = [np.shape(x) for x in column]
    if not shapes[0]:
        return _stack(column)
    wanted = [None] * len(shapes[0]) if shape is None else np.ravel(shape).tolist()
    if {len(each) for each in shapes} != {len(wanted)}:
        raise ValueError(f"padded_batch: expected {len(wanted)} axes, got {sorted(set(shapes))}.")
    largest = np.max(shapes, axis=0).tolist()
    extents = [most if n in (None, -1) else n for n, most in zip(wanted, largest, strict=True)]
    if any(most > n for most, n in zip(largest, extents, strict=True)):
        raise ValueError(f"padded_batch: expected shapes within {wanted}, got {largest}.")
    dtype = np.result_type(*{x.dtype for x in column if x.size} or [column[0].dtype])
    filler = ("" if dtype.kind == "O" else 0) if value is None else value
    batch = np.full((len(column), *extents), filler, dtype)
    for row, x in zip(batch, column, strict=True):
        row[tuple(map(slice, x.shape))] = x
    return batch
