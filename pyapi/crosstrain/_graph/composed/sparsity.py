"""Activations that give exact zeros."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.composed.arrays import cumsum
from crosstrain._graph.composed.selection import sort
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor


@public()
def sparse_plus(x: Any) -> Tensor:
    """0 up to -1, x from 1, and `(x + 1)² / 4` between."""
    x = ops.as_float(x)
    return ops.where(x >= 1.0, x, 0.25 * ops.square(ops.relu(x + 1.0)))


@public()
def sparse_sigmoid(x: Any) -> Tensor:
    """0 up to -1, 1 from 1, and a straight line between."""
    return clip(0.5 * ops.as_float(x) + 0.5, 0.0, 1.0)


@public()
def sparsemax(x: Any, axis: int = -1) -> Tensor:
    """The probabilities nearest to x along the axis. Unlike softmax's, many are zero."""
    scores = ops.moveaxis(ops.as_float(x), axis, -1)
    scores = scores - ops.stop_gradient(ops.max(scores, -1, keepdims=True))
    totals = cumsum(sort(scores)[..., ::-1], -1)
    thresholds = (totals - 1.0) / (ops.position(scores.shape[-1:]) + 1)
    return ops.moveaxis(ops.relu(scores - ops.max(thresholds, -1, keepdims=True)), -1, axis)
