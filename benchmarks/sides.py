"""Times crosstrain's kernel calls and a peer's in the same way."""

import importlib
import math
import time
from collections.abc import Callable
from typing import Any

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.choice import GPU_BACKENDS
from crosstrain._runtime.device import Device

# On a GPU each side replays this many calls as one graph, so that neither waits for the host.
GRAPH_CALLS = 10

# Does the work at least that many times, waits for it, and returns the seconds that each took.
Timer = Callable[[int], float]


def is_gpu(device: Device) -> bool:
    return device.backend in GPU_BACKENDS


def timer(run: Callable[[int], object], calls: int = 1) -> Timer:
    """`run(turns)` makes `calls` calls a turn, and returns when they are done."""

    def timed(times: int) -> float:
        turns = math.ceil(times / calls)
        begin = time.perf_counter()
        run(turns)
        return (time.perf_counter() - begin) / (turns * calls)

    return timed


def our_timer(device: Device, call: Call) -> Timer:
    calls = GRAPH_CALLS if is_gpu(device) else 1
    program = device.compile([call] * calls)

    def run(turns: int) -> None:
        program.run(turns)
        device.synchronize()

    return timer(run, calls)


def host_timer(work: Callable[[], object]) -> Timer:
    def run(turns: int) -> None:
        for _ in range(turns):
            work()

    return timer(run)


def torch_gpu_timer(work: Callable[[], object]) -> Timer:
    cuda = importlib.import_module("torch").cuda
    work()  # which chooses its algorithm, and may not do so inside a graph
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        for _ in range(GRAPH_CALLS):
            work()

    # `work` is held because it owns the tensors that the graph reads.
    def run(turns: int, held: object = work) -> None:
        for _ in range(turns):
            graph.replay()
        cuda.synchronize()

    return timer(run, GRAPH_CALLS)


def hold_to_float32(torch: Any) -> None:
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def fastest_turn(timed: Timer, seconds: float, turns: int = 4) -> float:
    times = math.ceil(seconds / min(timed(1), timed(1)))
    return min(timed(times) for _ in range(turns))
