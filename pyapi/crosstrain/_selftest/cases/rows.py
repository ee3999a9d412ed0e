"""Cases of the kernels that work along one axis: norms, softmax, its loss, and reductions."""

from functools import partial

import numpy as np

from crosstrain._selftest.case import (
    Array,
    Fields,
    Random,
    any_values,
    fault_flag,
    given,
    in_16_bits,
    normal,
    output,
    table,
)
from crosstrain._selftest.cases.epilogues import FEW_EPILOGUES, make_epilogue


def _draw(random: Random, values: str, *shape: int) -> Array:
    x = random.standard_normal(shape)
    if values == "large_mean":
        x += 1000
    elif values == "constant":
        x[...] = 0.5
    elif values == "extreme":
        x += random.choice([-1e4, 1e4], shape)
        x[0] = -1e4
    elif values == "ties":
        x = random.integers(-3, 0, shape).astype(float)
    elif values == "masked":
        x[..., 1::2] = -np.inf
    elif values == "infinite":
        x[0], x[-1] = -np.inf, np.inf
    elif values == "nan":
        x.flat[random.integers(x.size, size=3)] = np.nan
    elif values == "mostly_nan":
        x[random.random(shape) < 0.6] = np.nan
    elif values == "near_one":
        x = (1 + x / 20) * random.choice([-1, 1], shape)
    elif values == "tenths":
        x[...] = 0.1
    return given(x)


def batch_norm(
    kernel: str, random: Random, shape: tuple[int, int], values: str = "normal", epilogue: str = ""
) -> Fields:
    rows, channels = shape
    x = _draw(random, values, *shape)
    scale = given(random.uniform(0.5, 1.5, channels) * random.choice([-1, 1], channels))
    fields: Fields = dict(x=x, scale=scale, rows=rows, channels=channels, epsilon=1e-3)
    result = output(*shape)
    if kernel == "batch_norm":
        fields.update(y=result, shift=normal(random, channels))
        fields.update(mean=output(channels), variance=output(channels))
    else:
        exact = x.values.astype(np.float64)
        fields.update(mean=given(exact.mean(0)), variance=given(exact.var(0)))
        fields.update(y=normal(random, *shape), x_gradient=result)
        fields.update(scale_gradient=output(channels), shift_gradient=output(channels))
    return dict(fields, epilogue=make_epilogue(random, epilogue, result, channels))


def layer_norm(
    kernel: str,
    random: Random,
    shape: tuple[int, int],
    values: str = "normal",
    epilogue: str = "",
    affine: bool = True,
    centres: bool = True,
) -> Fields:
    rows, columns = shape
    x, result = _draw(random, values, *shape), output(*shape)
    fields: Fields = dict(x=x, rows=rows, columns=columns, epsilon=1e-3, centres=centres)
    fields["scale"] = given(random.uniform(0.5, 1.5, columns)) if affine else None
    if kernel == "layer_norm":
        fields.update(y=result, statistics=output(rows, 2))
        fields["shift"] = normal(random, columns) if affine and centres else None
    else:
        means = x.values.mean(1) * centres
        fields["statistics"] = given(np.stack([means, random.uniform(0.5, 2, rows)], 1))
        fields.update(y=normal(random, *shape), x_gradient=result)
        if affine:
            fields.update(scale_gradient=output(columns), shift_gradient=output(columns))
    return dict(fields, epilogue=make_epilogue(random, epilogue, result, columns))


def softmax(kernel: str, random: Random, shape: tuple[int, int], values: str = "normal") -> Fields:
    rows, columns = shape
    drawn, result = _draw(random, values, *shape), output(*shape)
    if kernel == "softmax":
        return dict(rows=rows, columns=columns, x=drawn, y=result)
    y = given(random.dirichlet(np.ones(columns), rows))
    return dict(rows=rows, columns=columns, x=result, y=y, gradient=drawn)


