"""The CPU's convolution, pooling and batch normalisation, at sizes that reach each of their paths.

The shared case table is sized for the GPU simulator, which is too small for most of them.
"""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cpu.devices import INSTRUCTION_SETS, check_every_instruction_set, cpu
from crosstrain._selftest.case import Case
from crosstrain._selftest.cases.conv_pool import axis, conv, pool
from crosstrain._selftest.cases.epilogues import EPILOGUES
from crosstrain._selftest.cases.rows import batch_norm
from crosstrain._selftest.runner import PlacedCase, compare, run_case
from kernels.oracles import expected_results

PASSES = ["conv", "conv_backward_data", "conv_backward_weights"]
ONE_THREAD = [cpu(1, name) for name in INSTRUCTION_SETS]
epilogues = st.sampled_from(["", *EPILOGUES])


def case_of(build, kernel, tolerance=1e-5, **shape):
    return Case(kernel, str(shape), partial(build, kernel), shape, tolerance)


def check(case, cache_kib=1024):
    check_every_instruction_set(case, [1, 3], cache_kib)


def edited(case, edit):
    def build(random, **shape):
        fields = case.build(random, **shape)
        edit(fields)
        return fields

    return Case(case.kernel, case.name, build, case.settings, case.tolerance)


def variant_of(device, case):
    placed = PlacedCase(device, case)
    return device.compile([placed.call]).describe()["variant.0"]


def square(extent, size, stride=1, pad=(0, 0), **shape):
    """An image one cell wider than it is high, so that mixing up the axes shows."""
    height, width = (axis(cells, size, stride, pad) for cells in (extent, extent + 1))
    return dict(height=height, width=width, **shape)


LINE, PAIR = axis(1, 1), axis(2, 3, pad=(1, 1))
# Each with the start of the name that the profiler shows.
PATHS = {
    "three_taps": ("winograd 4x4", square(15, 3, pad=(1, 1), channels=(19, 37), batch=9)),
    "small_images": ("winograd 2x2", dict(height=PAIR, width=PAIR, channels=(70, 80), batch=70)),
    "five_taps": ("winograd 4x4", square(15, 5, pad=(2, 2), channels=(20, 50), batch=7)),
    "few_tiles_of_five": ("winograd 2x2", square(9, 5, pad=(2, 2), channels=(40, 48), batch=2)),
    "deep": ("winograd", square(7, 3, pad=(1, 1), channels=(135, 150), batch=8)),
    "many_tiles": ("winograd 4x4", square(63, 3, pad=(1, 1), channels=(16, 16), batch=5)),
    "wide_rows": (
        "winograd 4x4",
        dict(height=axis(8, 3, pad=(1, 1)), width=axis(139, 3, pad=(0, 2)), channels=(17, 18)),
    ),
    "stride_2": ("winograd", square(31, 3, 2, (0, 2), channels=(64, 64), batch=8)),
    "stride_2_padded": ("winograd", square(31, 3, 2, (1, 1), channels=(64, 64), batch=8)),
    "tiled_groups": ("winograd", square(15, 3, pad=(1, 1), channels=(64, 96), groups=2, batch=4)),
    "tiled_line": (
        "winograd 1x4",
        dict(height=LINE, width=axis(203, 5, pad=(4, 0)), channels=(33, 40), batch=4),
    ),
    "deep_window": ("direct", square(7, 7, pad=(1, 1), channels=(200, 70), batch=1)),
    "long_line": (
        "direct",
        dict(height=LINE, width=axis(1300, 4, 1, (5, 1), 2), channels=(6, 21), batch=1),
    ),
    "far_spaced": (
        "direct",
        dict(height=axis(37, 3, 1, (20, 20), 20), width=axis(41, 3, 1, (9, 9), 9), channels=(9, 7)),
    ),
    "many_weights": ("direct", square(3, 1, channels=(500, 810), batch=3)),
    "one_panel": ("direct", square(4, 4, pad=(1, 1), channels=(1700, 16), batch=1)),
    "shortcut": ("direct", square(30, 1, 2, channels=(16, 32), batch=5)),
    "depthwise": ("sliding", square(30, 3, pad=(1, 1), channels=(43, 43), groups=43)),
    "depthwise_even": ("depthwise", square(29, 4, 2, (1, 2), channels=(35, 35), groups=35)),
}


