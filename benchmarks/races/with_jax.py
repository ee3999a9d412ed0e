"""The dense networks in plain JAX, with a whole pass compiled as one program."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import optax

from races.jobs import CLASSES, DENSE, Job


def trainer(name: str, job: Job) -> Callable[[], float]:
    (widths, dropout), (x, y) = DENSE[name], jax.device_put(job.data())
    optimizer = optax.sgd(job.rate) if job.optimizer == "sgd" else optax.adam(job.rate)
    keys = map(jax.random.key, itertools.count())
    weights = [
        (jax.nn.initializers.glorot_uniform()(next(keys), shape), jax.numpy.zeros(shape[1]))
        for shape in itertools.pairwise([math.prod(job.sample), *widths, CLASSES])
    ]
    state = weights, optimizer.init(weights)

    def batch_loss(weights: Any, values: Any, targets: Any, key: Any) -> Any:
        values = values.reshape(job.batch, -1)
        for kernel, bias in weights[:-1]:
            values = jax.nn.relu(values @ kernel + bias)
        if dropout:
            values *= jax.random.bernoulli(key, 1 - dropout, values.shape) / (1 - dropout)
        outputs = values @ weights[-1][0] + weights[-1][1]
        if job.regresses:
            return optax.squared_error(outputs, targets).mean()
        return optax.softmax_cross_entropy_with_integer_labels(outputs, targets).mean()

    @jax.jit
    def all_steps(state: Any, x: Any, y: Any, key: Any) -> Any:
        def step(state: Any, turn: Any) -> Any:
            (weights, moments), (rows, key) = state, turn
            loss, gradients = jax.value_and_grad(batch_loss)(weights, x[rows], y[rows], key)
            changes, moments = optimizer.update(gradients, moments)
            return (optax.apply_updates(weights, changes), moments), loss

        order = jax.random.permutation(key, len(x)).reshape(job.steps, -1)
        return jax.lax.scan(step, state, (order, jax.random.split(key, job.steps)))

    def one_pass() -> float:
        nonlocal state
        state, losses = all_steps(state, x, y, next(keys))
        return float(losses.mean())

    return one_pass
