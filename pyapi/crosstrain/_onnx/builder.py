"""Collects the nodes and constants of an ONNX graph."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._extras import required
from crosstrain._graph.ops.leaves import without_aliases
from crosstrain._graph.tensor import Tensor
from crosstrain._onnx.traces import Extent, Traces

OPSET = 17
_IR_VERSION = 8  # the one that goes with that opset, so that older runtimes take the file
_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


class Builder:
    """Values are known by their names. `batch_source` names an input with a free first axis."""

    def __init__(self, traces: Traces, batch_source: str | None) -> None:
        self.onnx = required("onnx", "onnx", "Export to ONNX")
        self.traces = traces
        self.names: dict[Tensor, str] = {}
        self.scope = "model"
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._small_constants: dict[Any, str] = {}
        self._bytes = 0
        self._numbers = itertools.count()
        self._batch_source = batch_source
        self._batch: str | None = None

    def fresh(self, kind: str) -> str:
        """No layer's name holds a slash, so these never meet those of inputs and outputs."""
        return f"{self.scope}/{kind}_{next(self._numbers)}"

    def node(self, kind: str, inputs: Sequence[str], outputs: Sequence[str], **fields: Any) -> None:
        self._nodes.append(
            self.onnx.helper.make_node(kind, inputs, outputs, self.fresh(kind), **fields)
        )

    def __call__(self, kind: str, *inputs: str, **fields: Any) -> str:
        output = self.fresh(kind)
        self.node(kind, inputs, [output], **fields)
        return output

    def name(self, tensor: Tensor) -> str:
        """A variable or a constant is stored when it is first needed."""
        if tensor not in self.names:
            tensor = without_aliases(tensor)
        if tensor not in self.names:
            self.names[tensor] = self.constant(tensor.numpy())
        return self.names[tensor]

    def constant(self, value: Any, dtype: Any = None) -> str:
        array: NDArray[Any] = np.asarray(value, dtype)
        key = array.size <= 8 and (array.dtype, array.shape, array.tobytes())
        if key in self._small_constants:
            return self._small_constants[key]
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise ValueError("export: the weights exceed the 2 GB that one ONNX file can hold.")
        name = self.fresh("constant")
        self._constants.append(self.onnx.numpy_helper.from_array(array, name))
        if key:
            self._small_constants[key] = name
        return name

    def integers(self, values: Sequence[int]) -> str:
        return self.constant(values, np.int64)

    def extents(self, extents: Sequence[Extent]) -> str:
        """A vector of their values at the batch size of the run."""
        constants = self.integers([extent.constant for extent in extents])
        slopes = [extent.per_sample for extent in extents]
        if not any(slopes):
            return constants
        if self._batch is None:
            assert self._batch_source
            self._batch = self("Shape", self._batch_source, end=1)
        return self("Add", self("Mul", self._batch, self.integers(slopes)), constants)

    def reshaped(self, value: str, shape: Sequence[Extent]) -> str:
        if sum(bool(extent.per_sample) for extent in shape) == 1:
            shape = [Extent(0, -1) if extent.per_sample else extent for extent in shape]
        return self("Reshape", value, self.extents(shape))

    def transposed(self, tensor: Tensor, axes: Sequence[int]) -> str:
        if (leaf := without_aliases(tensor)).node is None and leaf not in self.names:
            return self.constant(leaf.numpy().transpose(axes))
        return self("Transpose", self.name(tensor), perm=axes)

    def cast(self, value: str, source: str, target: str) -> str:
        return value if source == target else self("Cast", value, to=self._element_type(target))

    def described(self, name: str, tensor: Tensor) -> Any:
        shape = [
            "batch" if extent == (1, 0) else None if extent.per_sample else extent.constant
            for extent in self.traces.shape(tensor)
        ]
        return self.onnx.helper.make_tensor_value_info(
            name, self._element_type(tensor.dtype), shape
        )

    def _element_type(self, dtype: str) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[list[Any]]:
        """Yields the nodes made inside. They see the outer values, but not the reverse."""
        outer = self._nodes, self.names, self._batch, self.scope
        self._nodes, self.names = [], dict(self.names)
        try:
            yield self._nodes
        finally:
            self._nodes, self.names, self._batch, self.scope = outer

    def model(self, name: str, inputs: list[Any], outputs: list[Any], version: str) -> Any:
        helper = self.onnx.helper
        return helper.make_model(
            helper.make_graph(self._nodes, name, inputs, outputs, self._constants),
            producer_name="crosstrain",
            producer_version=version,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
