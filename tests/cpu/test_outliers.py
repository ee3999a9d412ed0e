"""A tiled convolution is as accurate as each result's own terms allow, whatever lies nearby."""

from functools import partial

import numpy as np
import pytest

from cpu.devices import INSTRUCTION_SETS, cpu
from crosstrain._selftest.case import Case
from crosstrain._selftest.cases.conv_pool import axis, conv
from crosstrain._selftest.runner import PlacedCase, run_case
from kernels.oracles import expected_results

FORWARD, DATA, WEIGHTS = PASSES = ["conv", "conv_backward_data", "conv_backward_weights"]
SOURCE = {FORWARD: "x", DATA: "y", WEIGHTS: "x"}
RESULT = {FORWARD: "y", DATA: "x", WEIGHTS: "weights"}
DEVICES = [cpu(1, name) for name in INSTRUCTION_SETS] + [cpu(3)]
FILLS = [-9999.0, 1e6, 1e20, 1e37, np.inf, np.nan]


def square(extent, size, stride=1, pad=(0, 0), **shape):
    height, width = (axis(cells, size, stride, pad) for cells in (extent, extent + 1))
    return dict(height=height, width=width, **shape)


SHAPES = {
    "three_taps": square(15, 3, pad=(1, 1), channels=(19, 37), batch=5),
    "five_taps": square(15, 5, pad=(2, 2), channels=(20, 26), batch=7),
    "few_tiles_of_five": square(9, 5, pad=(2, 2), channels=(40, 48), batch=2),
    "scattered": square(11, 5, channels=(21, 50), batch=27),
    "stride_2": square(31, 3, 2, (0, 2), channels=(64, 64), batch=8),
    "stride_2_padded": square(31, 3, 2, (1, 1), channels=(64, 64), batch=8),
    "groups": square(15, 3, pad=(1, 1), channels=(64, 64), groups=2, batch=3),
    "line": dict(height=axis(1, 1), width=axis(203, 5, pad=(4, 0)), channels=(33, 40), batch=4),
}
every_shape = pytest.mark.parametrize("name", SHAPES)
every_pass = pytest.mark.parametrize("kernel", PASSES)


def case_of(kernel, name, *edits, **settings):
    def build(random, **shape):
        fields = conv(kernel, random, **shape)
        for edit in edits:
            edit({key: fields[key].values for key in ("x", "y", "weights")})
        return fields

    return Case(kernel, name, build, {**SHAPES[name], **settings}, 0)


def to_magnitudes(arrays):
    for values in arrays.values():
        np.abs(values, out=values)


def level_weights(kernel, arrays):
    """Each source channel's weights, other than zeros, become their mean."""
    weights = arrays["weights"]
    weights[...] = (weights != 0) * weights.mean(
        (0, 1, 2 if kernel == DATA else 3), np.float64, keepdims=True
    )


def level_cells(kernel, arrays):
    arrays[SOURCE[kernel]][...] = arrays[SOURCE[kernel]].max()


def check(kernel, name, *edits, level=level_weights, **settings):
    """The error is bounded by the summed magnitudes of a result's terms.

    A large value in a window counts in full, even if it happens to meet a small one. So the
    operand without outliers is levelled.
    """
    case, result = case_of(kernel, name, *edits, **settings), RESULT[kernel]
    with np.errstate(all="ignore"):
        expected = expected_results(case)[result]
        levelled = [] if kernel == WEIGHTS else [partial(level, kernel)]
        bound = case_of(kernel, name, *edits, to_magnitudes, *levelled, **settings)
        terms = expected_results(bound)[result]
    is_finite = terms < np.finfo(np.float32).max
    assert is_finite.any()
    for device in DEVICES:
        found = run_case(device, case)[result]
        assert not np.isfinite(found[~np.isfinite(expected)]).any(), str(device)
        errors = np.abs(found[is_finite] - expected[is_finite])
        np.testing.assert_array_less(errors, 2e-5 * terms[is_finite] + 1e-37, str(device))


