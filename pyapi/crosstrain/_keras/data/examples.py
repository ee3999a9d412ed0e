"""Checks a user's (x, y, sample_weight), and flattens it into arrays of equal length."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import name_of
from crosstrain._graph.foreign import host_array, is_on_gpu
from crosstrain._keras import tree
from crosstrain._keras.data.class_weights import weights_by_class
from crosstrain._keras.engine.eager import EagerPlans
from crosstrain._plan.residents import on_device
from crosstrain._plan.workspace import Workspace


class Consumer(Protocol):
    _eager_plans: EagerPlans

    def _count_inputs_and_outputs(self) -> tuple[int | None, int | None]: ...

    def _input_dtypes(self, x: Any) -> Any: ...


@dataclass
class Examples:
    nest: tuple[Any, Any, Any]  # x, y and the weights, with arrays or None as leaves
    dtypes: list[str | None]  # in the graph, for each array

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [leaf for leaf in tree.flatten(self.nest) if leaf is not None]

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: slice) -> "Examples":
        nest = tree.map_leaves(lambda leaf: None if leaf is None else leaf[rows], self.nest)
        return Examples(nest, self.dtypes)


def examples_of(
    model: Consumer, where: str, x: Any, y: Any, weights: Any, class_weight: Any = None
) -> Examples:
    inputs, outputs = model._count_inputs_and_outputs()
    if x is None:
        raise ValueError(f"{where}: expected the data x, got None.")
    workspace = model._eager_plans.workspace
    x = _as_arrays(x, inputs, f"{where}: x", workspace)
    y = _as_arrays(y, outputs, f"{where}: y", workspace)
    weights = _as_arrays(weights, outputs, f"{where}: sample_weight", workspace)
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
    if class_weight is not None:
        if weights is not None:
            raise ValueError(f"{where}: expected sample_weight or class_weight, got both.")
        weights = weights_by_class(model, where, x, y, class_weight)
    dtypes = [
        *tree.flatten(model._input_dtypes(x)),
        *(
            "float32" if leaf.dtype == bool else None
            for leaf in tree.flatten(y)
            if leaf is not None
        ),
        *("float32" for leaf in tree.flatten(weights) if leaf is not None),
    ]
    return Examples((x, y, weights), dtypes)


def unpack(batch: Any, where: str) -> tuple[Any, Any, Any]:
    """A PyTorch DataLoader gives lists where Keras gives tuples."""
    parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(
            f"{where}: expected x, (x, y) or (x, y, sample_weight), got {len(parts)} items."
        )
    x, y, weights = (*parts, None, None)[:3]
    return x, y, weights


def is_sparse(value: Any) -> bool:
    return hasattr(value, "toarray")


def _as_arrays(value: Any, expected: int | None, where: str, workspace: Workspace) -> Any:
    """A list is several arrays if the model has several, or if it holds arrays and may have."""
    if value is None:
        return None
    if is_sparse(value):
        raise TypeError(
            f"{where}: expected a dense array, got a sparse one. Call its toarray(), or if that "
            "is too large, do so for each batch in a PyDataset."
        )
    if isinstance(value, Mapping):
        each = None if (expected or 0) > len(value) else 1  # an entry may then hold several
        return {
            key: _as_arrays(item, each, f"{where}[{key!r}]", workspace)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple) and value:
        holds_arrays = all(
            x is None or isinstance(x, Mapping) or getattr(x, "ndim", 0) for x in value
        )
        is_several = holds_arrays and (expected != 1 or len(value) == 1)
        if is_several or ((expected or 0) > 1 and len(value) == expected and np.ndim(value[0])):
            return [
                _as_arrays(item, 1, f"{where}[{index}]", workspace)
                for index, item in enumerate(value)
            ]
    is_resident = is_on_gpu(value, where)
    array: Any = on_device(value, where, workspace.device) if is_resident else value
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
        fix = " Encode any text as numbers, and call astype('float32')." if array.ndim else ""
        raise TypeError(
            f"{where}: expected an array of real numbers, one row a sample, got {found}.{fix}"
        )
    if len(array) and not array.size:
        raise ValueError(f"{where}: expected samples that hold values, got shape {array.shape}.")
    return array
