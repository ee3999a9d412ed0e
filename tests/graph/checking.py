"""Runs a function of tensors, and checks it against NumPy in float64 and finite differences."""

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.tensor import Placeholder
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace

TOLERANCE = 2e-5  # of the largest value


def assert_close(actual, expected, tolerance=TOLERANCE):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale + 1e-7)


def weights_like(shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


def run(function, arrays, device=None, fuse=True):
    """The result, then the gradient of its weighted sum at each float input."""
    inputs = [Placeholder(array.shape, array.dtype.name) for array in arrays]
    result = ops.as_tensor(function(*inputs))
    floats = [x for x in inputs if x.dtype == "float32" and result.dtype == "float32"]
    found = gradients(result * weights_like(result.shape), floats)
    found = [ops.full(x.shape, 0.0) if g is None else g for x, g in zip(floats, found, strict=True)]
    plan = Plan([result, *found], workspace=Workspace(device), fuse=fuse)
    return plan(dict(zip(inputs, arrays, strict=True)))


def finite_differences(reference, arrays, index):
    weights, step = weights_like(np.shape(reference(*arrays))), 1e-6
    gradient = np.zeros(arrays[index].shape)
    for place in np.ndindex(gradient.shape):
        sides = []
        for sign in (1, -1):
            moved = [array.copy() for array in arrays]
            moved[index][place] += sign * step
            sides.append(np.sum(reference(*moved) * weights))
        gradient[place] = (sides[0] - sides[1]) / (2 * step)
    return gradient


def check(function, reference, arrays, device=None, fuse=True):
    """`function` takes tensors, and `reference` the same values as float64 arrays."""
    result, *found = run(function, arrays, device, fuse)
    wide = [array.astype(np.float64) if array.dtype == np.float32 else array for array in arrays]
    expected = np.asarray(reference(*wide))
    assert result.dtype.kind == expected.dtype.kind
    assert_close(result, expected)
    floats = [index for index, array in enumerate(arrays) if array.dtype == np.float32]
    for index, gradient in zip(floats, found, strict=False):
        assert_close(gradient, finite_differences(reference, wide, index))
