"""Cases of the matrix product."""

import numpy as np

from crosstrain._selftest.case import (
    Case,
    Fields,
    Random,
    in_16_bits,
    normal,
    output,
    plant_nan,
    table,
)
from crosstrain._selftest.cases.epilogues import EPILOGUES, make_epilogue
from crosstrain._selftest.cases.layouts import lay_out, lay_out_result
from crosstrain._selftest.cases.updates import OPTIMIZERS, make_moments, make_rule

# Over the axes (outer, inner, row, column).
MATRIX_LAYOUTS: dict[str, Fields] = {
    "plain": {},
    "transposed": dict(order=(0, 1, 3, 2)),
    "padded": dict(gap=3),
    "padded_by_4": dict(gap=4),
    "padded_transposed": dict(order=(0, 1, 3, 2), gap=5),
    "stepped": dict(step=2),
    "heads": dict(order=(0, 2, 1, 3)),
    "reversed_rows": dict(reverse=[2]),
    "reversed": dict(reverse=[0, 1, 2, 3]),
    "one_row": dict(broadcast=[2]),
    "one_column": dict(broadcast=[3]),
    "one_matrix": dict(broadcast=[0, 1]),
    "one_per_outer": dict(broadcast=[1]),
}


def gemm(
    random: Random,
    mnk: tuple[int, int, int],
    stack: tuple[int, int] = (1, 1),
    a: str = "plain",
    b: str = "plain",
    c: str = "plain",
    epilogue: str = "",
    optimizer: str | None = None,
    weight_decay: float = 0.0,
    column_sums: bool = False,
    nan: str | None = None,
) -> Fields:
    m, n, k = mnk
    fields: Fields = dict(m=m, n=n, k=k, outer=stack[0], inner=stack[1])
    placed = {
        "a": lay_out(normal(random, *stack, m, k, scale=k**-0.5).values, **MATRIX_LAYOUTS[a]),
        "b": lay_out(normal(random, *stack, k, n).values, **MATRIX_LAYOUTS[b]),
        "c": lay_out_result((*stack, m, n), **MATRIX_LAYOUTS[c]),
    }
    for name, (array, strides) in placed.items():
        fields[name] = array
        fields[f"{name}_strides"] = dict(
            zip(("outer", "inner", "row", "column"), strides, strict=True)
        )
    fields["epilogue"] = make_epilogue(random, epilogue, fields["c"], n)
    if column_sums:
        fields["column_sums"] = output(n)
    if optimizer:
        fields["c"].values[:] = random.standard_normal(m * n, np.float32)
        fields["update"] = make_rule(optimizer, weight_decay=weight_decay)
        fields.update(make_moments(random, optimizer, m, n))
        if column_sums:
            fields["column_sums"].values[:] = random.standard_normal(n, np.float32)
            moments = make_moments(random, optimizer, n)
            fields.update({f"bias_{name}": moment for name, moment in moments.items()})
    if nan:
        plant_nan(random, fields[nan])
    return fields


_SIZES = [
    (1, 1, 1),
    (1, 37, 19),
    (37, 1, 19),
    (19, 37, 1),
    (7, 10, 128),
    (32, 10, 33),
    (64, 64, 32),
    (65, 67, 17),
    (33, 129, 47),
    (131, 17, 35),
    (128, 128, 16),
    (130, 133, 21),
    (32, 128, 100),
    (5, 300, 9),
    (700, 6, 5),
]
_TRANSPOSES = {
    "nn": {},
    "nt": dict(b="transposed"),
    "tn": dict(a="transposed"),
    "tt": dict(a="transposed", b="transposed"),
}
_WEIGHT_GRADIENT = dict(a="transposed", column_sums=True)

