"""The 16-bit kernels in each vendor's fragment layout, lane by lane."""

import functools
import re

import pytest

from crosstrain._selftest.case import Case
from crosstrain._selftest.cases import CASES, conv_pool, gemm
from gates.entries import ENTRIES
from gates.planning import simulator
from kernels.checking import check

LAYOUTS = dict(
    sm_80="sim32", sm_75="sim32", gfx11="sim32", gfx12="sim32", gfx90a="sim64", gfx908="sim64"
)
BY_NAME = {str(case): case for case in CASES}


def dtype_for(layout):
    """Only gfx908 has instructions of another shape for bfloat16."""
    return "float16" if layout in ("sm_75", "gfx12") else "bfloat16"


def counted(device, what, entry=r"\w+"):
    facts = device.native.describe()
    return sum(int(n) for key, n in facts.items() if re.fullmatch(rf"count\.{entry}\.{what}", key))


def products(family, side):
    """More than a tile each way, with every order of each operand."""
    if family == "gemm":
        orders = [{}, dict(a="transposed", b="transposed", column_sums=True)]
        return [("gemm", gemm.gemm, dict(mnk=(side + 8, side + 8, 168), **each)) for each in orders]
    window = conv_pool.axis(12, 2, 1, (1, 0))
    channels = dict(
        conv=(8, side + 8), conv_backward_data=(side + 8, 8), conv_backward_weights=(40, side + 8)
    )
    return [
        (
            kernel,
            functools.partial(conv_pool.conv, kernel),
            dict(height=window, width=window, channels=each, batch=1),
        )
        for kernel, each in channels.items()
        if kernel.endswith("weights") == family.endswith("weights")
    ]


TILES = sorted(
    found.groups() for x in ENTRIES if (found := re.fullmatch(r"ct_(\w+)_(\d+x\d+)_f16", x))
)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("family", "tile"), TILES)
def test_each_tile_is_right_without_races_or_bank_conflicts(family, tile, layout):
    device = simulator(LAYOUTS[layout], layout=layout, variant=f"{tile}+unsplit", watch="1")
    entry = f"ct_{family}_{tile}_b?f16"
    cases = products(family, int(tile.partition("x")[2]))
    for kernel, build, settings in cases:
        check(device, Case(kernel, "ragged", build, settings, dtype=dtype_for(layout)), ["aligned"])
    assert counted(device, "launches", entry) == len(cases)
    assert counted(device, "bank_conflicts", entry) == 0


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("direction", ["", "_backward"])
def test_attention_and_recurrent_steps_are_right_without_races_or_bank_conflicts(layout, direction):
    device = simulator(LAYOUTS[layout], layout=layout, watch="1")
    for name in [
        "attention{}-masked",
        "attention{}-heads_of_72",
        "recurrent{}-lstm",
        "recurrent{}-gru_wide",
    ]:
        check(device, BY_NAME[f"{name.format(direction)}_{dtype_for(layout)}"], ["aligned"])
    assert counted(device, "launches", r"\w+_b?f16") >= 8
    assert counted(device, "bank_conflicts", r"\w+_b?f16") == 0


@pytest.mark.parametrize(
    ("options", "dtypes"),
    [
        ({}, "bfloat16,float16"),
        (dict(layout="sm_75"), "float16"),
        (dict(layout="none"), ""),
        (dict(matrix_cores="0"), ""),
    ],
    ids=str,
)
def test_a_card_takes_only_the_dtypes_that_it_has_instructions_for(options, dtypes):
    device = simulator("sim32", **options)
    assert device.facts["matrix_cores"] == dtypes
    assert ",".join(x for x in ("bfloat16", "float16") if device.supports("gemm", x)) == dtypes
    assert device.supports("layer_norm", "bfloat16")
