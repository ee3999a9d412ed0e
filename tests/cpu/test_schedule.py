"""Calls that run side by side, or without waiting, must act as if they ran one after another."""

import numpy as np
import pytest

from cpu.devices import cpu
from cpu.programs import Arena, binary, product, recurrence
from crosstrain._runtime.arguments import Call

SIDE = 96
ARRAYS = 7
SPACING = 3 * SIDE * SIDE
# Whole numbers to index with, and a word for faults, lie after the arrays.
INDICES = ARRAYS * SPACING
FAULT = INDICES + SIDE


def random_call(random):
    """Its arrays are distinct, but overlap those of other calls wholly or in part."""
    shifts = random.choice([0, 0, 0, 0, SIDE, SIDE * SIDE // 2], 4)
    a, b, c, d = map(int, random.permutation(ARRAYS)[:4] * SPACING + shifts)
    square = dict(rows=SIDE, columns=SIDE)
    normed = dict(square, x=a, statistics=d, epsilon=0.1, centres=True)
    indexed = dict(indices=INDICES, fault=FAULT, outer=1, extent=SIDE, count=SIDE, inner=SIDE)
    squashed = dict(activation="tanh", addend=d)
    parameter = dict(value=c, gradient=a, size=SIDE * SIDE)
    descent = dict(optimizer="sgd", learning_rate=d)
    calls = [
        product(a, b, c, SIDE, SIDE, SIDE, epilogue=squashed),
        product(a, b, c, SIDE, SIDE, SIDE, "b", epilogue=dict(activation="tanh", bias=d)),
        product(a, b, c, SIDE, SIDE, SIDE, "a", column_sums=d),
        product(a, b, c, 8, 16, SIDE * 12, epilogue=squashed),
        product(a, b, c, 12, 20, SIDE * 8, "a", column_sums=d),
        product(a, b, c, SIDE // 2, 3 * SIDE, SIDE // 2, "a", epilogue=squashed),
        binary("subtract", a, b, c, SIDE, SIDE),
        binary("subtract", a, b, a, SIDE, SIDE),
        binary("subtract", a, b, c, SIDE, SIDE, [1, SIDE]),
        binary("subtract", a, b, c, SIDE, SIDE, [0, 1]),
        binary("subtract", a + SIDE * (SIDE - 1), b, c, SIDE, SIDE, [-SIDE, 1]),
        binary("subtract", a, b, c, 1, 20),
        Call("softmax", dict(square, x=a, y=c)),
        Call("softmax_backward", dict(square, x=c, y=a, gradient=b)),
        Call("layer_norm", dict(normed, y=c, scale=b)),
        Call("layer_norm_backward", dict(normed, y=b, x_gradient=c)),
        Call("reduce", dict(x=a, y=c, outer=SIDE, extent=SIDE, inner=1, op="max")),
        Call("reduce", dict(x=a, y=c, outer=1, extent=2 * SIDE, inner=SIDE, op="sum", scale=0.1)),
        Call("gather", dict(indexed, table=a, rows=c)),
        Call("scatter_add", dict(indexed, table=c, rows=a)),
        Call("update", dict(rule=descent, count=1, parameters=[parameter])),
        Call(
            "cross_entropy",
            dict(logits=a, labels=INDICES, gradient=c, loss=d, hit=b, rows=SIDE, classes=SIDE)
            | dict(fault=FAULT, scale=1.0),
        ),
    ]
    return calls[random.integers(len(calls))]


@pytest.mark.parametrize("threads", [2, 3, 6])
def test_any_program_matches_its_calls_run_one_at_a_time(threads):
    random = np.random.default_rng(threads)
    arena = Arena(cpu(threads, cache_kib=16), FAULT + 1)
    arena.start[INDICES:FAULT] = random.integers(SIDE, size=SIDE, dtype=np.int32).view(np.float32)
    calls_run = phases_run = 0
    for _ in range(400):
        calls = [random_call(random) for _ in range(5)]
        program = arena.compile(calls)
        expected = arena.after(program.time_calls)
        assert np.isfinite(expected).all()
        assert arena.after(program.run).tobytes() == expected.tobytes(), calls
        calls_run += len(calls)
        phases_run += int(program.describe()["phases"])
    assert phases_run < calls_run


def test_calls_that_keep_to_their_own_rows_never_wait():
    calls, floats = recurrence()
    facts = Arena(cpu(2), floats).compile(calls).describe()
    assert facts["phases"] == "1"
    assert all(facts[f"variant.{call}"].endswith("2 threads") for call in range(len(calls)))


def test_weights_that_are_read_again_and_again_stop_being_divided():
    calls, floats = recurrence(rows=16, width=320, turns=6)
    facts = Arena(cpu(2), floats).compile(calls).describe()
    assert "slices" in facts["variant.0"]
    assert facts["variant.10"].endswith("tiles, 2 threads")


def test_a_small_program_runs_on_one_thread():
    calls, floats = recurrence(rows=4, width=16)
    facts = Arena(cpu(4), floats).compile(calls).describe()
    assert all(facts[f"variant.{call}"].endswith("1 thread") for call in range(len(calls)))
