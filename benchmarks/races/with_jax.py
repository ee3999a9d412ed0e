"""The dense networks in plain JAX, compiled a step at a time or a whole pass at once."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import optax

from races.jobs import CLASSES, DENSE, Job


def trainer(name: str, job: Job, scans: bool) -> Callable[[], float]:
    jax.config.update("jax_default_matmul_precision", "highest")  # float32 on a GPU too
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

    def step(x: Any, y: Any, state: Any, turn: Any) -> Any:
        (weights, moments), (rows, key) = state, turn
        loss, gradients = jax.value_and_grad(batch_loss)(weights, x[rows], y[rows], key)
        changes, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(weights, changes), moments), loss

    def turns(key: Any) -> Any:
        order = jax.random.permutation(key, len(x)).reshape(job.steps, -1)
        return order, jax.random.split(key, job.steps)

    @jax.jit
    def all_steps(x: Any, y: Any, state: Any, key: Any) -> Any:
        state, losses = jax.lax.scan(partial(step, x, y), state, turns(key))
        return state, losses.mean()

    @partial(jax.jit, donate_argnums=2)
    def next_step(x: Any, y: Any, carried: Any, plan: Any) -> Any:
        state, number, total = carried
        state, loss = step(x, y, state, (plan[0][number], plan[1][number]))
        return state, number + 1, total + loss

    def step_by_step(x: Any, y: Any, state: Any, key: Any) -> Any:
        carried, plan = (state, jax.numpy.int32(0), jax.numpy.float32(0)), turns(key)
        for _ in range(job.steps):
            carried = next_step(x, y, carried, plan)
        return carried[0], carried[2] / job.steps

    def one_pass() -> float:
        nonlocal state
        state, loss = (all_steps if scans else step_by_step)(x, y, state, next(keys))
        return float(loss)

    return one_pass
