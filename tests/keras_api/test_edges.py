"""Values and gradients at zeros, constants, ties and saturation, against PyTorch's."""

import numpy as np
import pytest

from crosstrain import graph, losses, ops, regularizers
from crosstrain._graph.tensor import Placeholder
from crosstrain._graph.trace import trace
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from keras_api.edge_cases import CASES, FIXTURE, ROWS


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(device, name):
    x = Placeholder(ROWS.shape)
    with trace():
        value = CASES[name](x)
        outputs = [value, graph.gradients(value, x)]
    actual = np.column_stack(Plan(outputs, workspace=Workspace(device))({x: ROWS}))
    with np.load(FIXTURE) as recorded:
        expected = recorded[name]
    assert np.isfinite(actual).all()
    allowed = 2e-5 * np.abs(expected)
    allowed[:, 1:] = allowed[:, 1:].max(1, keepdims=True)
    wrong = (np.abs(actual - expected) > allowed + 1e-6).any(1)
    assert not wrong.any(), (ROWS[wrong], expected[wrong], actual[wrong])


def slope(function, values):
    x = graph.Variable(np.float32(values))
    return graph.gradients(function(x), x).numpy()


def test_log_cosh_keeps_the_digits_of_a_small_error():
    errors = np.float32([[1e-6], [-1e-4], [0.01], [0.99], [1.01]])
    expected = np.log1p(2 * np.sinh(errors[:, 0].astype(float) / 2) ** 2)
    np.testing.assert_allclose(losses.log_cosh(0 * errors, errors), expected, rtol=1e-6)


def test_a_focal_loss_is_flat_at_probabilities_of_exactly_0_and_1():
    found = slope(lambda p: losses.binary_focal_crossentropy([[1, 0]], p, gamma=0.5), [[1, 0]])
    np.testing.assert_array_equal(found, 0)


def test_the_orthogonal_penalty_of_a_row_of_zeros_is_flat():
    np.testing.assert_array_equal(slope(regularizers.OrthogonalRegularizer(), [[0, 0], [1, 2]]), 0)


@pytest.mark.parametrize("order", [0, -1, 1.5, "2", None, True])
def test_normalize_refuses_an_order_that_gives_no_norm(order):
    with pytest.raises(ValueError, match="normalize: expected a whole order of at least 1"):
        ops.normalize([1.0, 2.0], order=order)
