"""Job files number the axes of an image N, C, H, W. In the graph they are N, H, W, C."""

from collections.abc import Sequence

from crosstrain._graph import ops
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._jobs.layouts import channels_first, channels_last

_PLACES = (0, 3, 1, 2)


def shape_of(x: Tensor) -> Shape:
    """As Caffe would give it."""
    return tuple(x.shape[place] for place in _PLACES) if x.ndim == 4 else x.shape


def canonical(axis: int, x: Tensor) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"expected an axis of the shape {shape_of(x)}, got axis {axis}.")
    return axis % x.ndim


def place_of(axis: int, x: Tensor) -> int:
    """Where Caffe's axis is in the tensor."""
    axis = canonical(axis, x)
    return _PLACES[axis] if x.ndim == 4 else axis


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Caffe's reshape."""
    if tuple(shape) == shape_of(x):
        return x
    return channels_last(ops.reshape(channels_first(x), shape))


def with_axis_last(x: Tensor, axis: int) -> Tensor:
    """The other axes come in Caffe's order."""
    axis = canonical(axis, x)
    others = [place_of(other, x) for other in range(x.ndim) if other != axis]
    return ops.transpose(x, [*others, place_of(axis, x)])
