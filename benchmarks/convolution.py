"""Time convolution, pooling and batch normalisation beside PyTorch: oneDNN, or cuDNN on a GPU.

    python benchmarks/convolution.py [WORD ...] [--backend NAME | --instruction-set NAME]

Both sides get float32, channels-last arrays and the same threads. They take turns, and each figure
is a side's fastest turn. A ratio above 1 means that crosstrain is faster. On a GPU both replay
graphs.
"""

import argparse
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sides import fastest_turn, hold_to_float32, host_timer, is_gpu, our_timer, torch_gpu_timer

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.cpu import default_threads
from crosstrain._runtime.device import Device
from crosstrain._runtime.dispatch import default_choice, open_device

# oneDNN's and ATen's names for an instruction set. They read them when torch is imported.
PEER_LIMITS = {"avx2": ("AVX2", "avx2"), "baseline": ("SSE41", "default")}
# Longer than either side's idle threads keep spinning.
PAUSE_SECONDS = 0.01
TURNS = 10


@dataclass(frozen=True)
class Layer:
    kind: str  # "conv", "max", "average" or "norm"
    batch: int
    extent: int
    channels: int
    filters: int = 0
    size: int = 1
    stride: int = 1
    padding: int = 0
    groups: int = 1

    @property
    def axis(self) -> dict[str, int]:
        output = (self.extent + 2 * self.padding - self.size) // self.stride + 1
        window = dict(size=self.size, stride=self.stride, dilation=1, padding=self.padding)
        return dict(input=self.extent, output=output, **window)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        output = self.axis["output"]
        return dict(
            x=(self.batch, self.extent, self.extent, self.channels),
            y=(self.batch, output, output, self.filters or self.channels),
            weights=(self.size, self.size, self.channels // self.groups, max(self.filters, 1)),
        )


LAYERS = {
    "grey 5x5": Layer("conv", 64, 28, 1, 20, size=5),
    "colour 5x5": Layer("conv", 100, 32, 3, 32, size=5, padding=2),
    "colour 3x3": Layer("conv", 128, 32, 3, 16, size=3, padding=1),
    "stem 7x7/2": Layer("conv", 8, 224, 3, 64, size=7, stride=2, padding=3),
    "ragged 5x5": Layer("conv", 64, 12, 20, 50, size=5),
    "narrow 5x5": Layer("conv", 100, 16, 32, 32, size=5, padding=2),
    "narrow 3x3": Layer("conv", 128, 32, 16, 16, size=3, padding=1),
    "middle 3x3": Layer("conv", 8, 56, 64, 64, size=3, padding=1),
    "wide 3x3": Layer("conv", 16, 14, 256, 256, size=3, padding=1),
    "widest 3x3": Layer("conv", 16, 7, 512, 512, size=3, padding=1),
    "single image 3x3": Layer("conv", 1, 28, 128, 128, size=3, padding=1),
    "strided 3x3/2": Layer("conv", 128, 16, 32, 64, size=3, stride=2, padding=1),
    "strided 4x4/2": Layer("conv", 32, 16, 64, 128, size=4, stride=2, padding=1),
    "shortcut 1x1/2": Layer("conv", 128, 32, 16, 32, stride=2),
    "expanding 1x1": Layer("conv", 8, 56, 64, 256),
    "reducing 1x1": Layer("conv", 16, 14, 1024, 256),
    "grouped 3x3": Layer("conv", 8, 28, 256, 256, size=3, padding=1, groups=32),
    "depthwise 3x3": Layer("conv", 8, 56, 144, 144, size=3, padding=1, groups=144),
    "depthwise 3x3/2": Layer("conv", 8, 56, 96, 96, size=3, stride=2, padding=1, groups=96),
    "depthwise 7x7": Layer("conv", 16, 14, 384, 384, size=7, padding=3, groups=384),
    "max pool 2x2/2": Layer("max", 64, 24, 20, size=2, stride=2),
    "max pool 3x3/2": Layer("max", 100, 32, 32, size=3, stride=2, padding=1),
    "average pool 3x3/2": Layer("average", 100, 16, 32, size=3, stride=2, padding=1),
    "batch norm narrow": Layer("norm", 128, 32, 16),
    "batch norm wide": Layer("norm", 16, 14, 256),
}


def random_array(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32)


def our_calls(device: Device, layer: Layer) -> list[Call]:
    """Forward, data gradient, weight gradient."""
    arrays = {name: device.copy_of(random_array(*shape)) for name, shape in layer.shapes.items()}
    x, y = arrays["x"], arrays["y"]
    results = {name: device.allocate(array.size) for name, array in arrays.items()}
    window = dict(batch=layer.batch, height=layer.axis, width=layer.axis)
    if layer.kind == "conv":
        channels = dict(in_channels=layer.channels, out_channels=layer.filters, groups=layer.groups)
        written = {"conv": "y", "conv_backward_data": "x", "conv_backward_weights": "weights"}
        return [
            Call(kernel, {**window, **channels, **arrays, name: results[name]})
            for kernel, name in written.items()
        ]
    if layer.kind == "norm":
        names = ["scale", "shift", "mean", "variance", "scale_gradient", "shift_gradient"]
        vectors = {name: device.copy_of(random_array(layer.channels)) for name in names}
        rows = math.prod(layer.shapes["x"][:3])
        norm = dict(vectors, x=x, rows=rows, channels=layer.channels, epsilon=1e-3)
        return [
            Call("batch_norm", dict(norm, y=results["y"])),
            Call("batch_norm_backward", dict(norm, y=y, x_gradient=results["x"])),
        ]
    argmax = device.allocate(y.size) if layer.kind == "max" else None
    pool = dict(window, channels=layer.channels, mode=layer.kind, argmax=argmax)
    return [
        Call("pool", dict(pool, x=x, y=results["y"])),
        Call("pool_backward", dict(pool, x=results["x"], y=y)),
    ]


def peer_calls(torch: Any, layer: Layer, place: str) -> list[Callable[[], object]]:
    """The operators that autograd would call, without autograd."""
    aten = torch.ops.aten
    x, y, weights = (torch.from_numpy(random_array(*s)).to(place) for s in layer.shapes.values())
    x, y = x.permute(0, 3, 1, 2), y.permute(0, 3, 1, 2)
    size, stride, padding = [layer.size] * 2, [layer.stride] * 2, [layer.padding] * 2
    if layer.kind == "conv":
        weights = weights.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        rest = (None, stride, padding, [1, 1], False, [0, 0], layer.groups)
        return [
            lambda: aten.convolution(x, weights, *rest),
            lambda: aten.convolution_backward(y, x, weights, *rest, [True, False, False]),
            lambda: aten.convolution_backward(y, x, weights, *rest, [False, True, False]),
        ]
    if layer.kind == "norm":
        ones = torch.ones(layer.channels, device=place)
        return [
            lambda: aten.native_batch_norm(x, ones, ones, None, None, True, 0.1, 1e-3),
            lambda: aten.native_batch_norm_backward(
                y, x, ones, None, None, ones, ones, True, 1e-3, [True] * 3
            ),
        ]
    if layer.kind == "max":
        window = (size, stride, padding, [1, 1], False)
        argmax = aten.max_pool2d_with_indices(x, *window)[1]
        return [
            lambda: aten.max_pool2d_with_indices(x, *window),
            lambda: aten.max_pool2d_with_indices_backward(y, x, *window, argmax),
        ]
    average = (size, stride, padding, False, False, None)
    return [lambda: aten.avg_pool2d(x, *average), lambda: aten.avg_pool2d_backward(y, x, *average)]


def compare(device: Device, torch: Any, layer: Layer, rounds: int, seconds: float) -> list[str]:
    place, peer_timer = ("cuda", torch_gpu_timer) if is_gpu(device) else ("cpu", host_timer)
    cells = []
    for call, peer in zip(our_calls(device, layer), peer_calls(torch, layer, place), strict=True):
        timers, best = (our_timer(device, call), peer_timer(peer)), [math.inf, math.inf]
        for side in [0, 1] * rounds:
            time.sleep(PAUSE_SECONDS)
            best[side] = min(best[side], fastest_turn(timers[side], seconds / TURNS, TURNS))
        cells.append(f"{best[0] * 1e3:8.3f} ms {best[1] / best[0]:5.2f}x")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="only the layers whose names hold one of these")
    parser.add_argument("--backend", help="default: the one that training would use")
    parser.add_argument("--threads", type=int, help="of the CPU backend")
    parser.add_argument("--instruction-set", help="holds both sides to it, such as avx2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.05, help="of one side's turn")
    arguments = parser.parse_args()
    names = [name for name in LAYERS if any(word in name for word in arguments.words or [""])]
    if not names:
        parser.error(f"no layer matches. The layers are: {', '.join(LAYERS)}.")
    threads = default_threads() if arguments.threads is None else arguments.threads
    if min(arguments.rounds, threads) < 1 or not arguments.seconds >= 0.001:
        parser.error("expected at least 1 round and 1 thread, and at least 0.001 seconds.")
    options = {"threads": str(threads)} if arguments.threads else {}
    if arguments.instruction_set:
        options["instruction_set"] = arguments.instruction_set
    if limits := PEER_LIMITS.get(arguments.instruction_set):
        os.environ["ONEDNN_MAX_CPU_ISA"], os.environ["ATEN_CPU_CAPABILITY"] = limits
    if options and arguments.backend not in (None, "cpu"):
        parser.error("--threads and --instruction-set are for the cpu backend.")
    backend = "cpu" if options else arguments.backend or default_choice().backend
    device = open_device(backend, **options)
    try:
        import torch
    except ImportError:
        parser.error("this benchmark needs its peer: pip install torch")
    if is_gpu(device) and not torch.cuda.is_available():
        parser.error("this PyTorch cannot use the GPU. Install one that can, or use --backend cpu.")
    torch.set_num_threads(threads)
    hold_to_float32(torch)
    print(f"{device}, beside PyTorch {torch.__version__}")
    print(f"{'':20}{'forward':>18}{'data gradient':>18}{'weight gradient':>18}")
    for name in names:
        cells = compare(device, torch, LAYERS[name], arguments.rounds, arguments.seconds)
        print(f"{name:20}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
