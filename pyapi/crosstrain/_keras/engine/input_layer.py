"""Where a functional model starts."""

from collections.abc import Sequence
from typing import Any

from crosstrain._graph.ops.arguments import as_integer
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.symbolic import Call, KerasTensor


class InputLayer(Layer):
    def __init__(
        self,
        shape: Sequence[int | None] | None = None,
        batch_size: int | None = None,
        dtype: Any = None,
        *,
        batch_shape: Sequence[int | None] | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        shape = kwargs.pop("input_shape", shape)
        super().__init__(
            name=name, dtype="float32" if str(dtype) in ("float64", "None") else dtype, **kwargs
        )
        if (shape is None) == (batch_shape is None) or (batch_shape and batch_size):
            raise ValueError(
                f"{self._where}: expected either shape or batch_shape, such as shape=(784,)."
            )
        given = batch_shape if shape is None else shape
        if not isinstance(given, Sequence):
            raise TypeError(
                f"{self._where}: expected a tuple for the shape, got {given!r}. Write ({given},)."
            )
        self.batch_shape = tuple(
            None if extent is None else as_integer(extent, self._where, "each extent")
            for extent in (given if shape is None else (batch_size, *given))
        )
        if any(extent is not None and extent < 1 for extent in self.batch_shape):
            raise ValueError(
                f"{self._where}: expected positive extents or None, got {self.batch_shape}."
            )
        tensor = KerasTensor(self.batch_shape, self.dtype, name=self.name)
        tensor._call = Call(self, (), {}, tensor)
        self._calls.append(tensor._call)
        self.built = True

    @property
    def input(self) -> KerasTensor:
        return self.output

    def get_config(self) -> dict[str, Any]:
        return dict(batch_shape=self.batch_shape, dtype=self.dtype, name=self.name)


def Input(
    shape: Sequence[int | None] | None = None,
    batch_size: int | None = None,
    dtype: Any = None,
    *,
    batch_shape: Sequence[int | None] | None = None,
    name: str | None = None,
) -> KerasTensor:
    """A symbolic tensor to call layers on. `shape` leaves out the batch."""
    return InputLayer(shape, batch_size, dtype, batch_shape=batch_shape, name=name).output
