"""Samples on their way to the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import (
    DTYPES,
    is_float,
    is_wide,
    name_of,
    size_of,
    standard_array,
    standard_dtype,
)
from crosstrain._graph.tensor import Shape
from crosstrain._plan import conversions
from crosstrain._runtime.strided import StridedArray

_WIDEST = {"bool": "bool", "integer": "int32", "float": "float32"}


class Field(NamedTuple):
    """One array of a data set, such as the images or the labels."""

    row_shape: Shape
    dtype: str  # in the graph
    stored_dtype: str  # in memory: bytes stay bytes until a batch is loaded
    is_rounded: bool = False  # integers beyond int32, which nobody asked to have as floats

    @staticmethod
    def of(array: Any, dtype: str | None = None) -> "Field":
        if dtype is None and is_wide(array):
            return Field(tuple(array.shape[1:]), "float32", "float32", is_rounded=True)
        own = standard_dtype(array.dtype) if name_of(array.dtype) or not dtype else dtype
        dtype = dtype or _WIDEST[DTYPES[own].kind]
        # The kernel that loads a batch widens it, but turns nothing else into integers or truths.
        stays = is_float(dtype) or (own, dtype) == ("uint8", "int32")
        stored = (
            own if stays and own == array.dtype.name and size_of(own) < size_of(dtype) else dtype
        )
        return Field(tuple(array.shape[1:]), dtype, stored)

    @property
    def row_bytes(self) -> int:
        return int(np.prod(self.row_shape)) * size_of(self.stored_dtype)

    def stored(self, array: Any) -> Any:
        """The array as kernels read it. It is not copied if it is so already."""
        if isinstance(array, StridedArray):
            return conversions.converted(array, self.stored_dtype, "The data")
        if not is_float(self.stored_dtype):
            array = standard_array(array, "The data", self.stored_dtype)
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
        fields = tuple(Field.of(array, dtype) for array, dtype in pairs)
        stored = tuple(field.stored(array) for field, array in zip(fields, arrays, strict=True))
        return Block(fields, stored, batch_size or len(stored[0]))

    @property
    def rows(self) -> int:
        return len(self.arrays[0] if self.order is None else self.order)

    def batch_at(self, row: int) -> "Block":
        """A copy, on the host, of the batch that starts there."""
        rows = slice(row, row + self.batch_size)
        chosen = rows if self.order is None else self.order[rows]
        # An array on the device can only be sliced, so in any other order all of it is fetched.
        arrays = (
            np.array((a if self.order is None else np.asarray(a))[chosen]) for a in self.arrays
        )
        return Block(self.fields, tuple(arrays), self.batch_size)
