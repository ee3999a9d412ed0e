"""Checks a user's (x, y, sample_weight), and flattens it into arrays of equal length."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import STRING, name_of
from crosstrain._graph.foreign import host_array, is_on_gpu
from crosstrain._graph.host import is_text, text_array
from crosstrain._graph.tensor import Shape
from crosstrain._keras import tree
from crosstrain._keras.data.class_weights import weights_by_class
from crosstrain._keras.engine.eager import EagerPlans
from crosstrain._keras.symbolic import input_like
from crosstrain._plan.residents import on_device
from crosstrain._training.blocks import Field

_TEXT_FIX = (
    " Encode any text as numbers, and call astype('float32'); or start the model with "
    "TextVectorization or StringLookup."
)


class Consumer(Protocol):
    _eager_plans: EagerPlans

    def _count_inputs_and_outputs(self) -> tuple[int | None, int | None]: ...

    def _input_dtypes(self, x: Any) -> Any: ...

    def _has_own_loss(self) -> bool: ...

    def _holds_text_layers(self) -> bool: ...

    def _columns_among(self, names: list[Any]) -> list[Any]: ...


@dataclass
class Examples:
    nest: tuple[Any, Any, Any]  # x, y and the weights, with arrays or None as leaves
    dtypes: list[str | None]  # in the graph, for each array
    is_one_tuple: bool = False  # x holds a batch that is too long to be (x, y, sample_weight)

    @property
    def has_text(self) -> bool:
        return STRING in self.dtypes

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [leaf for leaf in tree.flatten(self.nest) if leaf is not None]

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: slice) -> "Examples":
        nest = tree.map_leaves(lambda leaf: None if leaf is None else leaf[rows], self.nest)
        return Examples(nest, self.dtypes, self.is_one_tuple)


def examples_of(
    model: Consumer,
    where: str,
    x: Any,
    y: Any,
    weights: Any,
    class_weight: Any = None,
    is_stock: bool = True,
) -> Examples:
    """`is_stock` says that the step is not the user's, so the data must fit the model."""
    inputs, outputs = model._count_inputs_and_outputs()
    if not is_stock or model._has_own_loss():
        outputs = None if outputs == 1 and isinstance(y, tuple) else outputs
        inputs = None if inputs == 1 and isinstance(x, tuple | list) and not is_stock else inputs
    if x is None:
        raise ValueError(f"{where}: expected the data x, got None.")
    if hasattr(x, "columns") and (names := model._columns_among(list(x.columns))):
        x = {name: x[name] for name in names}
    x = _as_arrays(x, inputs, f"{where}: x", model)
    y = _as_arrays(y, outputs, f"{where}: y", model)
    weights = _as_arrays(weights, outputs, f"{where}: sample_weight", model)
    lengths = {
        name: [len(leaf) for leaf in tree.flatten(nest) if leaf is not None]
        for name, nest in dict(x=x, y=y, sample_weight=weights).items()
    }
    distinct = {length for each in lengths.values() for length in each}
    if len(distinct) > 1:
        found = "; ".join(f"{', '.join(map(str, n))} in {name}" for name, n in lengths.items() if n)
        raise ValueError(
            f"{where}: expected the same number of samples in each array, got {found}."
        )
    if distinct <= {0}:
        raise ValueError(f"{where}: expected at least one sample, got none.")
    x_dtypes = _input_dtypes(model, where, x, is_stock)
    if class_weight is not None:
        if weights is not None:
            raise ValueError(f"{where}: expected sample_weight or class_weight, got both.")
        weights = weights_by_class(
            model, where, lambda rows: input_specs(x, x_dtypes, rows), y, class_weight
        )
    return Examples((x, y, weights), [*x_dtypes, *_other_dtypes(y, weights)])


