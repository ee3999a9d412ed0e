"""What the planner saves in attention and recurrences, and that the results stay right."""

import itertools

import numpy as np
import pytest

from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.tensor import Placeholder
from crosstrain._plan.plan import Plan
from graph.checking import check


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(np.float32) for shape in shapes]


def kernels(steps):
    return [step.kernel for step in steps]


def planned(function, *shapes):
    """The steps of the function and of its gradients."""
    inputs = [Placeholder(shape) for shape in shapes]
    result = function(*inputs)
    found = gradients(result * Placeholder(result.shape), inputs)
    return Plan([result, *found]).schedule.calls


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_a_product_is_right_in_any_order_of_axes(order, device):
    arrays = normal((2, 3, 4, 2), (2, 3, 2, 5))
    check(
        lambda a, b: ops.tanh(ops.transpose(a @ b, order)),
        lambda a, b: np.tanh((a @ b).transpose(order)),
        arrays,
        device,
    )


@pytest.mark.parametrize(
    "shapes", [((3, 4), (4, 5)), ((1, 4), (4, 5)), ((3, 4), (4, 1)), ((2, 2, 3, 2, 2),) * 2]
)
def test_a_product_with_its_axes_reversed(shapes, device):
    check(lambda a, b: (a @ b).T, lambda a, b: (a @ b).T, normal(*shapes), device)


def test_heads_are_split_and_joined_without_copies():
    def attend(*sequences):
        q, k, v = (ops.swapaxes(ops.reshape(x, (2, 6, 3, 4)), 1, 2) for x in sequences)
        attended = ops.softmax(q @ ops.swapaxes(k, 2, 3)) @ v
        return ops.reshape(ops.swapaxes(attended, 1, 2), (2, 6, 12))

    steps = planned(attend, *[(2, 6, 12)] * 3)
    assert sorted(kernels(steps)) == ["gemm"] * 6 + ["softmax", "softmax_backward"]


@pytest.mark.parametrize(
    ("bias", "calls"), [((3, 4), 1), ((1, 3, 4), 1), ((4,), 2), ((3, 1), 2), ((3, 1, 4), 2)]
)
def test_a_bias_of_several_axes_joins_the_product_if_it_runs_along_its_rows(bias, calls, device):
    def function(x, w, b):
        return ops.reshape(x @ w, (3, 3, 4)) + b

    shapes = (3, 5), (5, 12), bias
    assert len(Plan([function(*map(Placeholder, shapes))]).schedule.calls) == calls
    check(function, lambda x, w, b: (x @ w).reshape(3, 3, 4) + b, normal(*shapes), device)


def test_the_gradient_of_a_reversal_needs_no_zeros():
    assert kernels(planned(lambda x: ops.tanh(x[:, ::-1]) @ x, (4, 4))).count("elementwise") == 2


def test_an_lstm_takes_two_calls_a_step_each_way():
    def lstm(projected, kernel):
        def body(states, slices):
            i, f, g, o = ops.split_sizes(states[0] @ kernel + slices[0], [8] * 4, 1)
            c = ops.sigmoid(f) * states[1] + ops.sigmoid(i) * ops.tanh(g)
            return [ops.sigmoid(o) * ops.tanh(c), c], []

        return ops.scan(body, [ops.full((3, 8), 0.0)] * 2, [projected])[0][0]

    loops = [step.body for step in planned(lstm, (5, 3, 32), (8, 32)) if step.kernel == "repeat"]
    assert list(map(kernels, loops)) == [
        ["gemm", "elementwise"],
        ["elementwise", "gemm"],
    ]
