"""Holds every backend to the error bounds that maths.hpp states, over the whole range of floats."""

import numpy as np
import pytest

from crosstrain._selftest.case import Case
from crosstrain._selftest.cases.elementwise import apply_op
from crosstrain._selftest.runner import run_case
from kernels.checking import configurations
from kernels.oracles.elementwise import FLOAT_OPS, threefry_2x32_20, uniform

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT = np.finfo(np.float32)
RELATIVE_BOUNDS = {
    "exp": 2e-7,
    "expm1": 5e-7,
    "log": 2e-7,
    "log1p": 4e-7,
    "log2": 7e-8,
    "log10": 7e-8,
    "sin": 3e-7,
    "cos": 3e-7,
    "tanh": 5e-7,
    "sigmoid": 4e-7,
    "erf": 3e-7,
}
# Where a formula changes, overflows or underflows.
LANDMARKS = [
    *[0, FLOAT.smallest_subnormal, FLOAT.tiny, 2**-24, 0.17325, 0.3465, 0.5, 0.5**0.5, 1, 2**0.5],
    *[1.5, 2, 2.5, 4, 10, 87.33654, 88.72284, 89, 104, 1e4, 2**22, 2**23, 2**24, 2**31, FLOAT.max],
]


def with_neighbours(values, reach=4):
    bits = np.float32(values).view(np.int32)[:, None] + np.arange(-reach, reach + 1, dtype=np.int32)
    return bits.ravel().view(np.float32)


def sweep():
    random = np.random.default_rng(0)
    every_size = random.integers(0, 0x7F800000, 6000, np.int32).view(np.float32)
    dense = [random.uniform(0, limit, 4000) for limit in (0.5, 2, 10, 105)]
    positive = np.concatenate([every_size, *dense, with_neighbours(LANDMARKS)], dtype=np.float32)
    return np.concatenate([positive, -positive])


def is_subnormal(x):
    return (x != 0) & (np.abs(x) < FLOAT.tiny)


SUBNORMALS, X = (sweep()[is_subnormal(sweep()) == wanted] for wanted in (True, False))


def results(device, op, *operands):
    case = Case("elementwise", op, lambda _: apply_op(op, operands), {})
    for configured in configurations(device):
        (result,) = run_case(configured, case).values()
        yield result.ravel()


def assert_within(actual, expected, allowed, *operands):
    """A result that is within `allowed` of overflowing may do so."""
    error = np.abs(
        np.clip(actual, -FLOAT.max, FLOAT.max) - np.clip(expected, -FLOAT.max, FLOAT.max)
    )
    right = np.where(np.isnan(expected), np.isnan(actual), error <= allowed)
    right &= (np.abs(expected) < 2.0**129) | np.isnan(expected) | np.isinf(actual)
    wrong = np.flatnonzero(~right)
    shown = [([x[i] for x in operands], expected[i], actual[i]) for i in wrong[:5]]
    assert not wrong.size, f"{wrong.size} wrong; (operands, expected, actual): {shown}"


def relative(bound, expected):
    """A backend may flush a result that rounds to a subnormal number."""
    size = np.minimum(np.abs(expected), FLOAT.max)
    return bound * size + np.where(size * (1 - bound) < FLOAT.tiny, size, 0)


@pytest.mark.parametrize("op", RELATIVE_BOUNDS)
def test_relative_error(device, op):
    expected = FLOAT_OPS[op](X.astype(float))
    for actual in results(device, op, X):
        assert_within(actual, expected, relative(RELATIVE_BOUNDS[op], expected), X)


@pytest.mark.parametrize("op", [*RELATIVE_BOUNDS, "sqrt", "floor"])
def test_a_subnormal_is_read_exactly_or_as_zero(device, op):
    exact, flushed = (FLOAT_OPS[op](SUBNORMALS.astype(float) * scale) for scale in (1, 0))
    for actual in results(device, op, SUBNORMALS):
        matches = [
            np.isclose(actual, expected, RELATIVE_BOUNDS.get(op, 6e-8), FLOAT.tiny, equal_nan=True)
            for expected in (exact, flushed)
        ]
        assert np.any(matches, axis=0).all()


@pytest.mark.parametrize("op", ["sin", "cos"])
def test_sine_and_cosine_keep_their_digits_beside_their_zeros(device, op):
    multiples = np.concatenate([np.arange(1, 6000), np.geomspace(6e3, 1e8, 3000).round()])
    # No float32 lies nearer to a multiple of π/2 than the last of these.
    x = with_neighbours([*(multiples * np.pi / 2), 8192, 16367173 * 2.0**72], reach=1)
    expected = FLOAT_OPS[op](x.astype(float))
    for actual in results(device, op, x):
        assert_within(actual, expected, relative(RELATIVE_BOUNDS[op], expected), x)


