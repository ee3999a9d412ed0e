"""Positions from the device, slices written in place, and loops that are long or end early."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import graph, ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.tensor import Placeholder
from crosstrain._plan.calls import flattened
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace


def test_a_cache_is_written_in_place_at_a_position_from_the_device():
    cache, position = keras.Variable(np.zeros((2, 500, 8), "float32")), keras.Variable(0)

    @graph.compile
    def step(row):
        cache.assign(ops.slice_update(cache, (0, position, 0), row))
        position.assign_add(1)
        return ops.slice(cache, (0, position - 1, 0), (2, 1, 8))

    rows = np.random.default_rng(0).normal(size=(3, 2, 1, 8)).astype("float32")
    for row in rows:
        np.testing.assert_array_equal(step(row), row)
    np.testing.assert_array_equal(cache.numpy()[:, :3], np.concatenate(rows, 1))
    assert not cache.numpy()[:, 3:].any()
    assert step.build(rows[0])._plan.schedule.arena_bytes < 4096


def test_a_loop_ends_as_soon_as_its_test_fails(device):
    start, bound = Placeholder((), "int32"), Placeholder((), "int32")

    def collatz(n, steps):
        return ops.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    _, steps = ops.while_loop(lambda n, _: n != 1, collatz, (start, 0), 10**9)
    total = ops.fori_loop(0, bound, lambda index, total: total + index, 0)
    plan = Plan([steps, total], workspace=Workspace(device))
    assert plan({start: 27, bound: 100}) == [111, 4950]
    assert plan({start: 1, bound: 0}) == [0, 0]


def test_a_loop_draws_and_assigns_as_pythons_would():
    def draws(loop):
        seed, total = keras.random.SeedGenerator(3), keras.Variable(np.zeros(4, "float32"))

        def body(_, last):
            total.assign_add(drawn := keras.random.uniform((4,), seed=seed))
            return drawn

        return np.asarray(loop(body)), total.numpy(), int(seed.draws)

    expected = draws(lambda body: [body(0, 0) for _ in range(40)][-1])
    actual = draws(lambda body: graph.compile(lambda: ops.fori_loop(0, 40, body, ops.zeros(4)))())
    np.testing.assert_allclose(np.hstack(actual), np.hstack(expected), rtol=1e-6)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [5, 600])
def test_a_scan_of_any_length_and_its_gradients(length, reverse, device):
    x, decay = Placeholder((length, 3)), Placeholder(())
    _, states = ops.scan(lambda h, row: (h * decay + row,) * 2, ops.zeros(3), x, reverse=reverse)
    plan = Plan([states, *gradients(states, [x, decay])], workspace=Workspace(device))
    rows = np.random.default_rng(0).uniform(size=(length, 3)).astype(np.float32)
    lags = np.subtract.outer(np.arange(length), np.arange(length)) * (-1 if reverse else 1)
    weights = np.where(lags >= 0, 0.5 ** np.abs(lags), 0)
    expected = weights @ rows, weights.T @ np.ones_like(rows), (weights * lags * 2 @ rows).sum()
    for actual, wanted in zip(plan({x: rows, decay: 0.5}), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4)


def test_loops_nest():
    x = np.arange(24, dtype="float32").reshape(2, 3, 4)

    def running(row):
        return ops.scan(lambda total, each: (total + each,) * 2, 0.0, row)[1]

    np.testing.assert_array_equal(ops.map(lambda m: ops.map(running, m), x), x.cumsum(2))


def test_a_plan_does_not_grow_with_its_loop():
    def sizes(length):
        x = Placeholder((length, 2))
        last, _ = ops.scan(lambda h, row: (ops.tanh(h + row), None), ops.zeros(2), x)
        plan = Plan([ops.fori_loop(0, length, lambda _, h: h * 0.5, last)])
        return len([*flattened(plan.schedule.calls)]), plan.program().count

    assert sizes(3200) == sizes(320_000)


def test_a_gradient_needs_a_limit():
    x = Placeholder(())
    with pytest.raises(ValueError, match="give it maximum_iterations"):
        gradients(ops.while_loop(lambda y: y < 9, lambda y: y * 2, x), [x])


def test_a_vocabulary_is_sorted(device):
    x = Placeholder((2, 50257))
    logits = np.random.default_rng(0).normal(size=x.shape).astype("float32").round(2)
    top, order = Plan([ops.top_k(x, 50)[1], ops.argsort(x)], None, Workspace(device))({x: logits})
    np.testing.assert_array_equal(top, np.argsort(-logits, kind="stable")[:, :50])
    np.testing.assert_array_equal(order, np.argsort(logits, kind="stable"))
