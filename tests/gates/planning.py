"""Plans calls of any size on the simulator. Their memory is made up, so they never run."""

import functools
import re
from typing import NamedTuple

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.dispatch import open_device
from crosstrain._selftest.cases.conv_pool import axis

SOMEWHERE = 1 << 40

simulator = functools.cache(open_device)


class Planned(NamedTuple):
    entries: list[str]
    blocks: int  # of the first entry
    workspace_bytes: int


def plan(call, **options):
    facts = simulator("sim32", **options).compile([call], address_of=int).describe()
    blocks = int(re.search(r"(\d+) block", facts["variant.0"])[1])
    return Planned(facts["entries.0"].split(","), blocks, int(facts["workspace_bytes"]))


def call(kernel, pointers, **fields):
    return Call(kernel, dict.fromkeys(pointers.split(), SOMEWHERE) | fields)


def gemm(m, n, k, transposed="", stack=1):
    return call(
        "gemm",
        "a b c",
        **dict(m=m, n=n, k=k, outer=stack, inner=1),
        a_strides=dict(row=1, column=m) if "a" in transposed else dict(row=k, column=1),
        b_strides=dict(row=1, column=k) if "b" in transposed else dict(row=n, column=1),
        c_strides=dict(outer=m * n, row=n, column=1),
    )


def conv(kernel, batch, side, channels, size=3, stride=1, groups=1):
    window = axis(side, size, stride, (size // 2, size // 2))
    return call(
        kernel,
        "x weights y",
        **dict(batch=batch, in_channels=channels[0], out_channels=channels[1], groups=groups),
        **dict(height=window, width=window),
    )
