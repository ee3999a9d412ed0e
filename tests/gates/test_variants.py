"""Every tile, and every way of dividing a call, against the float64 oracles."""

import functools
import math

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from crosstrain._runtime.arguments import KERNELS
from crosstrain._selftest.case import Case
from crosstrain._selftest.cases import CASES, conv_pool, elementwise, gemm, moves
from crosstrain._selftest.cases.epilogues import FEW_EPILOGUES
from crosstrain._selftest.runner import compare, run_case
from gates.entries import ENTRIES
from gates.planning import simulator
from kernels.checking import check
from kernels.oracles import expected_results

VARIANTS = simulator("sim32").facts["variants"].split(",")
TILES = [name for name in VARIANTS if name[0].isdigit()]
PRODUCTS = {
    "gemm": "ct_gemm",
    "conv": "ct_conv",
    "conv_backward_data": "ct_conv",
    "conv_backward_weights": "ct_conv_weights",
}
ABSENT_TILES = {
    entry: {tile for tile in TILES if f"{entry}_{tile}" not in ENTRIES}
    for entry in PRODUCTS.values()
}
SEQUENCES = {"attention", "attention_backward", "recurrent", "recurrent_backward"}  # of one form
WAVES = pytest.mark.parametrize("waves", ["sim32", "sim64"])

expected = functools.cache(lambda number: expected_results(CASES[number]))


def check_table(device, kernels, dtypes=("float32",)):
    for number, case in enumerate(CASES):
        if case.kernel in kernels and case.dtype in dtypes:
            compare(case, run_case(device, case), expected(number))


def launches(device, entry):
    return int(device.native.describe().get(f"count.{entry}.launches", 0))


def ragged_products(kernel):
    """More than one of the largest tiles each way, the last of them partly filled."""
    if kernel != "gemm":
        window = conv_pool.axis(9, 3, 1, (1, 1))
        channels = (132, 8) if kernel == "conv_backward_data" else (16, 132)
        shape = dict(height=window, width=window, channels=channels, epilogue="bias+relu")
        return [Case(kernel, "ragged", functools.partial(conv_pool.conv, kernel), shape)]
    return [
        Case(kernel, "ragged", gemm.gemm, dict(mnk=(132, 136, 84), **settings))
        for settings in [
            dict(epilogue="bias+addend+tanh+sigmoid_backward"),
            dict(a="transposed", b="transposed", column_sums=True, optimizer="adam"),
        ]
    ]


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize("kernel", PRODUCTS)
def test_each_tile_runs_when_named_and_has_no_race(kernel, tile):
    entry, cases = PRODUCTS[kernel], ragged_products(kernel)
    if tile in ABSENT_TILES[entry]:
        device = simulator("sim32", variant=tile)
        check(device, cases[0], ["aligned"])
        assert launches(device, f"{entry}_{tile}") == 0
        return
    for waves, splitting in [("sim32", "split"), ("sim64", "unsplit")]:
        device = simulator(waves, variant=f"{tile}+{splitting}", watch="1")
        before = launches(device, f"{entry}_{tile}"), launches(device, "ct_split_k_reduce")
        for case in cases:
            check(device, case, ["aligned"])
        assert launches(device, f"{entry}_{tile}") - before[0] == len(cases)
        assert launches(device, "ct_split_k_reduce") - before[1] == len(cases) * (
            splitting == "split"
        )


@pytest.mark.parametrize("tile", TILES)
def test_each_tile_passes_the_table(tile):
    kernels = [kernel for kernel, entry in PRODUCTS.items() if tile not in ABSENT_TILES[entry]]
    check_table(simulator("sim32", variant=tile), kernels)


@pytest.mark.parametrize(
    ("waves", "options"),
    [
        ("sim32", dict(variant="split")),
        ("sim64", dict(variant="unsplit+chunked")),
        ("sim64", dict(variant="split+chunked")),
        ("sim32", dict(compute_units="132")),
        ("sim64", dict(compute_units="1", small_tiles="1")),
    ],
    ids=str,
)
def test_each_division_of_work_passes_the_table(waves, options):
    dtypes = ("float32", "float16") if "variant" in options else ("float32",)
    check_table(simulator(waves, **options), set(KERNELS) - SEQUENCES, dtypes)


@WAVES
def test_reduction_groups_have_no_race(waves):
    device = simulator(waves, variant="split", watch="1")
    check_table(device, ["batch_norm", "batch_norm_backward", "cross_entropy", "layer_norm"])
    check_table(device, ["layer_norm_backward", "gemv"])


