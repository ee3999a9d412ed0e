"""First values for parameters, in Caffe's layout."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe import schema
from crosstrain._caffe.schema import Message
from crosstrain._graph.tensor import Shape
from crosstrain._jobs.text import suggest

_TYPES = ("constant", "uniform", "gaussian", "positive_unitball", "xavier", "msra", "bilinear")


def constant(value: float) -> Message:
    return schema.Filler(value=value)


def objection(filler: Message, shape: Shape) -> str | None:
    """Why the filler cannot fill this shape, if it cannot."""
    kind = filler.type
    if kind not in _TYPES:
        return f"unknown filler '{kind}'. {suggest(kind, _TYPES)}"
    if kind == "bilinear" and (len(shape) != 4 or shape[2] != shape[3]):
        return f"expected square filters for a bilinear filler, got the shape {shape}."
    if kind == "uniform" and not filler.min <= filler.max:
        return f"expected min <= max, got {filler.min:g} and {filler.max:g}."
    if kind == "gaussian" and not filler.std >= 0:
        return f"expected a std of 0 or more, got {filler.std:g}."
    if filler.sparse != -1 and (kind != "gaussian" or not 0 <= filler.sparse <= (*shape, 1)[0]):
        return (
            f"expected sparse only in a gaussian filler, and from 0 to {(*shape, 1)[0]}, got "
            f"{filler.sparse} in a {kind} one."
        )
    return None


def fill(filler: Message, shape: Shape, generator: np.random.Generator) -> NDArray[np.float32]:
    with np.errstate(all="ignore"):  # what is not finite is reported when it reaches the loss
        return np.asarray(_values(filler, shape, generator), np.float32)


def _values(filler: Message, shape: Shape, generator: np.random.Generator) -> Any:
    kind, size = filler.type, math.prod(shape)
    first, second = (*shape, 1, 1)[:2]
    fans = size / first, size / second
    fan = (*fans, sum(fans) / 2)[filler.variance_norm]
    if kind == "constant":
        return np.full(shape, filler.value, np.float32)
    if kind == "bilinear":
        half = -(-shape[3] // 2)
        ramp = 1 - abs(np.arange(shape[3]) - (shape[3] - 1) / 2) / half
        return np.broadcast_to(np.outer(ramp, ramp), shape)
    if kind == "msra":
        return generator.standard_normal(shape, np.float32) * math.sqrt(2 / fan)
    if kind == "gaussian":
        values = generator.standard_normal(shape, np.float32) * filler.std + filler.mean
        if filler.sparse >= 0:
            values = values * (generator.random(shape, np.float32) < filler.sparse / first)
        return values
    uniform = generator.random(shape, np.float32)
    if kind == "xavier":
        return (2 * uniform - 1) * math.sqrt(3 / fan)
    if kind == "uniform":
        return uniform * (filler.max - filler.min) + filler.min
    rows = 1 - uniform.reshape(first, -1)
    return (rows / rows.sum(axis=1, keepdims=True)).reshape(shape)
