"""Random tensors.

`seed` is a SeedGenerator, whose numbers differ on each draw; a whole number, which gives the same
ones every time; or None, for the generator that `utils.set_random_seed` sets.
"""

import math
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import noise
from crosstrain._graph.composed.selection import argsort
from crosstrain._graph.dtypes import is_float, standard_dtype
from crosstrain._graph.ops.arguments import as_axis, as_integer, as_shape
from crosstrain._graph.tensor import Placeholder, Tensor, ancestors
from crosstrain._graph.trace import current_effects
from crosstrain._keras import checks
from crosstrain._keras.config import built_in
from crosstrain._keras.symbolic import recorded
from crosstrain._training.randomness import SeedGenerator, global_generator
from crosstrain._training.shard import draw_positions

_WITHIN_TWO = math.erf(math.sqrt(2))  # the share of a normal within two deviations of its mean
_SIGNIFICANT_BITS = {"float16": 11, "bfloat16": 8}
_GAMMA_TRIES = 8  # each fails under 5% of the time
_MOST_TRIAL_BITS = 24  # the whole numbers that float32 holds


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
    if is_float(standard_dtype(dtype or expected)) != is_float(expected):
        kind = "a float" if is_float(expected) else "an integer"
        raise ValueError(f"{where}: expected {kind} dtype, got {dtype!r}. Use ops.cast.")


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    """Floats of `shape`, from `minval` up to, but without, `maxval`.

    `seed` is a SeedGenerator, a whole number for the same values on each call, or None.
    """
    _check_dtype("uniform", dtype, "float32")
    unit = _source(seed)(as_shape(shape, "uniform"))
    if (bits := _SIGNIFICANT_BITS.get(standard_dtype(dtype or "float32"))) is not None:
        unit = ops.floor(unit * 2.0**bits) / 2.0**bits  # or rounding could reach 1
    return ops.cast(unit * ops.subtract(maxval, minval) + minval, dtype or "float32")


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    """Normal floats of `shape`. `mean` and `stddev` may be tensors that broadcast to it.

    >>> keras.random.normal((2, 3), seed=keras.random.SeedGenerator(1)).shape
    (2, 3)
    """
    _check_dtype("normal", dtype, "float32")
    return ops.cast(
        noise.normal(_source(seed), as_shape(shape, "normal")) * stddev + mean, dtype or "float32"
    )


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    """Like `normal`, but within two deviations of the mean."""
    _check_dtype("truncated_normal", dtype, "float32")
    wanted = uniform(shape, -_WITHIN_TWO, _WITHIN_TWO, seed=seed)
    # Solves erf(x) = wanted. From the tangent at zero, Newton's steps never overshoot.
    x = wanted * (math.sqrt(math.pi) / 2)
    for _ in range(5):
        x -= (ops.erf(x) - wanted) * ops.exp(x * x) * (math.sqrt(math.pi) / 2)
    unit = ops.minimum(ops.maximum(x * math.sqrt(2), -2.0), 2.0)
    return ops.cast(unit * stddev + mean, dtype or "float32")


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    """Integers of `shape`, from `minval` up to, but without, `maxval`."""
    _check_dtype("randint", dtype, "int32")
    if isinstance(minval, int) and isinstance(maxval, int) and not 0 < maxval - minval < 2**31:
        raise ValueError(f"randint: expected a range of 1 to 2**31 - 1, got {minval} to {maxval}.")
    draw, shape = _source(seed), as_shape(shape, "randint")
    # A float has too few digits to reach every number of a wide range.
    high, low = (ops.cast(draw(shape) * 2.0**bits, "int32") for bits in (15, 16))
    span = ops.cast(maxval, "int32") - ops.cast(minval, "int32")
    # One remainder of 31 bits can be off by a multiple of the span; the second is exact.
    return ops.cast(
        (high * 2**16 + low) % span % span + ops.cast(minval, "int32"), dtype or "int32"
    )


def categorical(logits: Any, num_samples: int, dtype: Any = "int32", seed: Any = None) -> Tensor:
    """(batch, num_samples) classes, drawn from the softmax of each row of logits."""
    _check_dtype("categorical", dtype, "int32")
    logits = ops.as_float(_given("categorical", logits))
    if logits.ndim != 2:
        raise ValueError(f"categorical: expected logits (batch, classes), got {logits.shape}.")
    shape = (len(logits), checks.count("categorical", "num_samples", num_samples), logits.shape[1])
    gumbel = -ops.log(-ops.log(ops.maximum(_source(seed)(shape), 1e-20)))
    return ops.cast(ops.argmax(logits[:, None, :] + gumbel, -1), dtype or "int32")


