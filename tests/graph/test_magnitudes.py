"""Every elementwise op of crosstrain.ops against float64 NumPy, over the whole range of floats."""

import math

import numpy as np
import pytest

from crosstrain import ops
from crosstrain._graph.tensor import Placeholder
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT = np.finfo(np.float32)
RANDOM = np.random.default_rng(0)
LANDMARKS = [0, 1e-30, 0.1, 0.5, 1, 1.5, 2, 3, 60, 88.5, 89.2, 2**24, 1e20, FLOAT.max, np.inf]


def signed(magnitudes):
    return np.concatenate([magnitudes, np.negative(magnitudes), [np.nan]]).astype(np.float32)


X = signed([*LANDMARKS, *10 ** RANDOM.uniform(-37, 38.5, 600), *RANDOM.uniform(0, 12, 300)])
FEW = signed([*LANDMARKS, *10 ** RANDOM.uniform(-37, 38.5, 12), *RANDOM.uniform(0, 12, 6)])
A, B = (grid.ravel() for grid in np.meshgrid(FEW, FEW))


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def hard_sigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


erf = np.vectorize(math.erf, otypes=[float])
EXACT = ["absolute", "ceil", "floor", "isfinite", "isinf", "isnan", "logical_not", "negative"]
EXACT += ["round", "sign", "trunc"]
ROUNDED = ["arctanh", "cos", "cosh", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2"]
ROUNDED += ["reciprocal", "sin", "sinh", "sqrt", "square", "tan", "tanh"]
UNARY = {name: getattr(np, name) for name in EXACT + ROUNDED} | dict(
    erf=erf,
    rsqrt=lambda x: 1 / np.sqrt(x),
    nan_to_num=lambda x: np.nan_to_num(x, posinf=FLOAT.max, neginf=FLOAT.min),
)
ACTIVATIONS = dict(
    celu=elu,
    elu=elu,
    hard_shrink=lambda x: np.where(np.abs(x) <= 0.5, 0, x),
    hard_tanh=lambda x: np.clip(x, -1, 1),
    leaky_relu=lambda x: np.where(x >= 0, x, 0.2 * x),
    log_sigmoid=lambda x: -np.logaddexp(0, -x),
    relu=lambda x: np.maximum(x, 0),
    relu6=lambda x: np.clip(x, 0, 6),
    selu=lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    sigmoid=sigmoid,
    soft_shrink=lambda x: np.sign(x) * np.maximum(np.abs(x) - 0.5, 0),
    softplus=lambda x: np.logaddexp(0, x),
    softsign=lambda x: x / (1 + np.abs(x)),
)
# These add terms of x's size, so their error is a share of x, not of the result.
DIFFERENCES = dict(
    gelu=lambda x: np.maximum(x, -1e300) * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    hard_sigmoid=hard_sigmoid,
    hard_silu=lambda x: x * hard_sigmoid(x),
    silu=lambda x: x * sigmoid(x),
    squareplus=lambda x: np.where(x < 0, 2 / (np.hypot(x, 2) - x), (x + np.hypot(x, 2)) / 2),
    tanh_shrink=lambda x: x - np.tanh(x),
)
BINARY = ["add", "subtract", "multiply", "divide", "power", "mod", "floor_divide"]
UNSIGNED = ["maximum", "minimum", "equal", "not_equal", "less", "less_equal", "greater"]
UNSIGNED += ["greater_equal", "isclose", "logical_and", "logical_or", "logical_xor"]


def computed(device, function, *arrays):
    inputs = [Placeholder(array.shape) for array in arrays]
    plan = Plan([function(*inputs)], workspace=Workspace(device))
    return plan(dict(zip(inputs, arrays, strict=True)))[0]


def check(actual, expected, *operands, slack=0.0, share=1e-6, signs_of_zero=True):
    """Results below the normal numbers may be flushed to zero."""
    rounded = np.asarray(expected).astype(np.float32)
    right = np.abs(actual - rounded.astype(float)) <= share * np.abs(rounded) + slack + FLOAT.tiny
    right = np.where(np.isfinite(rounded), right, actual == rounded)
    right |= np.isnan(actual) & np.isnan(rounded)
    if signs_of_zero:
        right &= (expected != 0) | (np.signbit(actual) == np.signbit(rounded))
    wrong = [(*(x[i] for x in operands), rounded[i], actual[i]) for i in np.flatnonzero(~right)]
    assert not wrong, f"{len(wrong)} wrong; (operands, expected, actual): {wrong[:6]}"


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_number(device, name):
    actual, expected = computed(device, getattr(ops, name), X), UNARY[name](X.astype(float))
    check(actual, expected, X, share=0 if name in EXACT else 1e-6)


@pytest.mark.parametrize("name", [*ACTIVATIONS, *DIFFERENCES])
def test_activations(device, name):
    expected = (ACTIVATIONS | DIFFERENCES)[name](X.astype(float))
    slack = 2e-7 * np.minimum(np.abs(X), 20) if name in DIFFERENCES else 0
    check(computed(device, getattr(ops, name), X), expected, X, slack=slack, signs_of_zero=False)


@pytest.mark.parametrize("name", BINARY + UNSIGNED)
def test_functions_of_two_numbers(device, name):
    expected = getattr(np, name)(A.astype(float), B.astype(float))
    actual = computed(device, getattr(ops, name), A, B)
    check(actual, expected, A, B, signs_of_zero=name in BINARY)


def test_logaddexp(device):
    expected = np.logaddexp(A.astype(float), B.astype(float))
    slack = np.where(np.maximum(A, B) < 0, 1e-7, 0)  # a negative term cancels the logarithm
    check(computed(device, ops.logaddexp, A, B), expected, A, B, slack=slack, signs_of_zero=False)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, -1, 0.5, -0.5])
def test_powers_with_a_fixed_exponent(device, exponent):
    expected = np.power(X.astype(float), np.full(X.shape, float(exponent)))
    check(computed(device, lambda x: x**exponent, X), expected, X)


@pytest.mark.parametrize("decimals", [-2, 1, 3])
def test_rounding_leaves_large_numbers_alone(device, decimals):
    large = X[~(np.abs(X) < 1e10)]
    check(computed(device, lambda x: ops.round(x, decimals), large), large, large, share=0)


def test_a_quotient_and_its_remainder_agree(device):
    a, b = np.float32([1, -1, 1, 0.3, 6, 1e7]), np.float32([0.1, 0.1, -0.1, 0.1, 2, 0.7])
    np.testing.assert_array_equal(computed(device, ops.mod, a, b), np.mod(a, b))
    np.testing.assert_array_equal(computed(device, ops.floor_divide, a, b), a.astype(float) // b)
