"""Layers that move, repeat, pad or crop elements."""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.windows import check_channels_last
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes


class Flatten(Layer):
    """Makes each sample a vector."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_channels_last(data_format)

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "...")
        return ops.reshape(inputs, (inputs.shape[0], math.prod(inputs.shape[1:])))