def test_mod_is_rounded_once(device):
    divisors = np.random.default_rng(4).permutation(X)
    divisors[::5] = np.resize(np.float32([60, -0.1, 1, np.inf, -np.inf, 0, np.nan]), X[::5].size)
    expected = np.mod(X, divisors)
    for actual in results(device, "mod", X, divisors):
        assert_within(actual, expected, relative(0, expected), X, divisors)


@pytest.mark.parametrize("op, base, limit", [("log2", 2, 126), ("log10", 10, 37)])
def test_powers_of_the_base_have_whole_logarithms(device, op, base, limit):
    exponents = np.arange(-limit, limit + 1, dtype=np.float32)
    for actual in results(device, op, np.float32(base ** exponents.astype(float))):
        np.testing.assert_array_equal(actual, exponents)


def test_whole_powers_of_two_are_exact(device):
    exponents = np.arange(-126, 128, dtype=np.float32)
    for actual in results(device, "power", np.full_like(exponents, 2), exponents):
        np.testing.assert_array_equal(actual, 2 ** exponents.astype(float))


@pytest.mark.parametrize("op", ["round", "floor", "sqrt", "absolute", "negative", "float_to_int"])
def test_exact(device, op):
    expected = FLOAT_OPS[op](X)
    for actual in results(device, op, X):
        np.testing.assert_array_equal(actual, expected)


def test_power(device):
    random = np.random.default_rng(2)
    x = X[np.isfinite(X) & (X != 0)]
    y = random.uniform(-4, 4, x.size).astype(np.float32)
    y[::2] = np.round(y[::2] * 2)
    # Exponents that take bases near 1 to the ends of the range too.
    y[1::4] = random.uniform(-90, 90, y[1::4].size) / np.log(np.abs(x[1::4]))
    expected = x.astype(float) ** y
    for actual in results(device, "power", x, y):
        assert_within(actual, expected, relative(4e-7, expected), x, y)


def test_powers_of_special_values(device):
    bases = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])
    exponents = np.float32([0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 2**24, np.inf, -np.inf, np.nan])
    x, y = (grid.ravel() for grid in np.meshgrid(bases, exponents))
    expected = np.power(x.astype(float), y.astype(float))
    for actual in results(device, "power", x, y):
        np.testing.assert_array_equal(actual, expected)


# The vectors that the generator's authors publish with Random123: counter, key, result.
KNOWN_ANSWERS = [
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
    ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xC4923A9C, 0x483DF7A0)),
]


def test_the_oracles_generator_gives_the_published_answers():
    counters, keys, answers = np.uint32(KNOWN_ANSWERS).transpose(1, 2, 0)
    np.testing.assert_array_equal(threefry_2x32_20(keys, counters), answers)


def test_random_bits(device):
    operands = np.random.default_rng(3).integers(0, 2**32, (3, 5000), np.uint32).view(np.int32)
    operands[:, :2] = 0, -1
    for actual in results(device, "uniform", *operands):
        assert actual[0] == 0x6B2001 / 2**24
        np.testing.assert_array_equal(actual, uniform(*operands))


@pytest.mark.parametrize(
    "positions",
    [np.arange(1001), np.arange(7, 1008), np.r_[:300, 301:1000], np.arange(1000) ^ 1, [4] * 1000],
    ids=["even_start", "odd_start", "gap", "swapped", "repeated"],
)
def test_one_draw_gives_each_position_its_own_bits(device, positions):
    operands = np.int32(-12345), np.int32(positions), np.int32(6)

    def build(_):
        fields = apply_op("uniform", np.broadcast_arrays(*operands))
        for scalar in fields["inputs"][::2]:
            scalar["strides"] = [0] * len(scalar["strides"])
        return fields

    for configured in configurations(device):
        (actual,) = run_case(configured, Case("elementwise", "one_draw", build, {})).values()
        np.testing.assert_array_equal(actual.ravel(), uniform(*np.broadcast_arrays(*operands)))


def test_neighbouring_seeds_positions_and_draws_are_uniform_and_unrelated(device):
    operands = np.indices((4, 2048, 4), np.int32).reshape(3, -1)
    values = next(results(device, "uniform", *operands)).reshape(4, 2048, 4)
    counts = np.bincount((values.ravel() * 64).astype(int))
    # Chi-squared with 63 degrees of freedom lies here 999 times in 1,000.
    assert counts.size == 64 and 32 < np.sum((counts - 512) ** 2 / 512) < 107
    for axis in range(3):
        along = np.moveaxis(values, axis, 0)
        pairs = along[1:].ravel(), along[:-1].ravel()
        assert abs(np.corrcoef(*pairs)[0, 1]) < 4 / pairs[0].size ** 0.5
