"""The base of layers for sequences, images and volumes, whose channels come first or last."""

from typing import Any

from crosstrain._graph.composed import formats
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes


class _Spatial(Layer):
    """Subclasses work with the channels last, between `_to_last` and `_from_last`."""

    rank: int  # the number of spatial axes
    data_format = "channels_last"

    def _set_format(self, data_format: str | None) -> None:
        self.data_format = formats.resolved(data_format)

    def _channels_of(self, input_shape: Any) -> int:
        shapes.expect_spatial(input_shape, self.rank, data_format=self.data_format)
        channels = input_shape[-1 if self.data_format == "channels_last" else 1]
        if channels is None:
            raise ValueError(f"expected a known number of channels, got shape {input_shape}.")
        return channels

    def _to_last(self, inputs: Tensor, channels: int | str = "channels") -> Tensor:
        shapes.expect_spatial(inputs, self.rank, channels, self.data_format)
        return formats.to_last(inputs, self.data_format)

    def _from_last(self, y: Tensor) -> Tensor:
        return formats.from_last(y, self.data_format)

    def get_config(self) -> dict[str, Any]:
        """None would stand for another format, in a process with another default."""
        config = super().get_config()
        return config | {"data_format": self.data_format} if "data_format" in config else config
