"""Gradients where a derivative is singular, and through branches that are not taken."""

import numpy as np
import pytest

from crosstrain import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.tensor import Placeholder
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace


def differentiated(device, function, *arrays):
    """The value, then the gradient of its sum at each input."""
    arrays = [np.float32(array) for array in arrays]
    inputs = [Placeholder(array.shape) for array in arrays]
    value = function(*inputs)
    found = [
        0 * x if g is None else g for x, g in zip(inputs, gradients(value, inputs), strict=True)
    ]
    return Plan([value, *found], workspace=Workspace(device))(
        dict(zip(inputs, arrays, strict=True))
    )


def assert_all(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-7, equal_nan=False)


@pytest.mark.parametrize(
    "unsafe",
    [
        ops.sqrt,
        ops.log,
        ops.log2,
        lambda x: ops.log1p(x - 1),
        lambda x: 1 / x,
        lambda x: x**0.5,
        lambda x: ops.exp(-1000 * x),
        lambda x: x * ops.log(x),
        lambda x: ops.tanh(ops.sigmoid(ops.sin(ops.erf(ops.square(abs(ops.log(x))))))),
    ],
)
def test_a_value_that_where_drops_has_no_gradient(device, unsafe):
    found = differentiated(device, lambda x: ops.where(x > 0, unsafe(x), 3 * x), [0, -1])
    assert_all(found, [[0, -3], [3, 3]])


@pytest.mark.parametrize(
    "distance",
    [
        lambda d: ops.sqrt(ops.sum(ops.square(d))),
        lambda d: ops.sqrt(ops.mean(d * d)),
        lambda d: ops.sum(abs(d) ** 3) ** (1 / 3),
        lambda d: ops.sum(abs(d) ** 0.5),
    ],
)
def test_a_distance_written_by_hand_has_slope_zero_between_equals(device, distance):
    found = differentiated(device, lambda a, b: distance(a - b), [1, 2], [1, 2])
    assert_all(found, [0, [0, 0], [0, 0]])


def test_a_slope_that_is_infinite_stays_so(device):
    assert differentiated(device, ops.sqrt, [0])[1] == np.inf


def test_the_gradients_of_mod(device):
    assert_all(differentiated(device, ops.mod, [7, -7, 6], [2, 2, 2]), [[1, 1, 0], 1, [-3, 4, -3]])


def test_the_second_derivative_of_a_variance(device):
    found = differentiated(device, lambda x: gradients(ops.var(x), [x])[0][0], [1, 2, 4, 8])
    assert_all(found[1:], [(np.eye(4)[0] - 1 / 4) * 2 / 4])


X, W = np.float32([[1, 2], [3, 4]]), np.float32([[1, 0], [2, -1]])


@pytest.mark.parametrize("count", [0.0, 2.0])
@pytest.mark.parametrize("nested", [False, True])
def test_an_untaken_branch_has_no_gradient(device, count, nested):
    def function(x, w, n):
        def divided():
            return ops.sum(ops.softmax((x / n) @ w) * 0 + (x / n) @ w)

        def plain():
            return ops.sum(x @ w)

        if nested:
            return ops.cond(n > 0, lambda: ops.cond(n > -1, divided, plain), plain)
        return ops.switch(ops.cast(n > 0, "int32"), [plain, divided])

    scale, ones = 1 / (count or 1), np.ones((2, 2))
    at_count = -(X @ W).sum() / count**2 if count else 0
    expected = [(X @ W).sum() * scale, ones @ W.T * scale, X.T @ ones * scale, at_count]
    assert_all(differentiated(device, function, X, W, count), expected)


def test_an_untaken_branch_may_index_out_of_range(device):
    def function(x, i):
        return ops.cond(i < 3, lambda: x[ops.cast(i, "int32")], lambda: ops.sum(x))

    assert_all(differentiated(device, function, [1, 2, 4], 3), [7, [1, 1, 1], 0])
    assert_all(differentiated(device, function, [1, 2, 4], 1), [2, [0, 1, 0], 0])
    with pytest.raises(IndexError):
        differentiated(device, function, [1, 2, 4], -9)


def test_a_branch_inside_a_loop(device):
    def function(x, w, counts):
        def body(total, n):
            divided = ops.cond(n > 0, lambda: (x / n) @ (2 * w), lambda: x @ w)
            return total + divided, None

        return ops.scan(body, ops.zeros((2, 2)), counts)[0]

    scale, ones = 2 / 4 + 1 + 2 / 1, np.ones((2, 2))
    found = differentiated(device, function, X, W, [4, 0, 1])
    assert_all(found[:3], [X @ W * scale, ones @ W.T * scale, X.T @ ones * scale])


def test_a_loop_inside_an_untaken_branch(device):
    def function(x, w, n):
        def looped():
            return ops.fori_loop(0, 3, lambda _, h: (h / n) @ w, x)

        return ops.cond(n > 0, looped, lambda: x)

    assert_all(differentiated(device, function, X, W, 0), [X, 1, 0, 0])
    assert_all(differentiated(device, function, X, W, 1)[:2], [X @ W, np.ones((2, 2)) @ W.T])


def test_the_iterations_after_a_while_loop_has_ended_do_no_harm(device):
    def function(x, w):
        def body(i, total):
            return i + 1, total + (x[i][None] / (2 - i)) @ w

        return ops.while_loop(lambda i, _: i < 2, body, (0, ops.zeros((1, 2))), 5)[1]

    row = X[:1] / 2 + X[1:]
    expected = [row @ W, [W.sum(1) / 2, W.sum(1)], row.T @ np.ones((1, 2))]
    assert_all(differentiated(device, function, X, W), expected)
