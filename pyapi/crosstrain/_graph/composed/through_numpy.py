"""Ops that NumPy computes on the host, between two stretches of a plan."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import DTYPES, is_float
from crosstrain._graph.ops.external import External, Rule
from crosstrain._graph.tensor import Node, Spec, Tensor


def through_numpy(
    key: tuple[Any, ...],
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[Tensor],
    specs: Sequence[Spec],
    rule: Rule | None = None,
) -> list[Tensor]:
    """`function` is given float64 or int32 arrays. `key` is its name, then all of its settings."""

    def run(*places: Any) -> None:
        arrays = [place.read() for place in places[: len(inputs)]]
        try:
            results = function(*(x.astype(float) if x.dtype.kind == "f" else x for x in arrays))
        except np.linalg.LinAlgError as error:
            raise ValueError(f"{key[0]}: {str(error).lower()}.") from None
        for place, result in zip(places[len(inputs) :], results, strict=True):
            array = np.ascontiguousarray(result, DTYPES[place.dtype].numpy)
            place.buffer.write(array, place.offset)

    def no_gradient(_: Any) -> Any:
        raise NotImplementedError(f"{key[0]} has no gradient. Put ops.stop_gradient around it.")

    if not all(x.size for x in inputs):
        raise ValueError(f"{key[0]}: expected elements, got {[x.shape for x in inputs]}.")
    wide = [ops.cast(x, "float32" if is_float(x.dtype) else "int32") for x in inputs]
    op = External(key[0], tuple(specs), run, rule or no_gradient, key)
    return op.results(Node(op, wide))