@st.composite
def devices(draw):
    parts = [draw(st.sampled_from(TILES)), draw(st.sampled_from(["split", "unsplit", "chunked"]))]
    return simulator(draw(st.sampled_from(["sim32", "sim64"])), variant="+".join(parts))


@st.composite
def axes(draw, dilations=(1, 1, 2, 3, 4)):
    size, dilation = draw(st.integers(1, 4)), draw(st.sampled_from(dilations))
    reach = (size - 1) * dilation
    pad = draw(st.tuples(st.integers(0, reach), st.integers(0, reach)))
    extent = max(reach + 1 - sum(pad), 1) + draw(st.integers(0, 12))
    return conv_pool.axis(extent, size, draw(st.sampled_from([1, 1, 2, 3, 4, 9])), pad, dilation)


DTYPES = st.sampled_from(["float32", "float32", "bfloat16", "float16"])
EPILOGUES = st.sampled_from(["", *FEW_EPILOGUES])


@settings(max_examples=250)
@given(st.data(), devices(), axes(), axes(), st.integers(1, 4), st.integers(1, 3), EPILOGUES)
def test_any_convolution(data, device, height, width, groups, batch, epilogue):
    kernel = data.draw(st.sampled_from([name for name in PRODUCTS if name != "gemm"]))
    channels = [groups * data.draw(st.sampled_from([1, 3, 4, 4, 8, 20])) for _ in range(2)]
    shape = dict(height=height, width=width, channels=channels, groups=groups, batch=batch)
    build = functools.partial(conv_pool.conv, kernel)
    check(
        device,
        Case(kernel, "drawn", build, dict(shape, epilogue=epilogue), 1e-5, 1, data.draw(DTYPES)),
    )


@settings(max_examples=100)
@given(st.data(), devices(), axes([1]), axes([1]), st.sampled_from([1, 4, 6]), EPILOGUES)
def test_any_pooling(data, device, height, width, channels, epilogue):
    kernel = data.draw(st.sampled_from(["pool", "pool_backward"]))
    mode = data.draw(st.sampled_from(["max", "average"]))
    shape = dict(mode=mode, height=height, width=width, channels=channels, epilogue=epilogue)
    build = functools.partial(conv_pool.pool, kernel)
    check(device, Case(kernel, "drawn", build, shape, 1e-5, 1, data.draw(DTYPES)))


@settings(max_examples=150)
@given(st.data(), devices(), st.sampled_from([1, 4]), EPILOGUES)
def test_any_matrix_product(data, device, multiple, epilogue):
    mnk = [multiple * data.draw(st.integers(1, 140 // multiple)) for _ in range(3)]
    stack = data.draw(st.sampled_from([(1, 1), (1, 2), (2, 2)]))
    assume(mnk[0] * mnk[1] * stack[0] * stack[1] < 20000)
    layouts = {name: data.draw(st.sampled_from(list(gemm.MATRIX_LAYOUTS))) for name in "ab"}
    shape = dict(mnk=mnk, stack=stack, epilogue=epilogue, **layouts)
    check(device, Case("gemm", "drawn", gemm.gemm, shape, 1e-5, 1, data.draw(DTYPES)))


@settings(max_examples=100)
@given(st.data(), devices(), st.lists(st.sampled_from([1, 2, 4, 16, 37]), min_size=1, max_size=4))
def test_any_copy(data, device, shape):
    assume(math.prod(shape) < 20000)
    order, some = st.permutations(range(len(shape))), st.sets(st.integers(0, len(shape) - 1))
    source = dict(order=data.draw(order), reverse=data.draw(some | st.just(())))
    target = dict(order=data.draw(order), gap=data.draw(st.sampled_from([0, 1, 4])))
    layouts = dict(shape=shape, source=source, target=target)
    check(device, Case("elementwise", "drawn", elementwise.copy, layouts, tolerance=0))


@pytest.mark.parametrize("bad", [None, -1, 90])
@pytest.mark.parametrize("count", [65, 256, 257, 4100])
def test_scatter_add_sorts_in_any_number_of_passes(count, bad):
    shape = dict(outer=2, extent=90, count=count, inner=4, bad=bad)
    build = functools.partial(moves.index, "scatter_add")
    check(simulator("sim32"), Case("scatter_add", "sorted", build, shape, tolerance=0))
