"""Cases of convolution and pooling, and of their gradients."""

from functools import partial

import numpy as np

from crosstrain._selftest.case import (
    Fields,
    Random,
    given,
    in_16_bits,
    normal,
    output,
    plant_nan,
    table,
)
from crosstrain._selftest.cases.epilogues import EPILOGUES, FEW_EPILOGUES, make_epilogue


def axis(
    extent: int, size: int, stride: int = 1, pad: tuple[int, int] = (0, 0), dilation: int = 1
) -> dict[str, int]:
    count = (extent + sum(pad) - (size - 1) * dilation - 1) // stride + 1
    return dict(
        input=extent, output=count, size=size, stride=stride, dilation=dilation, padding=pad[0]
    )


def _window(
    height: int, width: int, size: int, stride: int = 1, pad: tuple[int, int] = (0, 0)
) -> Fields:
    return dict(height=axis(height, size, stride, pad), width=axis(width, size, stride, pad))


def conv(
    kernel: str,
    random: Random,
    height: dict[str, int],
    width: dict[str, int],
    channels: tuple[int, int],
    batch: int = 2,
    groups: int = 1,
    epilogue: str = "",
    bias_gradient: bool = True,
    nan: bool = False,
) -> Fields:
    ins, outs = channels
    taps = height["size"] * width["size"]
    x = (batch, height["input"], width["input"], ins)
    y = (batch, height["output"], width["output"], outs)
    weights = (height["size"], width["size"], ins // groups, outs)
    fields: Fields = dict(
        batch=batch, in_channels=ins, out_channels=outs, groups=groups, height=height, width=width
    )
    if kernel == "conv":
        fields["x"], fields["y"] = normal(random, *x), output(*y)
        fields["weights"] = normal(random, *weights, scale=(taps * ins / groups) ** -0.5)
        fields["epilogue"] = make_epilogue(random, epilogue, fields["y"], outs)
    elif kernel == "conv_backward_data":
        fields["x"], fields["y"] = output(*x), normal(random, *y)
        fields["weights"] = normal(random, *weights, scale=(taps * outs / groups) ** -0.5)
        fields["epilogue"] = make_epilogue(random, epilogue, fields["x"], ins)
    else:
        fields["x"], fields["y"] = normal(random, *x), normal(random, *y)
        fields["weights"] = output(*weights)
        fields["bias_gradient"] = output(outs) if bias_gradient else None
    if nan:
        plant_nan(random, fields["y" if kernel == "conv_backward_data" else "x"])
    return fields


def _tap_inside(
    random: Random, axis: dict[str, int], shape: tuple[int, ...], at: int
) -> np.ndarray:
    """For each element of y, a tap along axis `at` that lies inside x."""
    first = np.indices(shape)[at] * axis["stride"] - axis["padding"]
    return random.integers(np.maximum(-first, 0), np.minimum(axis["input"] - first, axis["size"]))


def pool(
    kernel: str,
    random: Random,
    mode: str,
    height: dict[str, int],
    width: dict[str, int],
    channels: int,
    batch: int = 2,
    epilogue: str = "",
    argmax: bool = True,
    values: str = "normal",
) -> Fields:
    x = (batch, height["input"], width["input"], channels)
    y = (batch, height["output"], width["output"], channels)
    fields: Fields = dict(batch=batch, channels=channels, mode=mode, height=height, width=width)
    source, result = ("x", "y") if kernel == "pool" else ("y", "x")
    shapes = {"x": x, "y": y}
    fields[source], fields[result] = normal(random, *shapes[source]), output(*shapes[result])
    fields["epilogue"] = make_epilogue(random, epilogue, fields[result], channels)
    if mode == "max" and kernel == "pool_backward":
        taps = _tap_inside(random, height, y, 1) * width["size"] + _tap_inside(random, width, y, 2)
        fields["argmax"] = given(taps, np.int32)
    elif mode == "max" and argmax:
        fields["argmax"] = output(*y, dtype=np.int32)
    data = fields[source].values
    if values == "ties":
        data[...] = random.integers(-2, 0, data.shape)
    elif values == "minus_infinity":
        data[random.random(data.shape) < 0.8] = -np.inf
    elif values == "nan":
        data[random.random(data.shape) < 0.15] = np.nan
    return fields


_SAME3, _SAME5 = (1, 1), (2, 2)
_CONV_SHAPES: dict[str, Fields] = {
    "one_cell": dict(**_window(1, 1, 1), channels=(1, 1), batch=1),
    "grey_5x5": dict(**_window(12, 13, 5), channels=(1, 20)),
    "grey_3x3": dict(**_window(9, 10, 3), channels=(1, 32)),
    "two_channels": dict(**_window(7, 9, 3, pad=_SAME3), channels=(2, 5), batch=3),
    "colour_5x5": dict(**_window(10, 9, 5, pad=_SAME5), channels=(3, 32)),
    "colour_stem": dict(**_window(15, 14, 7, 2, (3, 3)), channels=(3, 16), batch=1),
    "patches": dict(**_window(8, 12, 4, 4), channels=(3, 24)),
    "one_filter": dict(**_window(6, 7, 3, pad=_SAME3), channels=(9, 1)),
    "odd_channels": dict(**_window(5, 6, 3), channels=(7, 67)),
    "pointwise": dict(**_window(5, 7, 1), channels=(35, 18)),
    "pointwise_stride_2": dict(**_window(7, 8, 1, 2), channels=(16, 32)),
    "pointwise_padded": dict(**_window(3, 4, 1, pad=(1, 2)), channels=(4, 6)),
    "3x3_same": dict(**_window(8, 8, 3, pad=_SAME3), channels=(16, 32)),
    "3x3_same_ragged": dict(**_window(7, 9, 3, pad=_SAME3), channels=(19, 21)),
    "3x3_valid": dict(**_window(11, 8, 3), channels=(32, 16)),
    "3x3_full": dict(**_window(4, 5, 3, pad=(2, 2)), channels=(16, 16), batch=3),
    "3x3_many_channels": dict(**_window(4, 4, 3, pad=_SAME3), channels=(68, 72), batch=1),
    "5x5_same": dict(**_window(8, 8, 5, pad=_SAME5), channels=(16, 32)),
    "5x5_valid": dict(**_window(9, 10, 5), channels=(20, 50)),
    "3x3_stride_2": dict(**_window(8, 9, 3, 2, (0, 1)), channels=(16, 20)),
    "stride_beyond_window": dict(**_window(10, 9, 2, 3), channels=(5, 6)),
    "even_window": dict(**_window(6, 5, 4, pad=(1, 2)), channels=(6, 8)),
    "window_beyond_image": dict(**_window(2, 3, 5, pad=_SAME5), channels=(4, 7)),
    "whole_image": dict(**_window(4, 4, 4), channels=(12, 10), batch=5),
    "line": dict(height=axis(1, 1), width=axis(41, 5, pad=(4, 0)), channels=(8, 12)),
    "dilated": dict(
        height=axis(9, 3, 1, (2, 2), 2), width=axis(10, 3, 1, (2, 2), 2), channels=(16, 16)
    ),
    "unlike_axes": dict(
        height=axis(11, 2, 3, (1, 0), 3), width=axis(12, 3, 2, (0, 3), 2), channels=(5, 9)
    ),
    "groups": dict(**_window(6, 6, 3, pad=_SAME3), channels=(32, 32), groups=2),
    "groups_ragged": dict(**_window(7, 6, 3, 2, _SAME3), channels=(9, 15), groups=3),
    "depthwise": dict(**_window(6, 7, 3, pad=_SAME3), channels=(19, 19), groups=19),
    "depthwise_stride_2": dict(**_window(7, 7, 3, 2, (0, 1)), channels=(16, 16), groups=16),
    "depthwise_5x5": dict(**_window(7, 11, 5, pad=_SAME5), channels=(24, 24), groups=24),
    "depthwise_long_rows": dict(**_window(3, 21, 3, pad=_SAME3), channels=(8, 8), groups=8),
    "depthwise_multiplied": dict(**_window(5, 6, 3), channels=(5, 15), groups=5),
    "many_positions": dict(**_window(17, 19, 3, pad=_SAME3), channels=(3, 4), batch=7),
    "nan": dict(**_window(6, 6, 3, pad=_SAME3), channels=(3, 5), epilogue="relu", nan=True),
}
_CONV_EPILOGUES: dict[str, Fields] = {
    **{
        f"with_{parts}": dict(**_window(5, 4, 3, pad=_SAME3), channels=(5, 19), epilogue=parts)
        for parts in EPILOGUES
    },
    **{
        f"{name}_with_{parts}": dict(_CONV_SHAPES[name], epilogue=parts)
        for name in ["3x3_same_ragged", "stride_beyond_window", "groups_ragged", "depthwise"]
        for parts in FEW_EPILOGUES
    },
    "5x5_with_bias+relu": dict(_CONV_SHAPES["5x5_same"], epilogue="bias+relu"),
    "pointwise_accumulate": dict(_CONV_SHAPES["pointwise"], epilogue="accumulate+relu_backward"),
}
_WITHOUT_BIAS: dict[str, Fields] = {
    f"{name}_without_bias": dict(_CONV_SHAPES[name], bias_gradient=False)
    for name in ["two_channels", "3x3_same", "depthwise", "many_positions"]
}

_POOL_SHAPES: dict[str, Fields] = {
    "one_cell": dict(**_window(1, 1, 1), channels=1, batch=1),
    "2x2": dict(**_window(8, 6, 2, 2), channels=32),
    "2x2_leftover": dict(**_window(7, 9, 2, 2), channels=5),
    "3x3_overlapping": dict(**_window(8, 8, 3, 2, (0, 1)), channels=20),
    "3x3_same": dict(**_window(5, 6, 3, 1, _SAME3), channels=3),
    "gaps": dict(**_window(9, 10, 2, 3), channels=17),
    "whole_image": dict(**_window(7, 7, 7), channels=67, batch=3),
    "large_window": dict(**_window(18, 17, 17), channels=2, batch=1),
    "unlike_axes": dict(height=axis(9, 4, 3, (2, 3)), width=axis(7, 2, 1, (1, 0)), channels=9),
}
_POOLS: dict[str, Fields] = {
    f"{mode}_{name}": dict(shape, mode=mode)
    for mode in ["max", "average"]
    for name, shape in {
        **_POOL_SHAPES,
        **{f"with_{parts}": dict(_POOL_SHAPES["gaps"], epilogue=parts) for parts in FEW_EPILOGUES},
        "2x2_gated": dict(_POOL_SHAPES["2x2"], epilogue="relu_backward"),
        "nan": dict(_POOL_SHAPES["3x3_overlapping"], values="nan", epilogue="relu"),
    }.items()
}
_EXACT_POOLS: dict[str, Fields] = {
    "max_without_argmax": dict(_POOL_SHAPES["3x3_overlapping"], mode="max", argmax=False),
    **{
        f"max_{name}_of_{values}": dict(_POOL_SHAPES[name], mode="max", values=values)
        for name in ["2x2", "unlike_axes"]
        for values in ["ties", "minus_infinity", "nan"]
    },
}

CASES = [
    *(
        case
        for kernel, extra in [
            ("conv", _CONV_EPILOGUES),
            ("conv_backward_data", _CONV_EPILOGUES),
            ("conv_backward_weights", _WITHOUT_BIAS),
        ]
        for case in table(kernel, partial(conv, kernel), {**_CONV_SHAPES, **extra})
    ),
    *table("pool", partial(pool, "pool"), _POOLS, tolerance=2e-6),
    *table("pool", partial(pool, "pool"), _EXACT_POOLS, tolerance=0),
    *table("pool_backward", partial(pool, "pool_backward"), _POOLS, tolerance=2e-6),
]

_NARROW = """one_cell colour_stem patches one_filter odd_channels pointwise_stride_2 3x3_same
    3x3_many_channels 3x3_stride_2 stride_beyond_window unlike_axes groups groups_ragged depthwise
    depthwise_stride_2 depthwise_multiplied many_positions nan
    3x3_same_ragged_with_accumulate+relu_backward 5x5_with_bias+relu max_2x2 max_3x3_overlapping
    max_unlike_axes average_whole_image average_2x2_gated"""
_WEIGHTS = [case for case in CASES if case.kernel == "conv_backward_weights"]
CASES += [
    *in_16_bits([case for case in CASES if case not in _WEIGHTS], _NARROW),
    *in_16_bits(_WEIGHTS, _NARROW, "float32"),
    *in_16_bits(_WEIGHTS, "two_channels 3x3_same depthwise"),
]
