"""Cases that grow with a GPU.

The table's cases leave most of a real card idle, so they get its smallest tiles and seldom make
blocks compete. These give each compute unit work, as training does.
"""

from functools import partial

from crosstrain._runtime.device import Device
from crosstrain._selftest.case import Case, Fields, in_16_bits, table
from crosstrain._selftest.cases.conv_pool import axis, conv
from crosstrain._selftest.cases.elementwise import multiply_add
from crosstrain._selftest.cases.gemm import gemm


def card_sized_cases(device: Device) -> list[Case]:
    if device.backend == "cpu":
        return []
    compute_units = int(device.facts["compute_units"])
    products: dict[str, Fields] = {
        "card_sized_large": dict(mnk=(128 * compute_units - 4, 128, 128), epilogue="bias+relu"),
        "card_sized_medium": dict(mnk=(192 * compute_units - 4, 64, 64), b="transposed"),
    }
    cases = table("gemm", gemm, products)
    sums = dict(shape=(10 * compute_units, 64), layouts=[{}, dict(broadcast=[0]), {}, {}])
    cases += table("elementwise", multiply_add, {"card_sized": sums})
    for kernel, name, side, channels in [
        ("conv", "large", 11, (16, 128)),
        ("conv", "colour", 16, (3, 32)),
        ("conv_backward_data", "medium", 13, (64, 8)),
        ("conv_backward_weights", "medium", 15, (28, 64)),
    ]:
        window = axis(side, 3, pad=(1, 1))
        settings = dict(height=window, width=window, channels=channels, batch=compute_units)
        cases += table(kernel, partial(conv, kernel), {f"card_sized_{name}": settings})
    return cases + in_16_bits(cases, "card_sized_large")
