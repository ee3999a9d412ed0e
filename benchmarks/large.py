"""Trains networks of today's sizes in crosstrain and in PyTorch, side by side.

Each runs in a process of its own. A figure is the median of three timings; with --rounds, the best
such. Memory is the process's peak on the host.
"""

import argparse
import importlib
import json
import resource
import statistics
import subprocess
import sys
import time

from races.large_jobs import JOBS, STEPS

# The module that trains with it, and that module's arguments.
RUNNERS = {
    "crosstrain": ("large_keras", ["float32"]),
    "crosstrain-bf16": ("large_keras", ["mixed_bfloat16"]),
    "crosstrain-f16": ("large_keras", ["mixed_float16"]),
    "torch": ("large_torch", ["float32", False]),
    "torch-bf16": ("large_torch", ["mixed_bfloat16", False]),
    "torch-bf16-compile": ("large_torch", ["mixed_bfloat16", True]),
}
GPU_EPOCHS = 10


def measure(name: str, runner: str, gpu_sizes: bool) -> tuple[float, float]:
    """Milliseconds a step, and MiB."""
    module, arguments = RUNNERS[runner]
    batch = JOBS[name].gpu_batch if gpu_sizes else JOBS[name].cpu_batch
    train = importlib.import_module(f"races.{module}").trainer(name, batch, *arguments)
    losses = [train(1)]

    def seconds_for(epochs: int) -> float:
        start = time.perf_counter()
        losses.append(train(epochs))
        return time.perf_counter() - start

    # On a GPU, the difference leaves out the upload that each `fit` begins with.
    epochs = [
        (seconds_for(1 + GPU_EPOCHS) - seconds_for(1)) / GPU_EPOCHS if gpu_sizes else seconds_for(1)
        for _ in range(3)
    ]
    if not losses[-1] < losses[0]:
        raise SystemExit(f"the loss did not fall: {losses}")
    return 1e3 * statistics.median(epochs) / STEPS, resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss / 1024


def race(name: str, options: argparse.Namespace) -> bool:
    best: dict[str, list[float]] = {}
    for runner in options.runners * options.rounds:
        python = options.peer_python if runner.startswith("torch") else sys.executable
        command = [
            python,
            __file__,
            name,
            "--only-measure",
            runner,
            *["--gpu-sizes"] * options.gpu_sizes,
        ]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if child.returncode == 0:
            result = json.loads(child.stdout.splitlines()[-1])
            best[runner] = min(result, best.get(runner, result))
    for runner, (ms, mib) in best.items():
        ratio = ms / next(iter(best.values()))[0]
        print(f"{name:10} {runner:19} {ms:9.1f} ms/step {mib:6.0f} MiB {ratio:6.2f}x", flush=True)
    return len(best) == len(options.runners)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(JOBS), help=" ".join(JOBS))
    parser.add_argument(
        "--runners", nargs="+", default=["crosstrain", "crosstrain-bf16", "torch"], choices=RUNNERS
    )
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--gpu-sizes", action="store_true", help="batches that fill a large card")
    parser.add_argument("--only-measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in set(options.networks) - set(JOBS):
        parser.error(f"expected networks among {', '.join(JOBS)}, got {name!r}")
    if options.only_measure:
        print(json.dumps(measure(options.networks[0], options.only_measure, options.gpu_sizes)))
        return 0
    finished = [race(name, options) for name in options.networks]
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
