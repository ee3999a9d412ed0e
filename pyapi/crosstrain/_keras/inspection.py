"""Questions about tensors. Shapes are static, so the answers are Python's own numbers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.symbolic import KerasTensor


def is_tensor(x: Any) -> bool:
    """Whether x is a tensor or a variable, and not an array or a symbolic tensor."""
    return isinstance(x, Tensor)


def _described(x: Any) -> Tensor | KerasTensor:
    return x if isinstance(x, Tensor | KerasTensor) else ops.as_tensor(x)


def shape(x: Any) -> tuple[Any, ...]:
    """Only a symbolic tensor has None for an extent; inside a layer's call all are numbers."""
    return x.shape if isinstance(x, np.ndarray) else _described(x).shape


def ndim(x: Any) -> int:
    """The number of axes."""
    return len(shape(x))


def size(x: Any) -> int | None:
    """The number of elements, or None if an extent is."""
    return None if None in shape(x) else math.prod(shape(x))


def dtype(x: Any) -> str:
    """The name of the type of the elements, such as "float32"."""
    return _described(x).dtype


def convert_to_numpy(x: Any) -> NDArray[Any]:
    """Computes x, and gives a new NumPy array of its value."""
    return np.array(x)
