"""Layers that shift and scale features."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.dtypes import name_of
from crosstrain._graph.foreign import host_array
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.preprocessing.adapting import _Adapting

_LEAST_DEVIATION = 1e-7
# `adapt` reads an array in parts of about this many elements, so it may be larger than memory.
_PART_SIZE = 1 << 20


class Rescaling(Layer):
    """`inputs * scale + offset`. Each is a number, or one for each channel."""

    supports_masking = True

    def __init__(self, scale: Any, offset: Any = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale, self.offset = scale, offset
        _finite(scale, "scale")
        _finite(offset, "offset")

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.as_float(inputs)
        return x * _by_channel(self.scale, x) + _by_channel(self.offset, x)


class Normalization(_Adapting):
    """`(inputs - mean) / √variance`, with statistics that are given or found by `adapt`.

    Each index along `axis` has its own. With `axis=None` there is one mean and one variance.
    `invert` undoes it.

    >>> normalize = layers.Normalization()
    >>> normalize.adapt(np.array([[0.0, 10.0], [2.0, 30.0]]))
    >>> normalize(np.array([[2.0, 0.0]])).numpy().tolist()
    [[1.0, -2.0]]
    """

    supports_masking = True
    _untracked = Layer._untracked | {"_seen"}

    def __init__(
        self,
        axis: Any = -1,
        mean: Any = None,
        variance: Any = None,
        invert: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis = () if axis in (None, (), []) else checks.axes(self, "axis", axis)
        self.invert = invert
        if (mean is None) != (variance is None):
            raise ValueError("expected both mean and variance, or neither, got one of them.")
        self._given = None
        self.reset_state()
        if mean is not None:
            self._given = _finite(mean, "mean"), _finite(variance, "variance")
            if (self._given[1] < 0).any():
                raise ValueError(f"expected a variance that is not negative, got {variance}.")

    def build(self, input_shape: Any) -> None:
        shapes.expect(input_shape, "...")
        kept = as_axes(self.axis, len(input_shape), "axis")
        self._expected = [n if axis in kept else "any" for axis, n in enumerate(input_shape)]
        shape = tuple(input_shape[axis] for axis in sorted(kept))
        if None in shape:
            raise ValueError(
                f"expected known extents along axis {self.axis}, got shape {input_shape}. "
                "For one mean of everything, pass axis=None."
            )
        if self._given is None:
            self.adapt_mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
            self.adapt_variance = self.add_weight(shape, "ones", trainable=False, name="variance")
            # Never used, but it keeps the list of weights the same as Keras's.
            self.count = self.add_weight((), "zeros", "int32", trainable=False, name="count")
            self._statistics: list[Tensor] = [self.adapt_mean, self.adapt_variance]
        else:
            self._statistics = [ops.broadcast_to(ops.as_float(x), shape) for x in self._given]

    @property
    def mean(self) -> Tensor:
        """What it subtracts."""
        return self._spread(self._statistics[0])

    @property
    def variance(self) -> Tensor:
        """The square of what it divides by."""
        return self._spread(self._statistics[1])

    def _spread(self, statistic: Tensor) -> Tensor:
        extents = [1 if n == "any" else n for n in self._expected]
        return ops.reshape(statistic, extents)

    @property
    def _is_given(self) -> bool:
        return self._given is not None

    def reset_state(self) -> None:
        self._seen = 0, np.zeros(()), np.zeros(())  # the count, the mean, and the squares about it

    def update_state(self, data: Any) -> None:
        if self._given is not None:
            raise ValueError("expected adapt() or a given mean and variance, got both.")
        for part in self._parts(data):
            if not self.built:
                self.build(part.shape)
            shapes.expect(part, *self._expected)
            axes = tuple(axis for axis, n in enumerate(self._expected) if n == "any")
            added, (count, mean, squares) = math.prod(part.shape[a] for a in axes), self._seen
            # Chan's update, which stays accurate when the mean is far from 0.
            shift, share = part.mean(axes) - mean, added / (count + added)
            squares = squares + part.var(axes) * added + shift**2 * count * share
            self._seen = count + added, mean + shift * share, squares

    def finalize_state(self) -> None:
        count, mean, squares = self._seen
        if not count:
            raise ValueError("expected data to adapt to, got none.")
        self.adapt_mean.assign(mean)
        self.adapt_variance.assign(squares / count)

    def _parts(self, data: Any) -> Iterator[NDArray[np.float64]]:
        array = np.atleast_1d(host_array(data, "adapt"))
        rows = max(_PART_SIZE * len(array) // max(array.size, 1), 1)
        if 0 in as_axes(self.axis, array.ndim, "axis"):
            rows = max(len(array), 1)
        for start in range(0, len(array) if array.size else 0, rows):
            yield _finite(array[start : start + rows], "the data")

    def call(self, inputs: Tensor) -> Tensor:
        # Samples may come with other leading axes than those of the data given to `adapt`.
        first = next((a for a, n in enumerate(self._expected) if n != "any"), len(self._expected))
        ends = self._expected[first:]
        shapes.expect(inputs, "...", *ends)
        mean, variance = (ops.reshape(x, x.shape[first:]) for x in (self.mean, self.variance))
        deviation = ops.maximum(ops.sqrt(variance), _LEAST_DEVIATION)
        return mean + inputs * deviation if self.invert else (inputs - mean) / deviation


def _by_channel(numbers: Any, x: Tensor) -> Tensor:
    y = ops.as_float(numbers)
    is_first = formats.resolved(None) == "channels_first" and y.ndim == 1 and x.ndim > 2
    return y[:, None, None] if is_first else y


def _finite(value: Any, name: str) -> NDArray[np.float64]:
    array = host_array(value, name)
    if not name_of(array.dtype):
        raise TypeError(f"expected numbers for {name}, got elements of dtype {array.dtype}.")
    if not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers for {name}, got NaN or infinity.")
    return array.astype(np.float64)
