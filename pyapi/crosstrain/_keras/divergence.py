"""Compares two backends on a user's own model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.tensor import Tensor
from crosstrain._plan.divergence import Divergence, first_divergence
from crosstrain._runtime.dispatch import open_device


def find_divergence(
    model: Any,
    x: Any,
    y: Any = None,
    batch_size: int | None = None,
    reference: str = "cpu",
    tolerance: float = 1e-3,
) -> Divergence | None:
    """The first kernel call at which the model's backend and `reference` differ, or None.

    It compares one training step, or without `compile`, one prediction. The model does not change.
    """
    with model._first_batch("find_divergence", x, y, batch_size) as (runner, block):
        step = runner.compiled(block.fields, block.rows)
        arrays = *block.arrays, np.arange(block.rows, dtype=np.int32)
        given: dict[Tensor, NDArray[Any]] = dict(zip(step.inputs, arrays, strict=True))
        given |= {cursor: np.zeros((), np.int32) for cursor in runner.cursors}
        devices = runner.workspace.device, open_device(reference)
        return first_divergence(step.plan.schedule, given, *devices, tolerance)
