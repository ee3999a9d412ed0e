"""How calls are cut into launches, for cards and arrays too large to simulate."""

import pytest

from crosstrain._runtime.dispatch import open_device
from gates.planning import SOMEWHERE, call, conv, gemm, plan

CONVOLUTIONS = ["conv", "conv_backward_data", "conv_backward_weights"]
LARGE_CARDS = pytest.mark.parametrize("units", ["60", "82", "132"])

SMALL_BATCHES = {
    "one_row": gemm(1, 4096, 4096),
    "dense": gemm(32, 1024, 4096),
    "dense_gradient": gemm(1024, 1024, 8, "a"),
    "deep": gemm(64, 64, 100000, "a"),
    **{f"{kernel}_of_one_image": conv(kernel, 1, 14, (256, 256)) for kernel in CONVOLUTIONS},
    "first_layer_weights": conv("conv_backward_weights", 32, 32, (3, 32), size=5),
    "depthwise_weights": conv("conv_backward_weights", 8, 56, (32, 32), groups=32),
    "sum": call("reduce", "x y", outer=1, extent=1 << 22, inner=1, op="sum"),
    "batch_norm": call("batch_norm", "x y scale shift mean variance", rows=1 << 15, channels=32),
}


def copy(shape, strides):
    operand = dict(array=SOMEWHERE, strides=strides)
    counts = dict(rank=len(shape), input_count=1, output_count=1)
    return call("elementwise", "", shape=shape, inputs=[operand], outputs=[operand], **counts)


@LARGE_CARDS
@pytest.mark.parametrize("name", SMALL_BATCHES)
def test_a_small_batch_fills_a_large_card(name, units):
    planned = plan(SMALL_BATCHES[name], compute_units=units)
    assert planned.blocks >= 0.9 * int(units)
    assert planned.workspace_bytes <= 64 << 20


@LARGE_CARDS
def test_large_products_take_the_largest_tile_whole(units):
    assert plan(gemm(8192, 8192, 4096), compute_units=units).entries == ["ct_gemm_128x128"]
    large = conv("conv", 256, 28, (256, 256))
    assert plan(large, compute_units=units).entries == ["ct_conv_128x128"]


@pytest.mark.parametrize("channels", [(256, 256), (3, 64)])
def test_a_card_with_few_registers_takes_small_tiles(channels):
    calls = [gemm(4096, 4096, channels[0]), *(conv(k, 64, 28, channels) for k in CONVOLUTIONS)]
    for each in calls:
        entry = plan(each, small_tiles="1").entries[0]
        assert entry.removesuffix("_scalar").endswith(("_32x32", "_16x16"))


@pytest.mark.parametrize("kernel", CONVOLUTIONS)
def test_a_batch_beyond_32_bit_offsets_goes_in_chunks(kernel):
    # Each image is 16 MiB, so 255 of them stay under 4 GiB.
    entries = plan(conv(kernel, 600, 256, (64, 64))).entries
    assert len([entry for entry in entries if entry.startswith("ct_conv")]) == 3


def test_huge_arrays_and_grids_take_several_launches():
    assert len(plan(copy([5, 1 << 31], [1 << 32, 1])).entries) == 15
    assert len(plan(gemm(4, 4, 4, stack=1 << 25)).entries) == 3
    huge_sum = call("reduce", "x y", outer=1, extent=1 << 34, inner=1, op="sum")
    assert plan(huge_sum).entries == ["ct_reduce"] * 3


@pytest.mark.parametrize(
    ("too_large", "message"),
    [
        (gemm(1 << 31, 4, 4), "gemm: expected at most 2147483392 rows in a product"),
        (
            conv("conv", 1, 1 << 13, (16, 16)),
            "conv: expected at most 1073741823 values in an image",
        ),
        (call("softmax", "x y", rows=1 << 31, columns=1), "softmax: .* rows .* got 2147483648"),
    ],
)
def test_a_limit_is_refused_by_name(too_large, message):
    with pytest.raises(ValueError, match=message):
        plan(too_large)


def test_an_unknown_variant_is_refused():
    with pytest.raises(ValueError, match=r"expected one of 128x128, .* got 'splat'"):
        open_device("sim32", variant="64x64+splat")


@pytest.mark.parametrize("variant", ["split:0", "split:", "split:2x", "split:-1"])
def test_a_bad_number_of_splits_is_refused(variant):
    with pytest.raises(ValueError, match=f"split:N, got '{variant}'"):
        open_device("sim32", variant=variant)


@pytest.mark.parametrize(("asked", "splits"), [(1, 1), (8, 8), (1000, 64)])
def test_a_number_of_splits_is_followed_as_far_as_there_are_steps(asked, splits):
    assert plan(gemm(64, 64, 1024), variant=f"64x64+split:{asked}").blocks == splits
