"""Finds the data that a graph uses as labels or indices, so that it can be checked beforehand."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.ops.elementwise import is_result_of
from crosstrain._graph.ops.indexing import Gather
from crosstrain._graph.ops.leaves import Alias
from crosstrain._graph.ops.probabilities import CrossEntropy
from crosstrain._graph.ops.views import Reshape, Transpose
from crosstrain._graph.tensor import Node, Placeholder, Tensor, ancestors, nodes_in_order
from crosstrain._graph.variable import Variable
from crosstrain._plan.conversions import holds_only_indices
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.strided import StridedArray

_ELEMENTS_AT_A_TIME = 1 << 22


class IndexLimit(NamedTuple):
    field: int
    extent: int
    where: str
    is_label: bool
    ignored: tuple[float, ...] = ()  # labels that the graph replaces wherever they are
    sieve: "_Sieve | None" = None  # if it replaces others by a mask or a weight

    def check(self, arrays: Sequence[Any], workspace: Workspace) -> None:
        array = arrays[self.field]
        # An array on the device comes to the host only to have its bad value named.
        if isinstance(array, StridedArray) and holds_only_indices(array, self.extent):
            return
        rows = max(_ELEMENTS_AT_A_TIME * len(array) // max(array.size, 1), 1)
        for start in range(0, len(array), rows):
            part = np.asarray(array[start : start + rows])
            is_valid = (part >= 0) & (part < self.extent)
            if part.dtype.kind not in "biu":
                is_valid &= part == np.floor(part)
            for label in self.ignored:
                is_valid |= part == label
            if is_valid.all():
                continue
            first = int(is_valid.argmin())
            if self.sieve:
                first = self.sieve.first_that_counts(~is_valid, arrays, start, workspace)
            if first >= 0:
                place = np.unravel_index(first, part.shape)
                raise self._error(part[place], start + int(place[0]))

    def _error(self, value: Any, sample: int) -> Exception:
        what, fix = "indices", "Make the table larger, or map such values into it."
        if self.is_label:
            what, fix = (
                "labels",
                (
                    "Number the classes from 0, and give each an output. To leave a label out, "
                    "mask it, give it the weight 0, or name it as the loss's ignore_class."
                ),
            )
        return IndexOutOfRangeError(
            f"{self.where}: expected whole {what} from 0 to {self.extent - 1}, got {value} in "
            f"sample {sample}. {fix}"
        )


class IndexOutOfRangeError(IndexError, ValueError):
    """Both a bad index, as when a kernel finds it, and a bad value among the data."""


class _Sieve:
    """Finds the labels that reach the loss, by running the part of the step that replaces others.

    `path` leads from the loss's labels back to those of the batch.
    """

    def __init__(self, path: list[Tensor], labels: Tensor, batch: Sequence[Tensor]) -> None:
        conditions = [x.inputs[0] for x in path if is_result_of(x, "select")]
        needed = set(ancestors(conditions, set(batch)))
        self._inputs = {
            i: Placeholder(x.shape, x.dtype) for i, x in enumerate(batch) if x in needed
        }
        copies: dict[Tensor, Tensor] = {batch[i]: x for i, x in self._inputs.items()}
        for node in nodes_in_order(conditions, set(batch)):
            copy = Node(node.op, [copies.get(x, x) for x in node.inputs])
            copies.update((x, copy.output(key)) for key, x in node.outputs.items())
        self._marks = Placeholder(labels.shape, "int32")
        marks: Tensor = self._marks
        for x in reversed(path):
            if is_result_of(x, "select"):
                marks = ops.where(copies.get(x.inputs[0], x.inputs[0]), marks, 0)
            elif isinstance(x.op, Reshape | Transpose):
                marks = x.op(marks)
        self._survivors = marks
        self._plan: Plan | None = None

    def first_that_counts(
        self, is_bad: NDArray[np.bool_], arrays: Sequence[Any], offset: int, workspace: Workspace
    ) -> int:
        """The flat place of the first bad label that counts, or -1. Row 0 is sample `offset`."""
        self._plan = self._plan or Plan([self._survivors], workspace=Workspace(workspace.device))
        size, width = len(self._marks), is_bad[0].size
        positions = np.arange(1, self._marks.size + 1, dtype=np.int32).reshape(self._marks.shape)
        suspects = np.flatnonzero(is_bad.reshape(len(is_bad), -1).any(1))
        for start in np.unique(suspects // size) * size:
            stop = min(start + size, len(is_bad))
            rows = np.minimum(np.arange(size), stop - start - 1)  # a last batch is filled up
            feeds = {self._marks: positions * is_bad[start:stop][rows]}
            for field, x in self._inputs.items():
                part = np.asarray(arrays[field][offset + start : offset + stop])
                feeds[x] = part[rows].astype(x.dtype, copy=False)
            (survivors,) = self._plan(feeds)
            if survivors.any():
                return int(start * width + survivors[survivors > 0].min() - 1)
        return -1


def index_limits(roots: Iterable[Tensor], batch: Sequence[Tensor]) -> list[IndexLimit]:
    fields = {tensor: index for index, tensor in enumerate(batch)}
    limits: dict[tuple[int, int], IndexLimit] = {}
    for node in nodes_in_order(roots):
        is_label = isinstance(node.op, CrossEntropy) and node.inputs[1].dtype == "int32"
        if not is_label and not isinstance(node.op, Gather):
            continue
        table, indices = node.inputs[:2]
        path, ignored = [], []
        while _keeps_values(indices) or (is_label and _replaces_some(indices)):
            if (label := _replaced_label(indices)) is None:
                path.append(indices)
            else:
                ignored.append(label)
            indices = indices.inputs[is_result_of(indices, "select")]
        conditions = [x.inputs[0] for x in path if is_result_of(x, "select")]
        # What depends on weights or on draws may change, so only the kernel can check it.
        is_fixed = not any(isinstance(x, Variable) for x in ancestors(conditions, fields))
        if indices in fields and is_fixed:
            extent = table.shape[node.op.axis if isinstance(node.op, Gather) else -1]
            sieve = _Sieve(path, indices, batch) if conditions else None
            where = node.scope or "gather"
            limit = IndexLimit(fields[indices], extent, where, is_label, tuple(ignored), sieve)
            limits.setdefault(limit[:2], limit)
    return list(limits.values())


def _replaces_some(tensor: Tensor) -> bool:
    """Whether it is `where(condition, labels, 0)`."""
    is_select = is_result_of(tensor, "select") and tensor.inputs[1].shape == tensor.shape
    return is_select and ops.fill_value(tensor.inputs[2]) == 0


def _replaced_label(tensor: Tensor) -> float | None:
    """The n of `where(labels != n, labels, 0)`, which needs no sieve."""
    if is_result_of(tensor, "select") and is_result_of(tensor.inputs[0], "equal"):
        is_ignored, false = tensor.inputs[0].inputs
        if is_result_of(is_ignored, "int_equal") and ops.fill_value(false) == 0:
            labels, label = is_ignored.inputs
            return ops.fill_value(label) if labels is tensor.inputs[1] else None
    return None


def _keeps_values(tensor: Tensor) -> bool:
    is_cast = is_result_of(tensor, "float_to_int", "int_to_float", "copy")
    return is_cast or isinstance(tensor.op, Alias | Reshape | Transpose)
