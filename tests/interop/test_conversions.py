"""Arrays of every type and layout are converted where they lie, as NumPy would convert them."""

import numpy as np
import pytest

from crosstrain._lib import _native
from crosstrain._plan import conversions
from interop.lending import placed

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
LAYOUTS = dict(
    transposed=lambda x: x.transpose(2, 0, 1),
    reversed=lambda x: x[::-1, 1:, ::-2],
    column=lambda x: x[:, 2, 1],
    broadcast=lambda x: np.broadcast_to(x[0, :, :1], (3, 4, 6)),
    scalar=lambda x: x[1, 2, 3, ...],
)


def converted(array, device, dtype="float32", element=None):
    return np.asarray(conversions.converted(placed(array, device, element), dtype, "x"))


def assert_same_floats(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))


@pytest.mark.parametrize("options", [{}, dict(max_version=(1, 0))])
def test_both_kinds_of_capsule_are_opened(options):
    if options and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("this NumPy makes only the older kind")
    view = np.zeros((5, 4), np.int64)[::-2, 1:]
    described = _native.Borrowed(view.__dlpack__(**options)).describe()
    assert described == (view.ctypes.data, (3, 3), (-8, 1), 0, 64)


def test_every_half_precision_number(device):
    bits = np.arange(2**16, dtype=np.uint16)
    assert_same_floats(converted(bits.view(np.float16), device), bits.view(np.float16))
    expected = (bits.astype(np.uint32) << 16).view(np.float32)
    assert_same_floats(converted(bits, device, element="bfloat16"), expected)


def test_doubles_round_to_nearest_even(device):
    random = np.random.default_rng(0)
    ties = 1 + np.arange(64) * 2.0**-24
    edges = [0, np.inf, np.nan, 1e300, 3.4028235e38, 3.4028236e38, 2.0**-126, 2 - 2.0**-30]
    quiet_low_nan = np.array([0x7FF0000000000001], np.uint64).view(np.float64)
    spread = random.uniform(1, 2, 500) * 2.0 ** random.integers(-126, 130, 500)
    values = np.concatenate([ties, np.nextafter(ties, 2), np.nextafter(ties, 0), edges, spread])
    values = np.concatenate([values, -values, quiet_low_nan])
    with np.errstate(over="ignore", invalid="ignore"):
        assert_same_floats(converted(values, device), values.astype(np.float32))
    assert converted(np.array([1e-40, 5e-324]), device).tolist() == [0, 0]


@pytest.mark.parametrize("element", INTEGERS)
def test_integers(simulator, element):
    limits = np.iinfo(element)
    wanted = [limits.min, limits.max, 0, 1, -1, 77, -(2**31), 2**31 - 1, 2**31, 2**32, -(2**40)]
    values = np.array([n for n in wanted if limits.min <= n <= limits.max], element)
    np.testing.assert_allclose(converted(values, simulator), values.astype(float), rtol=2e-7)
    np.testing.assert_array_equal(converted(values, simulator, "bool"), values != 0)
    fits = np.array([-(2**31) <= n < 2**31 for n in values.tolist()])
    np.testing.assert_array_equal(converted(values[fits], simulator, "int32"), values[fits])
    for value in values[~fits]:
        with pytest.raises(ValueError, match="x: expected values that fit int32"):
            converted(np.array([3, value], element), simulator, "int32")


@pytest.mark.parametrize("element", ["bool", "uint8", "float16", "float32", "int64"])
def test_layouts_in_parts(device, element, monkeypatch):
    monkeypatch.setattr(conversions, "_ELEMENTS_AT_A_TIME", 50)
    values = np.random.default_rng(1).integers(0, 3 if element == "bool" else 99, (5, 4, 6))
    for layout in (np.asarray, *LAYOUTS.values()):
        view = layout(values.astype(element))
        np.testing.assert_array_equal(converted(view, device), view.astype(np.float32), strict=True)
        np.testing.assert_array_equal(placed(view, device), view, strict=True)


@pytest.mark.parametrize(
    ("element", "bad"),
    [("int64", [-1, 3, 2**32 + 1]), ("uint8", [3]), ("float32", [0.5, -0.5, np.nan, 3, 2.0**32])],
)
def test_indices_are_checked(device, element, bad):
    for last, is_valid in [(2, True), *((value, False) for value in bad)]:
        array = placed(np.array([0, 1, last], element), device)
        assert conversions.holds_only_indices(array, 3) == is_valid
