"""Calls over one arena, as a plan makes them. An array is an offset into it, in floats."""

import numpy as np

from crosstrain._runtime.arguments import Call


class Arena:
    def __init__(self, device, floats):
        self.device = device
        self.start = np.random.default_rng(0).uniform(-1, 1, floats).astype(np.float32)
        self.buffer = device.copy_of(self.start)

    def compile(self, calls):
        return self.device.compile(calls, lambda offset: self.buffer.address + 4 * offset)

    def after(self, run):
        self.buffer.write(self.start)
        run()
        return self.buffer.read(self.start.shape, np.float32)


def product(a, b, c, m, n, k, transposed="", **more):
    return Call(
        "gemm",
        dict(
            dict(a=a, b=b, c=c, m=m, n=n, k=k, outer=1, inner=1, **more),
            a_strides=dict(row=1, column=m) if "a" in transposed else dict(row=k, column=1),
            b_strides=dict(row=1, column=k) if "b" in transposed else dict(row=n, column=1),
            c_strides=dict(row=n, column=1),
        ),
    )


def binary(op, a, b, c, rows, columns, a_strides=None):
    plain = [columns, 1]
    return Call(
        "elementwise",
        dict(
            dict(rank=2, shape=[rows, columns], input_count=2, output_count=1, instruction_count=1),
            inputs=[
                dict(array=a, strides=a_strides or plain),
                dict(array=b, strides=plain, slot=1),
            ],
            outputs=[dict(array=c, strides=plain)],
            program=[dict(op=op, a=0, b=1)],
        ),
    )


def recurrence(rows=32, width=128, turns=4):
    """h = tanh(h · weights) - x, again and again. Returns the calls and the arena's size."""
    size = rows * width
    h, x, sums, weights = 0, size, 2 * size, 3 * size
    turn = [
        product(h, weights, sums, rows, width, width, epilogue=dict(activation="tanh")),
        binary("subtract", sums, x, h, rows, width),
    ]
    return turn * turns, weights + width * width
