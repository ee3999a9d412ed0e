"""The matrix product, and the kernels with sliding windows, a tap at a time."""

import itertools

import numpy as np

from kernels.oracles.epilogue import finish
from kernels.oracles.updates import apply_rule

KERNELS = [
    "gemm",
    "gemv",
    "conv",
    "conv_backward_data",
    "conv_backward_weights",
    "pool",
    "pool_backward",
]


def gemm(call):
    def positions(memory, strides, rows, columns):
        return memory.positions(
            (call.outer, call.inner, rows, columns),
            (strides.outer, strides.inner, strides.row, strides.column),
        )

    a = call.a[positions(call.a, call.a_strides, call.m, call.k)]
    b = call.b[positions(call.b, call.b_strides, call.k, call.n)]
    if call.column_sums is not None and call.update:
        moments = call.bias_first_moment, call.bias_second_moment
        apply_rule(call.update, call.column_sums, b[0, 0].sum(0), *moments)
    elif call.column_sums is not None:
        call.column_sums[:] = b[0, 0].sum(0)
    if call.update:
        weights = call.c.reshape(call.m, call.n)
        apply_rule(call.update, weights, (a @ b)[0, 0], call.first_moment, call.second_moment)
    else:
        finish(call.epilogue, a @ b, call.c, positions(call.c, call.c_strides, call.m, call.n))


gemv = gemm


def taps(call):
    """For each tap: its row and column, the cells of y where it lies inside x, and those of x."""

    def along(axis):
        for tap in range(axis.size):
            reads = np.arange(axis.output) * axis.stride + tap * axis.dilation - axis.padding
            inside = np.flatnonzero((reads >= 0) & (reads < axis.input))
            yield tap, inside, reads[inside]

    for row, column in itertools.product(along(call.height), along(call.width)):
        cells_of_y, cells_of_x = ((slice(None), *np.ix_(row[i], column[i])) for i in (1, 2))
        yield (row[0], column[0]), cells_of_y, cells_of_x


def in_groups(array, groups):
    return array.reshape(*array.shape[:-1], groups, array.shape[-1] // groups)


def conv(call):
    x, weights = in_groups(call.x, call.groups), in_groups(call.weights, call.groups)
    y = in_groups(np.zeros(call.y.shape), call.groups)
    for tap, at_y, at_x in taps(call):
        y[at_y] += np.einsum("nhwgi,igo->nhwgo", x[at_x], weights[tap])
    finish(call.epilogue, y.reshape(call.y.shape), call.y)


def conv_backward_data(call):
    y, weights = in_groups(call.y, call.groups), in_groups(call.weights, call.groups)
    x = in_groups(np.zeros(call.x.shape), call.groups)
    for tap, at_y, at_x in taps(call):
        x[at_x] += np.einsum("nhwgo,igo->nhwgi", y[at_y], weights[tap])
    finish(call.epilogue, x.reshape(call.x.shape), call.x)


def conv_backward_weights(call):
    x, y = in_groups(call.x, call.groups), in_groups(call.y, call.groups)
    for tap, at_y, at_x in taps(call):
        in_groups(call.weights, call.groups)[tap] = np.einsum("nhwgi,nhwgo->igo", x[at_x], y[at_y])
    if call.bias_gradient is not None:
        call.bias_gradient[:] = call.y.sum((0, 1, 2))


def cells_inside(call):
    """Whether each tap lies inside x, shaped (taps, *y.shape)."""
    inside = np.zeros((call.height.size * call.width.size, *call.y.shape), bool)
    for number, (_, at_y, _) in enumerate(taps(call)):
        inside[number][at_y] = True
    return inside


def pool(call):
    inside = cells_inside(call)
    windows = np.full(inside.shape, -np.inf if call.mode == "max" else 0.0)
    for number, (_, at_y, at_x) in enumerate(taps(call)):
        windows[number][at_y] = call.x[at_x]
    y = windows.max(0) if call.mode == "max" else windows.sum(0) / inside.sum(0)
    if call.argmax is not None:
        call.argmax[...] = (inside & ((windows == y) | np.isnan(windows))).argmax(0)
    finish(call.epilogue, y, call.y)


def pool_backward(call):
    x = np.zeros(call.x.shape)
    share = call.y / cells_inside(call).sum(0)
    for number, (_, at_y, at_x) in enumerate(taps(call)):
        sent = np.where(call.argmax == number, call.y, 0) if call.mode == "max" else share
        x[at_x] += sent[at_y]
    finish(call.epilogue, x, call.x)
