"""The table of op cases: a function of tensors, the same in NumPy, and the inputs."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.ops import Window, slide


class Labels(NamedTuple):
    shape: tuple
    high: int
    low: int = 0


class Positive(NamedTuple):
    shape: tuple


def inputs_of(name):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    arrays = []
    for spec in CASES[name][2:]:
        if isinstance(spec, Labels):
            arrays.append(random.integers(spec.low, spec.high, spec.shape).astype(np.int32))
        elif isinstance(spec, Positive):
            arrays.append(random.uniform(0.3, 2, spec.shape).astype(np.float32))
        else:
            arrays.append(np.array(random.standard_normal(spec), np.float32))
    return arrays


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def normalised(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-3)


def windows(x, height, width, outside):
    """(batch, row, column, tap row, tap column, channel)"""
    padded = np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=outside)
    reads = []
    for axis in (height, width):
        at = np.add.outer(
            np.arange(axis.output) * axis.stride, np.arange(axis.size) * axis.dilation
        )
        at -= axis.padding
        reads.append(np.where((at >= 0) & (at < axis.input), at, -1))
    return padded[:, reads[0][:, None, :, None], reads[1][None, :, None, :]]


def convolve(x, weights, height, width):
    groups = x.shape[3] // weights.shape[2]
    patches = np.split(windows(x, height, width, 0), groups, -1)
    parts = zip(patches, np.split(weights, groups, -1), strict=True)
    return np.concatenate([np.tensordot(p, w, 3) for p, w in parts], -1)


def convolve_transposed(y, weights, height, width):
    shape = (height.input, width.input, weights.shape[2])
    basis = convolve(np.eye(math.prod(shape)).reshape(-1, *shape), weights, height, width)
    return np.tensordot(y, basis, [(1, 2, 3), (1, 2, 3)]).reshape(-1, *shape)


def conv_case(x, weights, *axes):
    return lambda a, b: ops.convolve(a, b, *axes), lambda a, b: convolve(a, b, *axes), x, weights


def pool_case(mode, x, *axes):
    reduce = np.nanmax if mode == "max" else np.nanmean
    return (
        lambda a: ops.pool(a, mode, *axes),
        lambda a: reduce(windows(a, *axes, np.nan), (3, 4)),
        x,
    )


def numpy_scan(body, states, sequences, reverse=False):
    turns = range(len(sequences[0]))
    outputs = {}
    for turn in reversed(turns) if reverse else turns:
        states, outputs[turn] = body(states, [x[turn] for x in sequences])
    return states, [np.stack(each) for each in zip(*map(outputs.get, turns), strict=True)]


def lstm(scan, tanh, gate, split, reverse):
    def function(x, h, c, weights, bias):
        def body(states, slices):
            i, f, g, o = split(slices[0] + states[0] @ weights + bias)
            cell = gate(f) * states[1] + gate(i) * tanh(g)
            output = gate(o) * tanh(cell)
            return [output, cell], [output, cell * 2.0]

        (_, last), (outputs, doubled) = scan(body, [h, c], [x], reverse)
        return outputs + last + doubled[1]

    return function


def lstm_case(reverse):
    return (
        lstm(ops.scan, ops.tanh, ops.sigmoid, lambda z: ops.split_sizes(z, [3] * 4, 1), reverse),
        lstm(numpy_scan, np.tanh, sigmoid, lambda z: np.split(z, 4, 1), reverse),
        *[(4, 2, 12), (2, 3), (2, 3), (3, 12), (12,)],
    )


def counting_scan(scan, where):
    """An integer state, states that swap, and an output that is the same on each iteration."""

    def function(x, a, b, scale):
        def body(states, slices):
            count, first, second = states
            mixed = where(count < 2, first * scale, first * slices[0])
            return [count + 1, second, mixed], [scale * 3.0, first]

        (_, first, _), (constant, firsts) = scan(body, [np.int32(0), a, b], [x])
        return first + constant + firsts

    return function


def both(function, *inputs):
    """For what operators alone can say."""
    return function, function, *inputs


def many_terms(*xs):
    return sum(x * y + index for index, (x, y) in enumerate(zip(xs * 3, xs[::-1] * 3, strict=True)))


M = (3, 5)
STRIDED = Window(5, 3, 3, 2, 1, 1), Window(4, 2, 2, 2)
_UNARY = dict(
    negative=np.negative, absolute=np.abs, exp=np.exp, expm1=np.expm1, sin=np.sin, cos=np.cos,
    tanh=np.tanh, sigmoid=sigmoid, floor=np.floor, round_even=np.round, sign=np.sign,
    square=np.square, erf=np.vectorize(math.erf), relu=lambda x: np.maximum(x, 0),
)  # fmt: skip
_BINARY = ["add", "subtract", "multiply", "maximum", "minimum", "less", "less_equal", "greater",
           "greater_equal", "equal", "not_equal"]  # fmt: skip

CASES = {
    **{name: (getattr(ops, name), function, M) for name, function in _UNARY.items()},
    **{
        name: (getattr(ops, name), getattr(np, name), Positive(M))
        for name in ("sqrt", "log", "log1p")
    },
    **{name: (getattr(ops, name), getattr(np, name), (2, 1, 5), (3, 1)) for name in _BINARY},
    **{
        f"{name}_int": (getattr(ops, name), getattr(np, name), Labels(M, 3, -3), Labels((5,), 3))
        for name in _BINARY
    },
    "divide": both(lambda a, b: a / b, M, Positive((5,))),
    "power": both(lambda a, b: a**b + b**2 + b**3 + a**-0.5 + 2**b, Positive(M), (5,)),
    "floor_divide_and_mod": both(lambda a, b: a // b + a % b, M, Positive(M)),
    "large_integers": both(
        lambda a, b: (a // b * 7 + a % b) % 1000, Labels(M, 2**28, -(2**28)), Labels(M, 9, 1)
    ),
    "logic": both(lambda a, b: ((a > 0) & ~(b > 0)) | ((a > 1) ^ (b < a)), M, M),
    "mixed_dtypes": both(lambda a, b: a * b + (b > 1) - abs(-b), M, Labels(M, 4)),
    "neutral_operands": both(lambda a: (a * 1.0 + np.zeros((1, 1, 1))) / 1 - 0, M),
    "scalar": both(lambda a, b: a * b + 1.5, (), ()),
    "beyond_one_call": both(many_terms, *[(7,)] * 11),
    "where": (
        lambda a, b: ops.where(a > b, a, b * b),
        lambda a, b: np.where(a > b, a, b * b),
        M,
        (5,),
    ),
    "cast": (lambda a: ops.cast(a * 3, "int32"), lambda a: (a * 3).astype(int), M),
    **{
        f"{name}_{axis}": (
            lambda x, name=name, axis=axis: getattr(ops, name)(x, axis),
            lambda x, name=name, axis=axis: getattr(np, name)(x, axis),
            (3, 1, 4, 2),
        )
        for name in ("sum", "mean", "max", "min", "prod", "argmax", "argmin")
        for axis in (None, 0, 1, -2, (0, 3))
        if not (name.startswith("arg") and isinstance(axis, tuple))
    },
    "prod_with_zeros": (
        lambda x: ops.prod(x - np.float32(inputs_of("prod_with_zeros")[0] * np.tri(3, 5, -1)), 1),
        lambda x: np.prod(x - inputs_of("prod_with_zeros")[0] * np.tri(3, 5, -1), 1),
        M,
    ),
    "count": (lambda x: ops.sum(x > 0, 1, True), lambda x: np.sum(x > 0, 1, keepdims=True), M),
    "reshape_of_transpose": (
        lambda x: ops.reshape(ops.transpose(x, (1, 2, 0)), (-1, 6)) * 2,
        lambda x: x.transpose(1, 2, 0).reshape(-1, 6) * 2,
        (2, 5, 3),
    ),
    "broadcast": (
        lambda x: ops.broadcast_to(x, (2, 3, 4)),
        lambda x: np.broadcast_to(x, (2, 3, 4)),
        (3, 1),
    ),
    "slices": both(lambda x: x[1:, ::-2, None, -1] + x[0, :3, 1:2].T[..., 0], (3, 5, 4)),
    "empty_slice": (lambda x: ops.concatenate([x[:0], x]), lambda x: x, M),
    "index_array": both(lambda x, i: x[:, i], (2, 5, 3), Labels((4, 2), 5, -5)),
    "index_arrays_apart": both(
        lambda x, i, j: x[i, :, j], (3, 2, 4), Labels((5, 1), 3, -3), Labels((2,), 4)
    ),
    "index_array_and_int": both(lambda x, i: x[:, 1, i], (3, 2, 4), Labels((5,), 4)),
    "concatenate": (
        lambda a, b: ops.concatenate([a * 2, b, a, ops.full((3, 2), 4.0)], 1),
        lambda a, b: np.concatenate([a * 2, b, a, np.full((3, 2), 4.0)], 1),
        M,
        (3, 1),
    ),
    "stack": (lambda a, b: ops.stack([a, a + b], 1), lambda a, b: np.stack([a, a + b], 1), M, M),
    "split": (lambda x: ops.split_sizes(x, [1, 3, 1], 1)[1] * 2, lambda x: x[:, 1:4] * 2, M),
    "pad": (
        lambda x: ops.pad_with_zeros(x, [(1, 0), (2, 3)]),
        lambda x: np.pad(x, [(1, 0), (2, 3)]),
        M,
    ),
    "scatter_add": (
        lambda x, i: ops.scatter_add(x, i, 4),
        lambda x, i: np.eye(4)[i].T @ x,
        (7, 3),
        Labels((7,), 4),
    ),
    **{
        f"matmul_{a}_{b}": both(lambda x, y: x @ y, a, b)
        for a, b in [
            ((3, 5), (5, 7)),
            ((1, 5), (5, 1)),
            ((4, 1), (1, 3)),
            ((5,), (5,)),
            ((5,), (2, 5, 3)),
            ((2, 3, 5), (5, 2)),
            ((3, 5), (2, 5, 2)),
            ((2, 1, 3, 4), (3, 4, 2)),
            ((2, 1, 2, 2, 3), (1, 2, 1, 3, 2)),
        ]
    },
    "matmul_heads": (
        lambda q, k: ops.transpose(q, (0, 2, 1, 3)) @ ops.transpose(k, (0, 2, 3, 1)),
        lambda q, k: np.einsum("bqhd,bkhd->bhqk", q, k),
        (2, 3, 2, 4),
        (2, 5, 2, 4),
    ),
    "matmul_strided": both(lambda a, b: a[::2, ::-2] @ b[:, 1:] + a[::2, :2], (5, 6), (3, 3)),
    "residual_dense": (
        lambda x, w, b: ops.relu(ops.tanh(x @ w + b) @ w + b + x),
        lambda x, w, b: np.maximum(np.tanh(x @ w + b) @ w + b + x, 0),
        (2, 3, 4),
        (4, 4),
        (4,),
    ),
    "conv_same": conv_case(
        (2, 5, 4, 3), (3, 2, 3, 2), slide(5, 3, 1, "same"), slide(4, 2, 1, "same")
    ),
    "conv_strided_groups": conv_case((1, 5, 4, 4), (3, 2, 2, 6), *STRIDED),
    "conv_dilated": conv_case(
        (1, 6, 5, 1), (2, 2, 1, 3), slide(6, 2, 1, "valid", 3), slide(5, 2, 1, "same", 2)
    ),
    "conv_transposed": (
        lambda y, w: ops.convolve_transposed(y, w, *STRIDED),
        lambda y, w: convolve_transposed(y, w, *STRIDED),
        (2, 3, 2, 3),
        (3, 2, 2, 3),
    ),
    "max_pool": pool_case("max", (2, 5, 4, 3), *STRIDED),
    "average_pool": pool_case("average", (2, 5, 4, 3), *STRIDED),
    "batch_norm": (
        lambda x, a, b: ops.relu(ops.batch_norm(x, a, b, 1e-3)[0]),
        lambda x, a, b: np.maximum(normalised(x, (0, 1)) * a + b, 0),
        (3, 4, 5),
        (5,),
        (5,),
    ),
    "batch_norm_statistics": (
        lambda x, a: sum(ops.batch_norm(x, a, a, 1e-3)),
        lambda x, a: normalised(x, 0) * a + a + x.mean(0) + x.var(0),
        (6, 5),
        (5,),
    ),
    "layer_norm": (lambda x: ops.layer_norm(x, 1e-3), lambda x: normalised(x, -1), (2, 3, 7)),
    "softmax": (lambda x: ops.softmax(x, 1), lambda x: np.exp(log_softmax(x, 1)), (2, 5, 3)),
    "log_softmax": (ops.log_softmax, log_softmax, M),
    "cross_entropy_labels": (
        ops.cross_entropy,
        lambda x, i: -(np.eye(5)[i] * log_softmax(x)).sum(-1),
        (2, 3, 5),
        Labels((2, 3), 5),
    ),
    "cross_entropy_targets": (
        lambda x, t: ops.mean(ops.cross_entropy(x, t)),
        lambda x, t: -(t * log_softmax(x)).sum(-1).mean(),
        M,
        Positive(M),
    ),
    "hits": (ops.hits, lambda x, i: (x.argmax(-1) == i) * 1.0, (9, 2), Labels((9,), 2)),
    "scan_lstm": lstm_case(reverse=False),
    "scan_lstm_reversed": lstm_case(reverse=True),
    "scan_counting": (
        counting_scan(ops.scan, ops.where),
        counting_scan(numpy_scan, np.where),
        (5, 3),
        (3,),
        (3,),
        (3,),
    ),
}
