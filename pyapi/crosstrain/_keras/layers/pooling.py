"""Pooling over windows, and over whole sequences and images."""

from typing import Any, ClassVar

from crosstrain._graph import ops
from crosstrain._graph.composed import convolution
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes


class _Pooling(Layer):
    _rank: ClassVar[int]
    _takes_maximum: ClassVar[bool] = False
    data_format = "channels_last"

    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        convolution.check_channels_last(data_format)
        self.pool_size = convolution.per_axis(pool_size, self._rank, "pool_size")
        strides = pool_size if strides is None else strides
        self.strides = convolution.per_axis(strides, self._rank, "strides")
        self.padding = checks.choice(self, "padding", str(padding).lower(), ("valid", "same"))

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect_spatial(inputs, self._rank)
        pool = convolution.max_pool if self._takes_maximum else convolution.average_pool
        return pool(inputs, self.pool_size, self.strides, self.padding)


class MaxPooling1D(_Pooling):
    """The greatest value in each window of steps."""

    _rank, _takes_maximum = 1, True


class MaxPooling2D(_Pooling):
    """The greatest value in each window of an image."""

    _rank, _takes_maximum = 2, True


class AveragePooling1D(_Pooling):
    """The mean of each window of steps. Padding does not count."""

    _rank = 1


class AveragePooling2D(_Pooling):
    """The mean of each window of an image. Padding does not count."""

    _rank = 2


class _GlobalPooling(Layer):
    data_format = "channels_last"

    def __init__(
        self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        convolution.check_channels_last(data_format)
        self.keepdims = keepdims


class GlobalMaxPooling1D(_GlobalPooling):
    """Each channel's greatest value over the steps."""

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect_spatial(inputs, 1)
        return ops.max(inputs, 1, self.keepdims)


class GlobalMaxPooling2D(_GlobalPooling):
    """Each channel's greatest value over the image."""

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect_spatial(inputs, 2)
        return ops.max(inputs, (1, 2), self.keepdims)


class GlobalAveragePooling1D(_GlobalPooling):
    """Each channel's mean over the steps that are not masked, or 0 if they all are."""

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        shapes.expect_spatial(inputs, 1)
        if mask is None:
            return ops.mean(inputs, 1, self.keepdims)
        weights = shapes.aligned(ops.as_float(mask), inputs)
        count = ops.maximum(ops.sum(weights, 1, self.keepdims), 1.0)
        return ops.sum(inputs * weights, 1, self.keepdims) / count

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


class GlobalAveragePooling2D(_GlobalPooling):
    """Each channel's mean over the image."""

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect_spatial(inputs, 2)
        return ops.mean(inputs, (1, 2), self.keepdims)
