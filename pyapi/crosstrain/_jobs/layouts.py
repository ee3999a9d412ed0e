"""How an array in a job's files maps to the one that kernels read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.tensor import Shape, Tensor


class Layout(NamedTuple):
    """Kernels see the array of `shape` reshaped to `split`, with its axes in the order `axes`."""

    shape: Shape
    split: Shape
    axes: tuple[int, ...]

    @staticmethod
    def of(shape: Shape, axes: tuple[int, ...] | None = None) -> "Layout":
        return Layout(shape, shape, axes or tuple(range(len(shape))))

    @staticmethod
    def of_activations(shape: Shape) -> "Layout":
        """Whatever has four axes is an image, and has its channels last."""
        return Layout.of(shape, (0, 2, 3, 1) if len(shape) == 4 else None)

    @property
    def inner_shape(self) -> Shape:
        return tuple(self.split[axis] for axis in self.axes)

    def array_in(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self.split).transpose(self.axes)

    def array_out(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(array.transpose(self._undo)).reshape(self.shape)

    def tensor_in(self, tensor: Tensor) -> Tensor:
        return ops.transpose(ops.reshape(tensor, self.split), self.axes)

    def tensor_out(self, tensor: Tensor) -> Tensor:
        return ops.reshape(ops.transpose(tensor, self._undo), self.shape)

    @property
    def _undo(self) -> list[int]:
        return [self.axes.index(axis) for axis in range(len(self.axes))]


def channels_last(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 3, 1)) if x.ndim == 4 else x


def channels_first(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 3, 1, 2)) if x.ndim == 4 else x
