"""Random tensors.

`seed` is a SeedGenerator, whose numbers differ on each draw; a whole number, which gives the same
ones every time; or None, for the generator that `utils.set_random_seed` sets.
"""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import noise
from crosstrain._graph.composed.selection import argsort
from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.ops.arguments import as_axis, as_integer, as_shape
from crosstrain._graph.tensor import Placeholder, Tensor, ancestors
from crosstrain._graph.trace import current_effects
from crosstrain._keras import checks
from crosstrain._keras.symbolic import recorded
from crosstrain._training.randomness import SeedGenerator, global_generator
from crosstrain._training.shard import draw_positions

_WITHIN_TWO = math.erf(math.sqrt(2))  # the share of a normal within two deviations of its mean


def _source(seed: Any) -> noise.Uniform:
    if seed is None or isinstance(seed, SeedGenerator):
        draw = (seed or global_generator)._uniform
    else:
        fixed = ops.full((), (as_integer(seed, "random", "seed") + 2**31) % 2**32 - 2**31, "int32")
        draws = iter(range(2**31))

        def draw(shape: Any) -> Tensor:
            return ops.random_uniform(
                draw_positions(as_shape(shape, "random")), fixed, ops.full((), next(draws), "int32")
            )

    return draw


def _given(where: str, x: Any) -> Tensor:
    x = ops.as_tensor(x)
    if not current_effects() and any(isinstance(leaf, Placeholder) for leaf in ancestors([x])):
        raise TypeError(
            f"{where}: drawn here, its numbers would be the same on every call. "
            "Draw them inside a function that is decorated with graph.compile."
        )
    return x


def _check_dtype(where: str, dtype: Any, expected: str) -> None:
    if standard_dtype(dtype or expected) != expected:
        raise ValueError(f"{where}: expected the dtype {expected}, got {dtype!r}. Use ops.cast.")


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    _check_dtype("uniform", dtype, "float32")
    return _source(seed)(as_shape(shape, "uniform")) * ops.subtract(maxval, minval) + minval


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    _check_dtype("normal", dtype, "float32")
    return noise.normal(_source(seed), as_shape(shape, "normal")) * stddev + mean


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    """Within two deviations of the mean."""
    _check_dtype("truncated_normal", dtype, "float32")
    wanted = uniform(shape, -_WITHIN_TWO, _WITHIN_TWO, seed=seed)
    # Solves erf(x) = wanted. From the tangent at zero, Newton's steps never overshoot.
    x = wanted * (math.sqrt(math.pi) / 2)
    for _ in range(5):
        x -= (ops.erf(x) - wanted) * ops.exp(x * x) * (math.sqrt(math.pi) / 2)
    return ops.minimum(ops.maximum(x * math.sqrt(2), -2.0), 2.0) * stddev + mean


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    """From `minval` up to, but without, `maxval`."""
    _check_dtype("randint", dtype, "int32")
    if isinstance(minval, int) and isinstance(maxval, int) and not 0 < maxval - minval < 2**31:
        raise ValueError(f"randint: expected a range of 1 to 2**31 - 1, got {minval} to {maxval}.")
    draw, shape = _source(seed), as_shape(shape, "randint")
    # A float has too few digits to reach every number of a wide range.
    high, low = (ops.cast(draw(shape) * 2.0**bits, "int32") for bits in (15, 16))
    span = ops.cast(maxval, "int32") - ops.cast(minval, "int32")
    # One remainder of 31 bits can be off by a multiple of the span; the second is exact.
    return (high * 2**16 + low) % span % span + ops.cast(minval, "int32")


def categorical(logits: Any, num_samples: int, dtype: Any = "int32", seed: Any = None) -> Tensor:
    """(batch, num_samples) classes, drawn from the softmax of each row of logits."""
    _check_dtype("categorical", dtype, "int32")
    logits = ops.as_float(_given("categorical", logits))
    if logits.ndim != 2:
        raise ValueError(f"categorical: expected logits (batch, classes), got {logits.shape}.")
    shape = (len(logits), checks.count("categorical", "num_samples", num_samples), logits.shape[1])
    gumbel = -ops.log(-ops.log(ops.maximum(_source(seed)(shape), 1e-20)))
    return ops.argmax(logits[:, None, :] + gumbel, -1)


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Tensor:
    x = _given("shuffle", x)
    axis = as_axis(axis, x.ndim, "shuffle")
    return ops.gather(x, argsort(_source(seed)((x.shape[axis],))), axis)


def _dropout(inputs: Any, rate: float, noise_shape: Any = None, seed: Any = None) -> Tensor:
    x = ops.as_float(_given("dropout", inputs))
    if checks.number("dropout", "rate", rate, 0, 1) in (0, 1):
        return x * (1.0 - rate)
    shape = noise.noise_shape_for(x.shape, noise_shape)
    return x * noise.dropout_factors(_source(seed), shape, rate)


dropout = recorded(_dropout, "random", "dropout")
