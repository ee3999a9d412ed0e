"""Finds the data that a graph uses as labels or indices, so that it can be checked beforehand."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.ops.elementwise import is_result_of
from crosstrain._graph.ops.indexing import Gather
from crosstrain._graph.ops.probabilities import CrossEntropy
from crosstrain._graph.ops.views import Alias, Reshape, Transpose
from crosstrain._graph.tensor import Tensor, nodes_in_order
from crosstrain._plan.conversions import holds_only_indices
from crosstrain._runtime.strided import StridedArray

_ELEMENTS_AT_A_TIME = 1 << 22


class IndexLimit(NamedTuple):
    field: int
    extent: int
    where: str
    is_label: bool

    def check(self, array: NDArray[Any] | StridedArray) -> None:
        # An array on the device comes to the host only to have its bad value named.
        if isinstance(array, StridedArray) and holds_only_indices(array, self.extent):
            return
        rows = max(_ELEMENTS_AT_A_TIME * len(array) // max(array.size, 1), 1)
        for start in range(0, len(array), rows):
            part = np.asarray(array[start : start + rows])
            is_valid = (part >= 0) & (part < self.extent)
            if part.dtype.kind == "f":
                is_valid &= part == np.floor(part)
            if not is_valid.all():
                place = np.unravel_index(is_valid.argmin(), part.shape)
                raise self._error(part[place], start + int(place[0]))

    def _error(self, value: Any, sample: int) -> Exception:
        what, fix = "indices", "Make the table larger, or map such values into it."
        if self.is_label:
            what, fix = "labels", "Number the classes from 0, and give each an output."
        return IndexOutOfRangeError(
            f"{self.where}: expected whole {what} from 0 to {self.extent - 1}, got {value} in "
            f"sample {sample}. {fix}"
        )


class IndexOutOfRangeError(IndexError, ValueError):
    """Both a bad index, as when a kernel finds it, and a bad value among the data."""


def index_limits(roots: Iterable[Tensor], batch: Sequence[Tensor]) -> list[IndexLimit]:
    fields = {tensor: index for index, tensor in enumerate(batch)}
    limits: dict[tuple[int, int], IndexLimit] = {}
    for node in nodes_in_order(roots):
        is_label = isinstance(node.op, CrossEntropy) and node.inputs[1].dtype == "int32"
        if is_label or isinstance(node.op, Gather):
            table, indices = node.inputs
            while _keeps_values(indices):
                indices = indices.inputs[0]
            if indices in fields:
                extent = table.shape[node.op.axis if isinstance(node.op, Gather) else -1]
                limit = IndexLimit(fields[indices], extent, node.scope or "gather", is_label)
                limits.setdefault(limit[:2], limit)
    return list(limits.values())


def _keeps_values(tensor: Tensor) -> bool:
    is_cast = is_result_of(tensor, "float_to_int", "int_to_float")
    return is_cast or isinstance(tensor.op, Alias | Reshape | Transpose)