def cross_entropy(
    random: Random,
    shape: tuple[int, int],
    values: str = "normal",
    truth: str = "labels",
    outputs: tuple[str, ...] = ("loss", "gradient", "hit"),
    padding: int = 0,
    row_scales: bool = False,
) -> Fields:
    rows, classes = shape
    logits = _draw(random, values, *shape)
    fields: Fields = dict(logits=logits, rows=rows, classes=classes, scale=0.37, fault=fault_flag())
    labels = random.integers(classes, size=rows)
    if values == "masked":
        labels -= labels % 2
    labels[::2] = logits.values.argmax(1)[::2]
    if truth == "bad_labels":
        labels[1:5] = -1, classes, 2**31 - 1, -(2**31)
    if truth.endswith("labels"):
        fields["labels"] = given(labels, np.int32)
    elif truth == "one_hot":
        fields["targets"] = given(np.arange(classes) == labels[:, None])
    else:  # rows that don't sum to 1, with ties for the largest
        fields["targets"] = given(random.integers(0, 4, shape) / classes)
    for name in outputs:
        fields[name] = output(rows, classes + padding) if name == "gradient" else output(rows)
    if row_scales:
        fields["row_scales"] = given(random.integers(-2, 3, rows))
    logits.values = np.pad(logits.values, [(0, 0), (0, padding)], constant_values=np.nan)
    fields["padding"] = padding
    return fields


def reduce(random: Random, op: str, shape: tuple[int, int, int], values: str = "normal") -> Fields:
    outer, extent, inner = shape
    return dict(
        x=_draw(random, "near_one" if op == "product" and values == "normal" else values, *shape),
        y=output(outer, inner, dtype=np.int32 if op.startswith("arg") else np.float32),
        outer=outer,
        extent=extent,
        inner=inner,
        op=op,
        scale=0.37 if op == "sum" else 1.0,
    )


def reduce_dtype(random: Random, op: str, shape: tuple[int, int, int], dtype: str) -> Fields:
    fields = dict(reduce(random, op, shape), x=any_values(random, dtype, *shape))
    if "int" in dtype:
        fields.update(y=output(*shape[::2], dtype=np.int32), scale=1.0)
    return fields


def sort(
    random: Random,
    shape: tuple[int, int],
    count: int | None = None,
    values: str = "normal",
    descending: bool = False,
) -> Fields:
    """`values` is a dtype, or a kind of floats."""
    is_dtype = values in ("int32", "uint8", "bfloat16")
    x = any_values(random, values, *shape) if is_dtype else _draw(random, values, *shape)
    (rows, columns), count = shape, count or shape[1]
    indices = output(rows, count, dtype=np.int32)
    return dict(
        x=x, indices=indices, rows=rows, columns=columns, count=count, descending=descending
    )


def _by_shape(*shapes: tuple[int, ...], prefix: str = "", **settings: object) -> dict[str, Fields]:
    return {prefix + "x".join(map(str, shape)): dict(settings, shape=shape) for shape in shapes}


def _by_values(*kinds: str, prefix: str = "", **settings: object) -> dict[str, Fields]:
    return {
        f"{prefix}{values}_{shape[1]}": dict(settings, shape=shape, values=values)
        for values in kinds
        for shape in [(9, 10), (6, 301)]
    }


_ROW_SHAPES = [(1, 1), (5, 3), (33, 10), (3, 32), (7, 64), (9, 65), (2, 1000), (1, 2501), (300, 7)]
_ROWS = {**_by_shape(*_ROW_SHAPES), **_by_values("nan")}
_LAYER_NORMS = {
    **_ROWS,
    **_by_shape((1, 1), affine=False),
    **_by_shape((7, 64), (9, 65), prefix="bare_", affine=False),
    **_by_shape((7, 64), (9, 65), (2, 1000), prefix="rms_", centres=False),
    **{f"with_{parts}": dict(shape=(21, 24), epilogue=parts) for parts in FEW_EPILOGUES},
}
_BATCH_NORMS = {
    **_by_shape((1, 5), (7, 1), (33, 16), (50, 67), (9, 300), (1031, 3), (2050, 20)),
    **{f"with_{parts}": dict(shape=(21, 19), epilogue=parts) for parts in FEW_EPILOGUES},
    "constant": dict(shape=(37, 5), values="constant"),
    "nan": dict(shape=(21, 19), values="nan", epilogue="relu"),
}
_REDUCE_SHAPES = [
    (1, 1, 1),
    (3, 1, 5),
    (33, 10, 1),
    (3, 333, 1),
    (1, 70, 37),
    (3, 5, 130),
    (2, 300, 3),
]
_CHOOSERS = ["max", "min", "argmax", "argmin"]

# Floats near 1000 are 6e-5 apart, so the mean itself is known no better. A variance taken from
# the mean of squares would be off by 0.1.
_LARGE_MEAN_TOLERANCE = 1e-4

