"""Pooling over windows, to a fixed size, and over whole sequences, images and volumes."""

from collections.abc import Callable
from typing import Any, ClassVar

from crosstrain._graph import ops
from crosstrain._graph.composed import pooling
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.spatial import _Spatial


class _Reducing(_Spatial):
    _reduce: ClassVar[Callable[..., Tensor]]


class _Pooling(_Reducing):
    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Each spatial axis shrinks by about its stride.

        Args:
            pool_size: the window: one number for all the spatial axes, or one for each.
            strides: the distances between windows, by default `pool_size`.
            padding: "valid" leaves out windows that overhang, and "same" reduces their inside.
            data_format: "channels_last" or "channels_first". None takes the process's default.
        """
        super().__init__(name=name, **kwargs)
        self._set_format(data_format)
        self.pool_size = per_axis(pool_size, self.rank, "pool_size")
        self.strides = per_axis(pool_size if strides is None else strides, self.rank, "strides")
        self.padding = checks.choice(self, "padding", str(padding).lower(), ("valid", "same"))

    def call(self, inputs: Tensor) -> Tensor:
        window = self.pool_size, self.strides, self.padding
        return self._from_last(type(self)._reduce(self._to_last(inputs), *window, "channels_last"))


class MaxPooling1D(_Pooling):
    """The greatest value in each window of (batch, steps, channels)."""

    rank, _reduce = 1, staticmethod(pooling.max_pool)


class MaxPooling2D(_Pooling):
    """The greatest value in each window of (batch, height, width, channels)."""

    rank, _reduce = 2, staticmethod(pooling.max_pool)


class MaxPooling3D(_Pooling):
    """The greatest value in each window of (batch, depth, height, width, channels)."""

    rank, _reduce = 3, staticmethod(pooling.max_pool)


class AveragePooling1D(_Pooling):
    """The mean of each window of (batch, steps, channels)."""

    rank, _reduce = 1, staticmethod(pooling.average_pool)


class AveragePooling2D(_Pooling):
    """The mean of each window of (batch, height, width, channels)."""

    rank, _reduce = 2, staticmethod(pooling.average_pool)


class AveragePooling3D(_Pooling):
    """The mean of each window of (batch, depth, height, width, channels)."""

    rank, _reduce = 3, staticmethod(pooling.average_pool)


class _AdaptivePooling(_Reducing):
    def __init__(self, output_size: Any, data_format: str | None = None, **kwargs: Any) -> None:
        """The windows follow from the size of the input, and may overlap by one place.

        Args:
            output_size: the spatial extents of the result: one number for all, or one for each.
            data_format: "channels_last" or "channels_first". None takes the process's default.
        """
        super().__init__(**kwargs)
        self._set_format(data_format)
        self.output_size = per_axis(output_size, self.rank, "output_size")

    def call(self, inputs: Tensor) -> Tensor:
        x = self._to_last(inputs)
        return self._from_last(type(self)._reduce(x, self.output_size, "channels_last"))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"output_size": self.output_size}


class AdaptiveMaxPooling1D(_AdaptivePooling):
    """Max pooling of (batch, steps, channels) to `output_size`."""

    rank, _reduce = 1, staticmethod(pooling.adaptive_max_pool)


class AdaptiveMaxPooling2D(_AdaptivePooling):
    """Max pooling of (batch, height, width, channels) to `output_size`."""

    rank, _reduce = 2, staticmethod(pooling.adaptive_max_pool)


class AdaptiveMaxPooling3D(_AdaptivePooling):
    """Max pooling of (batch, depth, height, width, channels) to `output_size`."""

    rank, _reduce = 3, staticmethod(pooling.adaptive_max_pool)


class AdaptiveAveragePooling1D(_AdaptivePooling):
    """Average pooling of (batch, steps, channels) to `output_size`."""

    rank, _reduce = 1, staticmethod(pooling.adaptive_average_pool)


class AdaptiveAveragePooling2D(_AdaptivePooling):
    """Average pooling of (batch, height, width, channels) to `output_size`."""

    rank, _reduce = 2, staticmethod(pooling.adaptive_average_pool)


class AdaptiveAveragePooling3D(_AdaptivePooling):
    """Average pooling of (batch, depth, height, width, channels) to `output_size`."""

    rank, _reduce = 3, staticmethod(pooling.adaptive_average_pool)


class _GlobalPooling(_Reducing):
    def __init__(
        self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any
    ) -> None:
        """The result is (batch, channels).

        Args:
            data_format: "channels_last" or "channels_first". None takes the process's default.
            keepdims: whether the spatial axes stay, with the extent 1.
        """
        super().__init__(**kwargs)
        self._set_format(data_format)
        self.keepdims = keepdims

    def call(self, inputs: Tensor) -> Tensor:
        axes = range(1, self.rank + 1)
        return self._from_last(type(self)._reduce(self._to_last(inputs), axes, self.keepdims))


class GlobalMaxPooling1D(_GlobalPooling):
    """Each channel's greatest value in (batch, steps, channels)."""

    rank, _reduce = 1, staticmethod(ops.max)


class GlobalMaxPooling2D(_GlobalPooling):
    """Each channel's greatest value in (batch, height, width, channels)."""

    rank, _reduce = 2, staticmethod(ops.max)


class GlobalMaxPooling3D(_GlobalPooling):
    """Each channel's greatest value in (batch, depth, height, width, channels)."""

    rank, _reduce = 3, staticmethod(ops.max)


class GlobalAveragePooling1D(_GlobalPooling):
    """Each channel's mean in (batch, steps, channels), without masked steps; or 0 if all are."""

    rank, _reduce = 1, staticmethod(ops.mean)

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return super().call(inputs)
        x = self._to_last(inputs)
        weights = shapes.aligned(ops.as_float(mask), x)
        count = ops.maximum(ops.sum(weights, 1, self.keepdims), 1.0)
        return self._from_last(ops.sum(x * weights, 1, self.keepdims) / count)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


class GlobalAveragePooling2D(_GlobalPooling):
    """Each channel's mean in (batch, height, width, channels)."""

    rank, _reduce = 2, staticmethod(ops.mean)


class GlobalAveragePooling3D(_GlobalPooling):
    """Each channel's mean in (batch, depth, height, width, channels)."""

    rank, _reduce = 3, staticmethod(ops.mean)
