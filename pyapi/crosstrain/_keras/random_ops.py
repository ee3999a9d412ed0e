"""The ops that draw random numbers."""

from typing import Any

from crosstrain._graph.composed.warping import elastically
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.random import _source


@public(module="ops.image")
def elastic_transform(
    images: Any,
    alpha: float = 20.0,
    sigma: float = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: float = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """Distorts ([batch,] height, width, channels) by smooth random shifts.

    `alpha` scales the shifts, and `sigma` is the width of the blur that smooths them.
    """
    sigma = checks.positive("elastic_transform", "sigma", sigma)
    sampling = interpolation, fill_mode, fill_value
    return elastically(images, _source(seed), alpha, sigma, sampling, data_format)
