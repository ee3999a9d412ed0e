"""Time the matrix product beside a BLAS: NumPy's on a CPU, and PyTorch's on a GPU.

    python benchmarks/kernels.py [WORD ...] [--backend NAME] [--instruction-set NAME]

Both sides get float32 and their own default threads. They take turns, and each figure is a side's
fastest turn. A ratio above 1 means that crosstrain is faster. On a GPU both replay graphs.
NumPy's time includes a call from Python, about a microsecond, which flatters crosstrain on the
smallest products. With OPENBLAS_CORETYPE=SkylakeX (AVX-512) or Haswell (AVX2), NumPy uses the
instructions named; left to itself it can miss AVX-512 on a processor that it does not know.
"""

import argparse
import importlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sides import (
    Timer,
    fastest_turn,
    hold_to_float32,
    host_timer,
    is_gpu,
    our_timer,
    torch_gpu_timer,
)

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.device import Device
from crosstrain._runtime.dispatch import default_device, open_device

TURN_SECONDS = 0.01
# Longer than a BLAS's idle threads keep spinning.
PAUSE_SECONDS = 0.15

Matrices = NDArray[np.float32]


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    transposed: str = ""  # which of "a" and "b" lie in memory by columns
    stack: int = 1

    def operand(self, name: str) -> Matrices:
        rows, columns = (self.m, self.k) if name == "a" else (self.k, self.n)
        values = np.random.default_rng(ord(name)).standard_normal((self.stack, rows, columns), "f4")
        return values.swapaxes(1, 2).copy().swapaxes(1, 2) if name in self.transposed else values


PRODUCTS = {
    "square 128": Product(128, 128, 128),
    "square 500": Product(500, 500, 500),
    "square 1024": Product(1024, 1024, 1024),
    "square 4096": Product(4096, 4096, 4096),
    "small layer, forward": Product(32, 128, 784),
    "small layer, input gradient": Product(32, 784, 128, "b"),
    "small layer, weight gradient": Product(784, 128, 32, "a"),
    "ragged layer, forward": Product(64, 100, 1024),
    "ragged layer, weight gradient": Product(1024, 100, 64, "a"),
    "wide layer, forward": Product(512, 2048, 2048),
    "wide layer, input gradient": Product(512, 2048, 2048, "b"),
    "wide layer, weight gradient": Product(2048, 2048, 512, "a"),
    "wide layer, small batch": Product(32, 2048, 2048),
    "ten classes": Product(512, 10, 2048),
    "one output, forward": Product(512, 1, 2048),
    "one output, weight gradient": Product(2048, 1, 512, "a"),
    "one sample, forward": Product(1, 1024, 1024),
    "one sample, input gradient": Product(1, 1024, 1024, "b"),
    "tokens, forward": Product(2048, 512, 128),
    "tokens, weight gradient": Product(128, 512, 2048, "a"),
    "attention scores": Product(64, 64, 32, "b", stack=128),
    "attention values": Product(64, 32, 64, stack=128),
}


@dataclass
class Side:
    timed: Timer
    result: Callable[[], Matrices]


def our_call(device: Device, product: Product) -> Call:
    shape = (product.stack, product.m, product.n)
    fields: dict[str, Any] = dict(m=product.m, n=product.n, k=product.k, outer=shape[0], inner=1)
    arrays = dict(a=product.operand("a"), b=product.operand("b"), c=np.zeros(shape, np.float32))
    for name, array in arrays.items():
        fields[name] = device.copy_of(array.ravel("K"))
        strides = (stride // array.itemsize for stride in array.strides)
        fields[f"{name}_strides"] = dict(zip(("outer", "row", "column"), strides, strict=True))
    return Call("gemm", fields)


def our_side(device: Device, product: Product) -> Side:
    call, shape = our_call(device, product), (product.stack, product.m, product.n)
    return Side(our_timer(device, call), lambda: call.fields["c"].read(shape, np.float32))


def numpy_side(product: Product) -> Side:
    a, b = product.operand("a"), product.operand("b")
    c = a @ b
    return Side(host_timer(lambda: np.matmul(a, b, out=c)), lambda: c)


def torch_side(product: Product) -> Side:
    torch = importlib.import_module("torch")
    hold_to_float32(torch)
    a, b = (torch.from_numpy(product.operand(name)).cuda().squeeze(0) for name in "ab")
    c = a @ b
    timed = torch_gpu_timer(lambda: torch.matmul(a, b, out=c))
    return Side(timed, lambda: c.cpu().numpy().reshape(product.stack, product.m, product.n))


def choose_peer(device: Device) -> tuple[str, Callable[[Product], Side]]:
    if not is_gpu(device):
        return "NumPy", numpy_side
    try:
        if importlib.import_module("torch").cuda.is_available():
            return "PyTorch on the GPU", torch_side
    except ImportError:
        return "NumPy on the CPU, because PyTorch is not installed", numpy_side
    return "NumPy on the CPU, because PyTorch sees no GPU", numpy_side


def race(sides: list[Side], rounds: int) -> list[float]:
    seconds = [math.inf] * len(sides)
    for _ in range(rounds):
        for number, side in enumerate(sides):
            time.sleep(PAUSE_SECONDS if number == 0 else 0.002)
            seconds[number] = min(seconds[number], fastest_turn(side.timed, TURN_SECONDS))
    ours, theirs = (side.result() for side in sides)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="time only the products whose names have one")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 101), metavar="1-100")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--backend", help="default: the one that training would use")
    where.add_argument("--instruction-set", help="of the CPU backend")
    options = parser.parse_args()
    names = [name for name in PRODUCTS if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"no product has such a name. They are: {'; '.join(PRODUCTS)}")
    if options.instruction_set:
        device = open_device("cpu", instruction_set=options.instruction_set)
    else:
        device = open_device(options.backend) if options.backend else default_device()
    peer, peer_side = choose_peer(device)
    print(f"{device}, beside {peer}; in GFLOP/s")
    print(f"{'product':30} {'m x n x k':>20} {'crosstrain':>10} {'BLAS':>7} {'ratio':>6}")
    for name in names:
        product = PRODUCTS[name]
        ours, theirs = race([our_side(device, product), peer_side(product)], options.rounds)
        size = f"{product.m}x{product.n}x{product.k}"
        size = size if product.stack == 1 else f"{product.stack} of {size}"
        work = 2e-9 * product.stack * product.m * product.n * product.k
        print(f"{name:30} {size:>20} {work / ours:10.0f} {work / theirs:7.0f} {theirs / ours:6.2f}")


if __name__ == "__main__":
    main()
