"""Samples on their way to the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import is_wide, standard_array, standard_dtype
from crosstrain._graph.tensor import Shape
from crosstrain._plan import conversions
from crosstrain._runtime.strided import StridedArray


class Field(NamedTuple):
    """One array of a data set, such as the images or the labels."""

    row_shape: Shape
    dtype: str  # in the graph
    stored_dtype: str  # in memory: bytes stay bytes until a batch is loaded
    is_rounded: bool = False  # integers beyond int32, which nobody asked to have as floats

    @staticmethod
    def of(array: Any, dtype: str | None = None, in_place: bool = True) -> "Field":
        if dtype is None and is_wide(array):
            return Field(tuple(array.shape[1:]), "float32", "float32", is_rounded=True)
        dtype = dtype or standard_dtype(np.float32 if array.dtype.kind == "f" else array.dtype)
        is_bytes = array.dtype == bool or (array.dtype == np.uint8 and dtype == "float32")
        if isinstance(array, StridedArray):  # no kernel writes bytes, so they cannot be copied
            is_bytes = is_bytes and in_place and array.is_dense
        stored = "int32" if dtype == "int32" else "uint8" if is_bytes else "float32"
        return Field(tuple(array.shape[1:]), dtype, stored)

    @property
    def row_bytes(self) -> int:
        return int(np.prod(self.row_shape)) * np.dtype(self.stored_dtype).itemsize

    def stored(self, array: Any) -> Any:
        """The array as kernels read it. It is not copied if it is so already."""
        if isinstance(array, StridedArray):
            is_bytes = self.stored_dtype == "uint8"
            return array if is_bytes else conversions.converted(array, self.dtype, "The data")
        if self.dtype != "float32":
            array = standard_array(array, "The data", self.dtype)
        return np.require(array, self.stored_dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


@dataclass(eq=False)
class Block:
    """Whole batches, and perhaps a last partial one."""

    fields: tuple[Field, ...]
    arrays: tuple[Any, ...]  # NumPy's, or StridedArrays on the device
    batch_size: int
    order: NDArray[np.int32] | None = None  # the rows to use; None for all, as they come
    # The same `arrays` will be used again, unchanged, so they are worth leaving on the device.
    lasting: bool = False
    checked: bool = False  # whether its indices are known to be in range

    @staticmethod
    def of(
        arrays: Sequence[Any],
        dtypes: Sequence[str | None] | None = None,
        batch_size: int | None = None,
    ) -> "Block":
        """By default the arrays are one batch, and keep their kind of number."""
        pairs = zip(arrays, dtypes or [None] * len(arrays), strict=True)
        fields = tuple(Field.of(array, dtype, in_place=False) for array, dtype in pairs)
        stored = tuple(field.stored(array) for field, array in zip(fields, arrays, strict=True))
        return Block(fields, stored, batch_size or len(stored[0]))

    @property
    def rows(self) -> int:
        return len(self.arrays[0] if self.order is None else self.order)