def _input_dtypes(model: Consumer, where: str, x: Any, is_stock: bool) -> list[str | None]:
    arrays = tree.flatten(x)
    try:
        wanted = tree.flatten(model._input_dtypes(x))
    except ValueError:
        if is_stock:
            raise
        wanted = [None] * len(arrays)  # the user's step need not give x to the model as it is
    pairs = [pair for pair in zip(arrays, wanted, strict=True) if pair[0] is not None]
    for array, dtype in pairs:
        if dtype is not None and (dtype == STRING) != _is_text(array):
            raise TypeError(
                f"{where}: expected {dtype} for an input, got "
                f"{'text' if _is_text(array) else array.dtype}. Only an Input with "
                "dtype='string' takes text, and it takes nothing else."
            )
    return [STRING if _is_text(array) else dtype for array, dtype in pairs]


def _other_dtypes(y: Any, weights: Any) -> list[str | None]:
    targets = (leaf for leaf in tree.flatten(y) if leaf is not None)
    return [
        *(STRING if _is_text(a) else "float32" if a.dtype == bool else None for a in targets),
        *("float32" for leaf in tree.flatten(weights) if leaf is not None),
    ]


def _is_text(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == object


def spec_of(array: Any, dtype: str | None) -> tuple[Shape, str]:
    """The shape of one of the array's rows, and its dtype in the graph."""
    return (array.shape[1:], STRING) if dtype == STRING else Field.of(array, dtype)[:2]


def input_specs(x: Any, dtypes: Iterable[str | None], rows: int) -> Any:
    """Describes a batch of the arrays in x."""
    remaining = iter(dtypes)

    def described(array: Any) -> Any:
        shape, dtype = spec_of(array, next(remaining))
        return input_like((rows, *shape), dtype)

    return tree.map_leaves(lambda array: None if array is None else described(array), x)


def is_sparse(value: Any) -> bool:
    return hasattr(value, "toarray")


def _as_arrays(value: Any, expected: int | None, where: str, model: Consumer) -> Any:
    """A list is several arrays if the model has several, or if it holds arrays and may have."""
    if value is None:
        return None
    if is_sparse(value):
        raise TypeError(
            f"{where}: expected a dense array, got a sparse one. Call its toarray(), or if that "
            "is too large, do so for each batch in a PyDataset."
        )
    if isinstance(value, Mapping):
        each = max((expected or 0) - len(value), 0) + 1  # the most that an entry may hold
        return {
            key: _as_arrays(item, each, f"{where}[{key!r}]", model) for key, item in value.items()
        }
    is_nested = isinstance(value, list | tuple) and (expected or 0) > 1 and len(value) == expected
    if is_text(value) and not (is_nested and np.ndim(value[0])) and model._holds_text_layers():
        if not (text := text_array(value, where)).ndim:
            raise TypeError(f"{where}: expected a row for each sample, got one string. Use [ ].")
        return text
    if isinstance(value, list | tuple) and value:
        holds_arrays = all(
            x is None or isinstance(x, Mapping) or getattr(x, "ndim", 0) for x in value
        )
        is_several = holds_arrays and (expected != 1 or len(value) == 1)
        if is_several or ((expected or 0) > 1 and len(value) == expected and np.ndim(value[0])):
            return [
                _as_arrays(item, 1, f"{where}[{index}]", model) for index, item in enumerate(value)
            ]
    is_resident = is_on_gpu(value, where)
    array: Any = (
        on_device(value, where, model._eager_plans.workspace.device) if is_resident else value
    )
    try:
        array = array if is_resident or isinstance(array, np.memmap) else host_array(array, where)
    except ValueError:
        raise ValueError(
            f"{where}: expected samples of one shape, got several. Pad them, as with "
            "utils.pad_sequences(). If they are several inputs, give the model as many; if they "
            "are (x, y) pairs, give them in batches, from a generator or a PyDataset."
        ) from None
    if not name_of(array.dtype) or not array.ndim:
        found = f"elements of dtype {array.dtype}" if array.ndim else f"a {type(value).__name__}"
        fix = _TEXT_FIX if array.ndim else ""
        raise TypeError(
            f"{where}: expected an array of real numbers, one row a sample, got {found}.{fix}"
        )
    if len(array) and not array.size:
        raise ValueError(f"{where}: expected samples that hold values, got shape {array.shape}.")
    return array
