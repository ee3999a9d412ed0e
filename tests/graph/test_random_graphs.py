"""Fusion and the arena must not change what any graph computes, on any backend."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosstrain._graph import ops
from graph.checking import assert_close, check, run
from graph.op_cases import log_softmax, normalised, sigmoid

# Each takes two square matrices and a vector, and gives a square matrix of modest values.
MOVES = [
    (lambda a, b, v: a + b,) * 2,
    (lambda a, b, v: a - v,) * 2,
    (lambda a, b, v: a + v,) * 2,
    (lambda a, b, v: a * b / (1 + b * b),) * 2,
    (lambda a, b, v: a @ (b * 0.3),) * 2,
    (lambda a, b, v: (a * 0.3).T @ b + v,) * 2,
    (lambda a, b, v: a.T,) * 2,
    (lambda a, b, v: a[::-1] * v[:, None],) * 2,
    (lambda a, b, v: a[np.arange(len(v)) // 2],) * 2,
    (lambda a, b, v: ops.relu(a + 0.01), lambda a, b, v: np.maximum(a + 0.01, 0)),
    (lambda a, b, v: ops.tanh(a), lambda a, b, v: np.tanh(a)),
    (lambda a, b, v: ops.sigmoid(a), lambda a, b, v: sigmoid(a)),
    (lambda a, b, v: ops.softmax(a, 0), lambda a, b, v: np.exp(log_softmax(a, 0))),
    (lambda a, b, v: b + ops.mean(a, 0), lambda a, b, v: b + a.mean(0)),
    (lambda a, b, v: b * ops.mean(a), lambda a, b, v: b * a.mean()),
    (
        lambda a, b, v: ops.concatenate([a[:, :1] * 2, b[:, 1:]], 1),
        lambda a, b, v: np.concatenate([a[:, :1] * 2, b[:, 1:]], 1),
    ),
    (
        lambda a, b, v: ops.reshape(ops.tanh(ops.reshape(a, (-1,))), a.shape),
        lambda a, b, v: np.tanh(a),
    ),
    (
        lambda a, b, v: ops.batch_norm(a + np.eye(len(v)) * 9, v, v, 1e-3)[0],
        lambda a, b, v: normalised(a + np.eye(len(v)) * 9, 0) * v + v,
    ),
]


def random_graph(seed, length):
    """The function of tensors, the same in NumPy, and the inputs."""
    random = np.random.default_rng(seed)
    size = random.integers(2, 6)
    arrays = [random.standard_normal(s).astype(np.float32) for s in [(size, size)] * 2 + [size]]
    # Mostly the latest value, so that there are long chains to fuse, and some forks.
    program = [
        (random.integers(len(MOVES)), min(random.geometric(0.7), 2 + i), random.integers(2 + i))
        for i in range(length)
    ]

    def evaluate(side, a, b, vector):
        values = [a, b]
        for move, back, other in program:
            values.append(MOVES[move][side](values[-back], values[other], vector))
        return values[-1] + values[len(values) // 2] + a * b + vector

    return lambda *x: evaluate(0, *x), lambda *x: evaluate(1, *x), arrays


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(1, 25))
def test_gradients_match_finite_differences(seed, length):
    check(*random_graph(seed, length))


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_every_backend_agrees_with_the_unfused_cpu(seed, fuse, device):
    function, _, arrays = random_graph(seed, 20)
    expected = run(function, arrays, fuse=False)
    for actual, wanted in zip(run(function, arrays, device, fuse), expected, strict=True):
        assert_close(actual, wanted)