@pytest.mark.parametrize("kernel", PASSES)
@pytest.mark.parametrize("name", PATHS)
def test_convolution_paths(name, kernel):
    variant, shape = PATHS[name]
    epilogue = "bias+relu" if kernel == "conv" else "accumulate+relu_backward"
    case = case_of(conv, kernel, epilogue=epilogue, **shape)
    for device in ONE_THREAD:
        assert variant_of(device, case).startswith(variant), str(device)
    check(case)


@st.composite
def axes(draw, sizes, strides, dilations, extents):
    size, stride, dilation = (draw(st.sampled_from(some)) for some in (sizes, strides, dilations))
    reach = (size - 1) * dilation + 1
    pad = draw(st.tuples(st.integers(-1, reach), st.integers(0, reach)))
    return axis(max(draw(extents), reach - sum(pad)), size, stride, pad, dilation)


any_axis = axes([1, 2, 3, 4, 5], [1, 1, 2, 3], [1, 1, 2, 7], st.integers(1, 14))
tiled_axis = st.one_of(
    axes([3, 5, 1], [1], [1], st.integers(6, 22)), axes([3], [2], [1], st.integers(13, 30))
)


@pytest.mark.parametrize("kernel", PASSES)
@settings(max_examples=60)
@given(
    height=any_axis,
    width=any_axis,
    groups=st.sampled_from([1, 1, 2, 3, 17]),
    per_group=st.just((1, 1)) | st.tuples(st.integers(1, 20), st.integers(1, 70)),
    batch=st.integers(1, 5),
    epilogue=epilogues,
    cache_kib=st.sampled_from([32, 1024]),
)
def test_any_convolution(kernel, groups, per_group, cache_kib, **shape):
    assume(groups * per_group[0] * per_group[1] < 2000)
    channels = (groups * per_group[0], groups * per_group[1])
    check(case_of(conv, kernel, groups=groups, channels=channels, **shape), cache_kib)


@pytest.mark.parametrize("kernel", PASSES)
@settings(max_examples=25)
@given(
    height=tiled_axis,
    width=tiled_axis,
    channels=st.tuples(st.integers(12, 50), st.integers(12, 50)),
    batch=st.integers(3, 7),
    epilogue=epilogues,
    bias_gradient=st.booleans(),
)
def test_tiled_convolution(kernel, **shape):
    check(case_of(conv, kernel, **shape))


@pytest.mark.parametrize("kernel", PASSES)
@settings(max_examples=40)
@given(
    height=any_axis,
    width=axes([3, 5, 7], [1, 2], [1], st.integers(1, 40)),
    groups=st.integers(2, 40),
    batch=st.integers(1, 5),
    epilogue=epilogues,
    bias_gradient=st.booleans(),
)
def test_sliding_depthwise_convolution(kernel, groups, **shape):
    check(case_of(conv, kernel, groups=groups, channels=(groups, groups), **shape))


@pytest.mark.parametrize("kernel", ["conv", "conv_backward_weights"])
def test_tiles_of_a_colour_image(kernel):
    case = case_of(conv, kernel, **square(31, 5, pad=(2, 2), channels=(3, 40), batch=5))
    assert variant_of(cpu(1), case).startswith("winograd")
    check(case)


@pytest.mark.parametrize(
    ("extent", "size", "pad", "batch"), [(11, 5, (0, 0), 27), (9, 3, (0, 0), 9), (9, 5, (1, 1), 25)]
)
def test_a_small_gradient_scatters_its_tiles(extent, size, pad, batch):
    shape = square(extent, size, pad=pad, channels=(21, 50), batch=batch)
    case = case_of(conv, "conv_backward_data", epilogue="accumulate+relu_backward", **shape)
    assert all("scattered" in variant_of(device, case) for device in ONE_THREAD)
    check(case)