CASES = [
    *(
        case
        for kernel in ["batch_norm", "batch_norm_backward"]
        for case in [
            *table(kernel, partial(batch_norm, kernel), _BATCH_NORMS),
            *table(
                kernel,
                partial(batch_norm, kernel),
                _by_shape((40, 19), (1500, 4), prefix="large_mean_", values="large_mean"),
                _LARGE_MEAN_TOLERANCE,
            ),
        ]
    ),
    *table(
        "layer_norm", partial(layer_norm, "layer_norm"), {**_LAYER_NORMS, **_by_values("constant")}
    ),
    *table(
        "layer_norm",
        partial(layer_norm, "layer_norm"),
        _by_values("large_mean"),
        _LARGE_MEAN_TOLERANCE,
    ),
    *table("layer_norm_backward", partial(layer_norm, "layer_norm_backward"), _LAYER_NORMS),
    *table("softmax", partial(softmax, "softmax"), {**_ROWS, **_by_values("extreme", "masked")}),
    *table("softmax_backward", partial(softmax, "softmax_backward"), _ROWS),
    *table(
        "cross_entropy",
        cross_entropy,
        {
            **_by_shape(*_ROW_SHAPES),
            **_by_shape((5, 3), (33, 10), (9, 65), (2, 1000), prefix="soft_", truth="soft"),
            **_by_values("extreme", "masked", "ties", "nan", "large_mean"),
            **_by_values("extreme", "masked", "ties", "nan", prefix="one_hot_", truth="one_hot"),
            **_by_shape((5, 1029), (33, 13), prefix="padded_", padding=3, row_scales=True),
            **_by_shape((9, 65), prefix="soft_padded_", padding=7, truth="soft", row_scales=True),
            **_by_values("normal", prefix="bad_labels_", truth="bad_labels"),
            **{
                f"{name}_only": dict(shape=(19, 10), outputs=(name,))
                for name in ["loss", "gradient", "hit"]
            },
        },
    ),
    *table(
        "reduce",
        reduce,
        {
            **_by_shape(*_REDUCE_SHAPES, (1, 9001, 1), (1, 2100, 17), prefix="sum_", op="sum"),
            **_by_shape(*_REDUCE_SHAPES, prefix="product_", op="product"),
            **_by_shape((9, 40, 1), (2, 40, 9), prefix="sum_nan_", op="sum", values="nan"),
            # Summed one by one in float32, these drift by 1e-4 and more.
            **_by_shape((1, 60000, 1), (1, 30000, 2), prefix="long_", op="sum", values="tenths"),
        },
    ),
    *table(
        "reduce",
        reduce_dtype,
        {
            f"{op}_{dtype}_{shape[1]}": dict(op=op, dtype=dtype, shape=shape)
            for dtype in ("int32", "uint8", "bool", "bfloat16", "float16")
            for op in ["sum", *_CHOOSERS, *["product"] * (dtype == "int32")]
            for shape in [(3, 333, 1), (2, 70, 12), *[(1, 9001, 1)] * (op in ("sum", "argmax"))]
        },
    ),
    *table(
        "sort",
        sort,
        {
            **_by_shape((1, 1), (9, 10), (3, 64), (5, 301), (2, 2500), (1, 9001)),
            **_by_shape((9, 10), (2, 5003), prefix="top_7_", count=7, descending=True),
            **_by_values("ties", "mostly_nan", "infinite", "int32", "uint8", "bfloat16"),
            **_by_values("ties", "mostly_nan", "int32", prefix="descending_", descending=True),
        },
    ),
    *(
        case
        for op in _CHOOSERS
        for values, shapes in [
            ("normal", [*_REDUCE_SHAPES, (1, 9001, 1)]),
            ("ties", [(5, 10, 1), (2, 5000, 1), (2, 150, 19)]),
            ("nan", [(4, 200, 1), (2, 70, 5)]),
            ("mostly_nan", [(4, 200, 1), (2, 70, 5)]),
            ("infinite", [(3, 70, 1), (3, 9, 5)]),
        ]
        for case in table(
            "reduce", reduce, _by_shape(*shapes, prefix=f"{op}_{values}_", op=op, values=values), 0
        )
    ),
]

CASES += in_16_bits(
    [case for case in CASES if case.kernel != "sort"],
    """5x3 7x64 9x65 2x1000 rms_7x64 33x16 50x67 2050x20 with_accumulate+relu_backward nan_301
    extreme_301 masked_10 soft_33x10 padded_5x1029 padded_33x13 soft_padded_9x65""",
)
