"""Offsets beyond 32 bits. The simulator's allocations lie far apart, so each can be one row."""

import numpy as np
import pytest

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.dispatch import open_device

SIDE = 16


class FarMatrix:
    def __init__(self, device, values):
        # A fresh device hands out addresses at even steps.
        self.rows = [device.copy_of(row) for row in values]
        (distance,) = set(np.diff([row.address for row in self.rows]).tolist())
        assert distance > 4 << 32
        self.first, self.stride = self.rows[0], distance // 4

    def read(self):
        return np.array([row.read([SIDE], np.float32) for row in self.rows])


def matrices(device):
    values = np.random.default_rng(0).integers(-9, 10, (3, SIDE, SIDE)).astype(np.float32)
    return values, [FarMatrix(device, each) for each in values]


def run(device, kernel, **fields):
    program = device.compile([Call(kernel, fields)])
    program.run()
    device.synchronize()


@pytest.mark.parametrize("variant", ["128x128", "32x32_scalar+split"])
def test_a_product(variant):
    device = open_device("sim32", variant=variant)
    values, (a, b, c) = matrices(device)
    run(
        device,
        "gemm",
        **dict(a=a.first, b=b.first, c=c.first, m=SIDE, n=SIDE, k=SIDE, outer=1, inner=1),
        a_strides=dict(row=a.stride, column=1),
        b_strides=dict(row=b.stride, column=1),
        c_strides=dict(row=c.stride, column=1),
    )
    np.testing.assert_array_equal(c.read(), values[0] @ values[1])


@pytest.mark.parametrize("transposed", [False, True])
def test_a_copy(transposed):
    device = open_device("sim32")
    values, (source, _, target) = matrices(device)
    run(
        device,
        "elementwise",
        **dict(rank=2, shape=[SIDE, SIDE], input_count=1, output_count=1),
        inputs=[
            dict(
                array=source.first, strides=[1, source.stride] if transposed else [source.stride, 1]
            )
        ],
        outputs=[dict(array=target.first, strides=[target.stride, 1])],
    )
    np.testing.assert_array_equal(target.read(), values[0].T if transposed else values[0])