def _log_gamma(draw: noise.Uniform, shape: Any, alpha: Any) -> Tensor:
    """Gamma variates (Marsaglia and Tsang, 2000) as logarithms, which never underflow."""
    alpha = ops.broadcast_to(ops.as_float(alpha), shape)
    d = alpha + 2 / 3  # for alpha + 1, which the last line corrects
    tries = (*shape, _GAMMA_TRIES)
    x = noise.normal(draw, tries)
    step = x / ops.sqrt(9.0 * d[..., None])
    log_v = 3.0 * ops.log1p(ops.maximum(step, -0.999))
    bound = 0.5 * x * x + d[..., None] * (log_v - ops.expm1(log_v))
    is_accepted = ops.log(1.0 - draw(tries)) < bound
    is_first = ops.argmax(ops.as_float(is_accepted), -1)[..., None] == ops.position(_GAMMA_TRIES)
    chosen = ops.sum(ops.where(is_first, log_v, 0.0), -1)
    return ops.log(d) + chosen + ops.log(1.0 - draw(shape)) / alpha


def _check_positive(where: str, **parameters: Any) -> None:
    for name, value in parameters.items():
        if not isinstance(value, Tensor) and not np.all(np.asarray(value) > 0):
            raise ValueError(f"{where}: expected {name} to be above 0, got {value}.")


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    """Gamma variates of scale 1, whose mean is `alpha`, which must broadcast to `shape`."""
    _check_dtype("gamma", dtype, "float32")
    _check_positive("gamma", alpha=alpha)
    logs = _log_gamma(_source(seed), as_shape(shape, "gamma"), alpha)
    return ops.cast(ops.exp(logs), dtype or "float32")


def _beta(draw: noise.Uniform, shape: Any, alpha: Any, beta: Any) -> Tensor:
    return ops.sigmoid(_log_gamma(draw, shape, alpha) - _log_gamma(draw, shape, beta))


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    """Beta variates, of mean alpha / (alpha + beta). Both must broadcast to `shape`."""
    _check_dtype("beta", dtype, "float32")
    _check_positive("beta", alpha=alpha, beta=beta)
    return ops.cast(_beta(_source(seed), as_shape(shape, "beta"), alpha, beta), dtype or "float32")


def binomial(
    shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None
) -> Tensor:
    """The successes in `counts` trials, below 2**24, of these `probabilities`.

    Both must broadcast to `shape`. The result is float32 by default.
    """
    rounds = _MOST_TRIAL_BITS
    if not isinstance(counts, Tensor):
        checks.number("binomial", "counts", np.min(counts), 0)
        rounds = int(
            checks.number("binomial", "counts", np.max(counts), 0, 2**rounds - 1)
        ).bit_length()
    if not isinstance(probabilities, Tensor):
        for end in (np.min(probabilities), np.max(probabilities)):
            checks.number("binomial", "probabilities", end, 0, 1)
    draw, shape = _source(seed), as_shape(shape, "binomial")
    left, p = (ops.broadcast_to(ops.as_float(x), shape) for x in (counts, probabilities))
    successes = ops.full(shape, 0.0)
    # The median of the trials' uniform numbers is a beta variate, and settles half of them.
    for _ in range(rounds):
        rank = ops.floor((left + 1.0) * 0.5)
        median = _beta(draw, shape, ops.maximum(rank, 1.0), left + 1.0 - rank)
        is_below = (median <= p) & (p > 0.0)
        successes += ops.where(is_below, rank, 0.0)
        left = ops.relu(ops.where(is_below, left - rank, rank - 1.0))
        p = ops.where(
            is_below,
            (p - median) / ops.maximum(1.0 - median, 1e-30),
            p / ops.maximum(median, 1e-30),
        )
    return ops.cast(successes, dtype or "float32")


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Tensor:
    """The tensor with its slices along `axis` in a random order."""
    x = _given("shuffle", x)
    axis = as_axis(axis, x.ndim, "shuffle")
    return ops.gather(x, argsort(_source(seed)((x.shape[axis],))), axis)


def _dropout(inputs: Any, rate: float, noise_shape: Any = None, seed: Any = None) -> Tensor:
    """Zeroes each element with the probability `rate`, and scales the rest to keep the mean.

    Along an axis where `noise_shape` has 1, all elements share one draw.
    """
    x = ops.as_float(_given("dropout", inputs))
    if checks.number("dropout", "rate", rate, 0, 1) in (0, 1):
        return x * (1.0 - rate)
    shape = noise.noise_shape_for(x.shape, noise_shape)
    return x * noise.dropout_factors(_source(seed), shape, rate)


dropout = recorded(_dropout, "random", "dropout")
built_in("random")(SeedGenerator)