def fill_in(field, arrays, fill):
    """Each image gets another pattern."""
    images = arrays[field]
    middle, width = images.shape[1] // 2, images.shape[2]
    images[0, middle, width // 2] = fill
    images[0, -1, -1, 1] = fill
    images[1, : middle + 1, : width // 3] = fill
    images[2:3, :, 2::7, -1] = fill


@every_pass
@every_shape
def test_the_shapes_are_tiled(name, kernel):
    for device in DEVICES[:-1]:
        call = PlacedCase(device, case_of(kernel, name)).call
        variant = device.compile([call]).describe()["variant.0"]
        assert variant.startswith("winograd"), str(device)
        assert "scattered" in variant or (name, kernel) != ("scattered", DATA)


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("kernel", [FORWARD, DATA])
@every_shape
def test_fill_values_keep_to_their_windows(name, kernel, fill):
    check(kernel, name, partial(fill_in, SOURCE[kernel], fill=fill))


@pytest.mark.parametrize("kernel", [FORWARD, DATA])
def test_repaired_results_pass_through_the_epilogue(kernel):
    for name in ["three_taps", "scattered"]:
        check(kernel, name, partial(fill_in, SOURCE[kernel], fill=1e6), epilogue="bias+relu")


@pytest.mark.parametrize("kernel", [FORWARD, DATA])
@every_shape
def test_one_image_never_changes_another(name, kernel):
    def disturb(arrays):
        images = arrays[SOURCE[kernel]]
        images[0] *= 1e30
        images[2:, 0, 3] = np.nan

    def plant(arrays):
        arrays[SOURCE[kernel]][1, 0, 3] = 1e6

    for device in DEVICES:
        calm, disturbed = (
            run_case(device, case_of(kernel, name, *edits))[RESULT[kernel]][1]
            for edits in ([plant], [plant, disturb])
        )
        assert calm.tobytes() == disturbed.tobytes()


@every_pass
@every_shape
def test_images_and_regions_of_any_scale(name, kernel):
    def scale(arrays):
        images = arrays[SOURCE[kernel]]
        images[0] *= 1e-25
        images[1] *= 1e25
        images[1, :, 5:] *= 1e-12

    check(kernel, name, scale)


@pytest.mark.parametrize("kernel", [FORWARD, DATA])
@pytest.mark.parametrize("large", ["cells", "weights"])
def test_values_that_would_overflow_in_the_transforms(large, kernel):
    def scale(arrays):
        sizes = (3e38, 1e-6) if large == "cells" else (1e-6, 3e38)
        for field, size in zip((SOURCE[kernel], "weights"), sizes, strict=True):
            arrays[field][...] = np.sign(arrays[field]) * size

    for name in ["three_taps", "scattered"]:
        check(kernel, name, scale)


@pytest.mark.parametrize("kernel", [FORWARD, DATA])
@every_shape
def test_a_window_of_zeros_beside_large_cells(name, kernel):
    def blank(arrays):
        images = arrays[SOURCE[kernel]]
        images[:, :, :5] = 0
        images[:, :, 5:] *= 1e6

    check(kernel, name, blank)


@pytest.mark.parametrize("kernel", [FORWARD, DATA])
@pytest.mark.parametrize("name", ["three_taps", "scattered", "groups"])
def test_a_channel_in_large_units_hides_no_outlier_in_another(name, kernel):
    def plant(arrays):
        images = arrays[SOURCE[kernel]]
        images[:, 4, 4, -1] = 1e6
        images[..., 0] *= 1e7
        if name != "groups":
            arrays["weights"].swapaxes(2, 3 if kernel == DATA else 2)[:, :, 0] *= 1e-7

    check(kernel, name, plant)


@pytest.mark.parametrize("fill", [1e6, 1e20, np.nan])
@pytest.mark.parametrize("kernel", [FORWARD, DATA])
@every_shape
def test_large_weights_beside_padding(name, kernel, fill):
    def plant(arrays):
        arrays["weights"][0, 0, 1, 2] = fill

    def plant_another(arrays):
        arrays["weights"][-1, -1, 3, 4] = fill

    check(kernel, name, plant, level=level_cells)
    check(kernel, name, plant, plant_another, level=level_cells)


@pytest.mark.parametrize("kernel", [FORWARD, DATA])
def test_a_large_cell_under_a_masked_tap(kernel):
    def plant(arrays):
        arrays["weights"][1, 2] = arrays["weights"][2] = 0
        arrays[SOURCE[kernel]][:, 6, 6] = 1e20

    check(kernel, "three_taps", plant)


@pytest.mark.parametrize("fill", FILLS)
@every_shape
def test_a_large_cell_that_meets_only_some_taps(name, fill):
    def plant(arrays):
        arrays["x"][0, 0, 0, 1] = arrays["x"][1, -1, -1, 2:] = fill

    check(WEIGHTS, name, plant)


@pytest.mark.parametrize("fill", FILLS[:4])
@pytest.mark.parametrize("zeros", ["masked", "relu", "inputs"])
@every_shape
def test_large_cells_that_meet_zeros_in_the_weight_gradient(name, zeros, fill):
    def plant(arrays):
        x, y = arrays["x"], arrays["y"]
        if zeros == "masked":
            x[:, :, :3] = fill / 1e4 if fill > 1e30 else fill
            y[:, :, :7] = 0
            return
        large, sparse = (x, y) if zeros == "relu" else (y, x)
        large[1, large.shape[1] // 2, 5, 3] = large[0, 0, -1, 4] = fill
        np.maximum(sparse, 0, out=sparse)

    check(WEIGHTS, name, plant)


@every_pass
def test_repairs_repeat_bit_for_bit(kernel):
    case = case_of(kernel, "five_taps", partial(fill_in, SOURCE[kernel], fill=1e20))
    first, *others = (run_case(cpu(3), case)[RESULT[kernel]].tobytes() for _ in range(4))
    assert others == [first] * 3
