"""What the hot kernels ask of global and shared memory, as the simulator counts it."""

import functools
import re

import pytest

from crosstrain._runtime.dispatch import open_device
from crosstrain._selftest.case import Case
from crosstrain._selftest.cases import conv_pool, elementwise, gemm, moves, rows, updates
from crosstrain._selftest.runner import run_case

MOST_REQUESTED_PER_USED = 1.25

CONVOLUTIONS = ["conv", "conv_backward_data", "conv_backward_weights"]


def case(kernel, name, build, variant="", **settings):
    return pytest.param(
        Case(kernel, name, build, settings), variant, id=f"{kernel}-{name}-{variant}"
    )


def of_kernel(kernel, name, build, variant="", **settings):
    return case(kernel, name, functools.partial(build, kernel), variant, **settings)


def window(side, size, stride=1):
    axis = conv_pool.axis(side, size, stride, (size // 2, size // 2))
    return dict(height=axis, width=axis)


def products():
    layouts = {
        "forward": dict(epilogue="bias+relu"),
        "data_gradient": dict(b="transposed", epilogue="relu_backward"),
        "weight_gradient": dict(a="transposed", column_sums=True, optimizer="adam"),
    }
    for tile in ["128x128", "64x64", "32x32", "16x16"]:
        side = int(tile.partition("x")[0])
        for name, settings in layouts.items():
            for variant in [tile, f"{tile}_scalar"]:
                yield case("gemm", name, gemm.gemm, variant, mnk=(side, side, 64), **settings)
    for name, settings in layouts.items():
        for tile in ["64x64_sliced", "32x32_sliced"]:
            yield case("gemm", name, gemm.gemm, tile, mnk=(64, 64, 64), **settings)
    yield case("gemm", "deep", gemm.gemm, "32x32+split", mnk=(32, 64, 96), column_sums=True)

    for kernel in CONVOLUTIONS:
        for tile in ["128x128", "64x64", "64x64_sliced", "128x32", "128x16", "32x32", "32x16"]:
            shape = dict(window(8, 3), channels=(32, 32), batch=1)
            yield of_kernel(kernel, "3x3", conv_pool.conv, tile, **shape)
        yield of_kernel(kernel, "strided", conv_pool.conv, **window(8, 3, 2), channels=(16, 32))
        yield of_kernel(
            kernel, "depthwise", conv_pool.conv, **window(8, 3), channels=(32, 32), groups=32
        )


def others():
    for kernel in ["pool", "pool_backward"]:
        for mode in ["max", "average"]:
            yield of_kernel(
                kernel, mode, conv_pool.pool, **window(16, 3, 2), mode=mode, channels=32
            )
    for kernel in ["batch_norm", "batch_norm_backward"]:
        yield of_kernel(kernel, "whole", rows.batch_norm, shape=(128, 64), epilogue="relu")
        yield of_kernel(kernel, "long", rows.batch_norm, "split", shape=(1024, 16))
    for kernel in ["softmax", "softmax_backward", "layer_norm", "layer_norm_backward"]:
        build = getattr(rows, kernel.removesuffix("_backward"))
        yield of_kernel(kernel, "short", build, shape=(32, 64))
        yield of_kernel(kernel, "long", build, shape=(4, 2048))
    yield case("cross_entropy", "wide", rows.cross_entropy, shape=(8, 1000))
    for name, shape in {"rows": (32, 512, 1), "columns": (1, 256, 64), "few": (1, 4096, 2)}.items():
        yield case("reduce", name, rows.reduce, op="sum", shape=shape)
    for kernel in ["gather", "scatter_add"]:
        yield of_kernel(kernel, "rows", moves.index, outer=1, extent=50, count=4, inner=256)
    yield of_kernel("load_batch", "images", moves.batch, rows=8, arrays=[("float32", 784)])
    yield case("update", "adam", updates.update, optimizer="adam", sizes=[4096, 1001])
    transposed = dict(source=dict(order=(0, 2, 1)), target={})
    yield case("elementwise", "transpose", elementwise.copy, shape=(2, 64, 96), **transposed)
    for name, (shape, layouts) in {
        "flat": ((4096,), [{}] * 4),
        "odd": ((4099,), [{}] * 4),
        "channels": ((64, 32), [{}, dict(broadcast=[0]), dict(broadcast=[0]), {}]),
    }.items():
        yield case("elementwise", name, elementwise.multiply_add, shape=shape, layouts=layouts)


def measure(waves, case, variant):
    device = open_device(waves, watch="1", **({"variant": variant} if variant else {}))
    run_case(device, case)
    facts = device.native.describe()
    return {
        count: sum(int(facts[key]) for key in facts if re.fullmatch(rf"count\.\w+\.{count}", key))
        for count in ["global_bytes_requested", "global_bytes_used", "bank_conflicts"]
    }


@pytest.mark.parametrize("waves", ["sim32", "sim64"])
@pytest.mark.parametrize(("case", "variant"), [*products(), *others()])
def test_hot_kernels_waste_little(waves, case, variant):
    counts = measure(waves, case, variant)
    assert (
        1
        <= counts["global_bytes_requested"] / counts["global_bytes_used"]
        <= MOST_REQUESTED_PER_USED
    )
    assert counts["bank_conflicts"] == 0


def test_a_wasteful_layout_is_seen():
    stepped = Case("gemm", "stepped", gemm.gemm, dict(mnk=(32, 32, 64), a="stepped", b="stepped"))
    counts = measure("sim32", stepped, "")
    assert counts["global_bytes_requested"] / counts["global_bytes_used"] > 1.5