CASES = table(
    "gemm",
    gemm,
    {
        **{"x".join(map(str, mnk)): dict(mnk=mnk) for mnk in _SIZES},
        **{
            f"{name}_{'x'.join(map(str, mnk))}": dict(mnk=mnk, **layouts)
            for name, layouts in _TRANSPOSES.items()
            for mnk in [(35, 69, 23), (68, 36, 40), (3, 5, 70)]
        },
        **{f"a_{name}": dict(mnk=(20, 24, 12), stack=(2, 2), a=name) for name in MATRIX_LAYOUTS},
        **{f"b_{name}": dict(mnk=(12, 20, 24), stack=(2, 2), b=name) for name in MATRIX_LAYOUTS},
        "c_padded": dict(mnk=(21, 20, 9), c="padded", epilogue="bias+addend+tanh+sigmoid_backward"),
        "c_heads": dict(
            mnk=(9, 8, 11), stack=(2, 3), c="heads", epilogue="accumulate+relu_backward"
        ),
        "attention": dict(mnk=(13, 13, 8), stack=(3, 2), a="heads", b="transposed"),
        "stack_of_scalars": dict(mnk=(1, 1, 3), stack=(5, 7), epilogue="bias"),
        **{f"with_{parts}": dict(mnk=(19, 37, 13), epilogue=parts) for parts in EPILOGUES},
        "whole_tiles_with_all": dict(
            mnk=(64, 64, 16), epilogue="bias+addend+tanh+sigmoid_backward"
        ),
        "deep": dict(mnk=(9, 11, 2051)),
        "deep_dot": dict(mnk=(1, 3, 5000), b="transposed"),
        "deep_with_bias+relu": dict(mnk=(32, 36, 784), epilogue="bias+relu"),
        "deep_accumulate": dict(mnk=(5, 18, 1100), epilogue="accumulate+relu_backward"),
        "deep_stack": dict(mnk=(4, 6, 1030), stack=(2, 2), c="padded", epilogue="addend"),
        "column_sums": dict(mnk=(70, 37, 19), **_WEIGHT_GRADIENT),
        "column_sums_plain": dict(mnk=(3, 130, 32), column_sums=True),
        "column_sums_transposed": dict(mnk=(9, 21, 35), b="transposed", column_sums=True),
        "column_sums_deep": dict(mnk=(10, 12, 1500), **_WEIGHT_GRADIENT),
        **{
            f"fused_{name}": dict(mnk=(67, 37, 19), optimizer=name, **_WEIGHT_GRADIENT)
            for name in OPTIMIZERS
        },
        **{
            f"fused_{name}_decay": dict(mnk=(32, 64, 8), optimizer=name, weight_decay=0.2)
            for name in OPTIMIZERS
        },
        "fused_narrow": dict(mnk=(128, 10, 32), optimizer="adam", **_WEIGHT_GRADIENT),
        "fused_deep": dict(mnk=(10, 17, 1300), optimizer="adam", **_WEIGHT_GRADIENT),
        "nan_in_a": dict(mnk=(9, 21, 13), epilogue="bias+relu", nan="a"),
        "nan_in_b": dict(mnk=(9, 21, 13), epilogue="sigmoid", nan="b"),
    },
)

_VECTORS: dict[str, Fields] = {
    "row": dict(mnk=(1, 264, 75), epilogue="bias+relu"),
    "row_transposed": dict(
        mnk=(1, 37, 136), b="transposed", epilogue="bias+addend+tanh+sigmoid_backward"
    ),
    "row_ragged": dict(mnk=(1, 67, 33), a="stepped", b="padded"),
    "row_deep": dict(mnk=(1, 24, 3000), epilogue="accumulate+relu_backward"),
    "column": dict(mnk=(133, 1, 72), epilogue="bias+relu"),
    "column_transposed": dict(mnk=(72, 1, 515), a="transposed", c="padded"),
    "column_ragged": dict(mnk=(9, 1, 35), a="reversed", b="stepped"),
}
_GEMV = table("gemv", gemm, _VECTORS)
# A lone sum may cancel, so its error is measured against the size that such sums have.
_GEMV.append(Case("gemv", "dot", gemm, dict(mnk=(1, 1, 2051)), least_magnitude=1))
_NARROW = """1x1x1 19x37x1 64x64x32 65x67x17 130x133x21 700x6x5 nn_68x36x40 nt_35x69x23 nt_68x36x40
    tn_68x36x40 tt_35x69x23 a_padded a_stepped a_reversed a_one_matrix b_heads b_one_row
    b_one_per_outer c_padded c_heads attention whole_tiles_with_all deep deep_with_bias+relu
    deep_stack nan_in_a nan_in_b"""
_TO_FLOAT32 = "tn_35x69x23 deep_accumulate column_sums column_sums_transposed column_sums_deep"
CASES += [
    *in_16_bits(CASES, _NARROW),
    *in_16_bits(CASES, _TO_FLOAT32, "float32"),
    *_GEMV,
    *in_16_bits(_GEMV, " ".join(case.name for case in _GEMV)),
    *in_16_bits(_GEMV, "row column_transposed", "float32"),
]