@pytest.mark.parametrize("name", ["three_taps", "five_taps", "few_tiles_of_five", "stride_2"])
def test_a_window_of_zeros_sums_to_exactly_zero(name):
    """Or a relu after it would pass gradients at random on an image's background."""

    def leave_a_few_cells(fields):
        x = fields["x"].values
        x[np.random.default_rng(0).random(x.shape[:3]) > 0.04] = 0
        x[..., :-1] *= np.random.default_rng(1).random((*x.shape[:3], 1)) > 0.5

    case = edited(case_of(conv, "conv", **PATHS[name][1]), leave_a_few_cells)
    expected = expected_results(case)
    assert 0.1 < (expected["y"] == 0).mean() < 0.9
    for device in ONE_THREAD:
        results = run_case(device, case)
        compare(case, results, expected)
        assert not results["y"][expected["y"] == 0].any()


@pytest.mark.parametrize("kernel", PASSES)
@pytest.mark.parametrize("name", ["three_taps", "five_taps", "stride_2"])
def test_a_nan_may_fill_its_tile_but_never_vanishes(name, kernel):
    case = case_of(conv, kernel, epilogue="relu", nan=True, **PATHS[name][1])
    output = {"conv": "y", "conv_backward_data": "x", "conv_backward_weights": "weights"}[kernel]
    expected = np.isnan(expected_results(case)[output])
    assert expected.any()
    for device in ONE_THREAD:
        found = np.isnan(run_case(device, case)[output])
        assert found[expected].all()
        # It keeps to its image, or in the weights to its input channel.
        others = (0, 1, 3) if output == "weights" else (1, 2, 3)
        assert (found.any(others) == expected.any(others)).all()


@pytest.mark.parametrize("name", ["many_tiles", "shortcut", "depthwise"])
def test_weight_gradients_repeat_bit_for_bit(name):
    case = case_of(conv, "conv_backward_weights", **PATHS[name][1])
    device = cpu(3)
    first, *others = (run_case(device, case) for _ in range(5))
    for results in others:
        for field, values in results.items():
            assert values.tobytes() == first[field].tobytes()


@st.composite
def pool_axes(draw):
    size = draw(st.integers(1, 5))
    pad = draw(st.tuples(st.integers(0, size - 1), st.integers(0, size - 1)))
    return axis(max(draw(st.integers(1, 24)), size - sum(pad)), size, draw(st.integers(1, 4)), pad)


@pytest.mark.parametrize("kernel", ["pool", "pool_backward"])
@settings(max_examples=80)
@given(
    mode=st.sampled_from(["max", "average"]),
    height=pool_axes(),
    width=pool_axes(),
    channels=st.integers(1, 70),
    batch=st.integers(1, 6),
    epilogue=epilogues,
    argmax=st.booleans(),
    values=st.sampled_from(["normal", "ties", "nan"]),
)
def test_any_pooling(kernel, **shape):
    check(case_of(pool, kernel, tolerance=2e-6, **shape))


@pytest.mark.parametrize("kernel", ["batch_norm", "batch_norm_backward"])
@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(8, 3000), st.integers(2, 70))
    | st.tuples(st.integers(8, 90), st.integers(500, 600)),
    epilogue=epilogues,
)
def test_any_batch_norm(kernel, **shape):
    check(case_of(batch_norm, kernel, **shape))


@pytest.mark.parametrize("values", ["large_mean", "drift", "first_row_astray"])
def test_batch_statistics_stay_accurate_over_many_rows(values):
    def disturb(fields):
        x = fields["x"].values
        if values == "large_mean":
            x += 1e4
        elif values == "drift":
            x += np.linspace(0, 300, len(x), dtype=np.float32)[:, None]
        else:
            x += 1
            x[0] = 1e3

    check(edited(case_of(batch_norm, "batch_norm", shape=(100_003, 5)), disturb))
