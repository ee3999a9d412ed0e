"""Where a functional model starts."""

from collections.abc import Sequence
from typing import Any

from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.ops.arguments import as_integer
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.symbolic import Call, KerasTensor


class InputLayer(Layer):
    """The layer behind `Input`, with its arguments. Its `output` is the symbolic tensor."""

    sparse = ragged = False

    def __init__(
        self,
        shape: Sequence[int | None] | None = None,
        batch_size: int | None = None,
        dtype: Any = None,
        sparse: bool | None = None,
        ragged: bool | None = None,
        batch_shape: Sequence[int | None] | None = None,
        input_tensor: KerasTensor | None = None,
        optional: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        shape = kwargs.pop("input_shape", shape)
        if input_tensor is not None and not isinstance(input_tensor, KerasTensor):
            raise ValueError(f"Input: expected a symbolic tensor, got {input_tensor!r}.")
        dtype = dtype or getattr(input_tensor, "dtype", "float32")
        super().__init__(name=name, dtype="float32", **kwargs)
        self._dtype = standard_dtype(getattr(dtype, "compute_dtype", dtype))
        checks.only_default(self, "sparse", sparse, None, False)
        checks.only_default(self, "ragged", ragged, None, False)
        if input_tensor is not None and shape is None and batch_shape is None:
            shape = input_tensor.shape[1:]
        if input_tensor is not None and batch_shape is None and batch_size is None:
            batch_size = input_tensor.shape[0]
        self.batch_shape = self._checked_shape(shape, batch_size, batch_shape)
        self.optional = bool(optional)
        tensor = input_tensor
        if tensor is None:
            tensor = KerasTensor(self.batch_shape, self.dtype, name=self.name)
        elif (tensor.shape, tensor.dtype) != (self.batch_shape, self.dtype):
            raise ValueError(
                f"expected {self.dtype} of shape {self.batch_shape}, as the other arguments say, "
                f"got {tensor!r}. Give only the tensor."
            )
        self._calls.append(Call(self, (), {}, tensor))
        if tensor._call is None:  # any other stays a part of the model that it came from
            tensor._call, tensor._is_optional = self._calls[0], self.optional
        self.built = True

    def _checked_shape(self, shape: Any, batch_size: Any, whole: Any) -> tuple[int | None, ...]:
        if (shape is None) == (whole is None) or (whole and batch_size):
            raise ValueError("expected either shape or batch_shape, such as shape=(784,).")
        given = whole if shape is None else shape
        if not isinstance(given, Sequence):
            raise TypeError(f"expected a tuple for the shape, got {given!r}. Write ({given},).")
        extents = tuple(
            None if extent is None else as_integer(extent, self._where, "each extent")
            for extent in (given if shape is None else (batch_size, *given))
        )
        if any(extent is not None and extent < 1 for extent in extents):
            raise ValueError(f"expected positive extents or None, got {extents}.")
        return extents

    @property
    def dtype(self) -> str:
        """That of its tensor."""
        return self._dtype

    @property
    def input(self) -> KerasTensor:
        return self.output

    def call(self) -> None:
        """Nothing: a model puts its data in the place of `output`."""

    def get_config(self) -> dict[str, Any]:
        config = dict(batch_shape=self.batch_shape, dtype=self.dtype, name=self.name)
        return config | ({"optional": True} if self.optional else {})


def Input(
    shape: Sequence[int | None] | None = None,
    batch_size: int | None = None,
    dtype: Any = None,
    sparse: bool | None = None,
    ragged: bool | None = None,
    batch_shape: Sequence[int | None] | None = None,
    name: str | None = None,
    tensor: KerasTensor | None = None,
    optional: bool = False,
) -> KerasTensor:
    """A symbolic tensor to call layers on, and to start a `Model` from.

    Args:
        shape: that of one sample, with None for an extent that varies.
        batch_size: None for any.
        dtype: float32 by default; "string" for text.
        sparse: not supported.
        ragged: not supported. Pad the sequences, and mask them.
        batch_shape: `batch_size` and `shape` in one.
        name: its key in a dict of inputs.
        tensor: a symbolic tensor to use, in place of making one.
        optional: whether a call may give None for it.

    >>> keras.Input((None, 3), name="track").shape
    (None, None, 3)
    """
    layer = InputLayer(
        shape, batch_size, dtype, sparse, ragged, batch_shape, tensor, optional, name
    )
    return layer.output
