"""Trains the same networks in crosstrain and in its peers, side by side.

Each runs in a process of its own, on all cores or on the GPU, in float32, with shuffled batches.
A figure is the median of three passes after untimed ones; with --rounds, the best such.
The peers: pip install torch keras jax optax tensorflow-cpu
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from races.jobs import DENSE, JOBS

# The module that trains with it, that module's arguments, and the backend for Keras.
RUNNERS = {
    "crosstrain": ("with_keras", ["crosstrain"], ""),
    "torch": ("with_torch", ["eager"], ""),
    "torch-compile": ("with_torch", ["compile"], ""),
    "torch-graph": ("with_torch", ["graph"], ""),  # the whole step as one graph, on a GPU
    "jax": ("with_jax", [False], ""),
    "jax-scan": ("with_jax", [True], ""),
    "keras-jax": ("with_keras", ["keras"], "jax"),
    "keras-tf": ("with_keras", ["keras"], "tensorflow"),
}
Result = dict[str, float]


def measure(name: str, runner: str, scale: int, epochs: int) -> Result:
    module, arguments, os.environ["KERAS_BACKEND"] = RUNNERS[runner]
    epochs = epochs if module == "with_keras" else 1
    job = JOBS[name]._replace(steps=JOBS[name].steps * scale, epochs=epochs)
    one_pass = importlib.import_module(f"races.{module}").trainer(name, job, *arguments)
    losses, seconds = [], []
    # JAX runs only the dense networks, and its scan can take three passes to reach its full speed.
    untimed = 4 if name in DENSE else 1
    for _ in range(untimed + 3):
        start = time.perf_counter()
        losses.append(one_pass())
        seconds.append(time.perf_counter() - start)
    if not losses[-1] < losses[0]:
        raise SystemExit(f"the loss did not fall: {losses}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    ms = 1e3 * statistics.median(seconds[untimed:]) / (job.steps * epochs)
    return dict(ms=ms, mib=peak, loss=losses[-1])


def measure_apart(name: str, runner: str, options: argparse.Namespace) -> Result | None:
    python = sys.executable if runner == "crosstrain" else options.peer_python
    sizes = f"--scale={options.scale}", f"--epochs={options.epochs}"
    command = [python, __file__, name, *sizes, "--only-measure", runner]
    child = subprocess.run(command, capture_output=True, text=True)
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        print(f"{name:14} {runner:14} failed: {cause}")
        return None
    return json.loads(child.stdout.splitlines()[-1])


def race(name: str, options: argparse.Namespace) -> dict[str, Result]:
    best: dict[str, Result] = {}
    peers = [each for each in options.peers if name in DENSE or RUNNERS[each][0] != "with_jax"]
    for runner in ["crosstrain", *peers] * options.rounds:
        if result := measure_apart(name, runner, options):
            best[runner] = min(best.get(runner, result), result, key=lambda each: each["ms"])
    for runner, result in best.items():
        ratio = f"{result['ms'] / best['crosstrain']['ms']:6.2f}x" if "crosstrain" in best else ""
        print(f"{name:14} {runner:14} {result['ms']:9.4f} ms/step {result['mib']:6.0f} MiB {ratio}")
    return best


def plot(results: dict[str, dict[str, Result]], path: Path) -> None:
    from matplotlib.figure import Figure

    leads = {}
    for name, best in results.items():
        peers = {runner: result["ms"] for runner, result in best.items() if runner != "crosstrain"}
        fastest = min(peers, key=peers.__getitem__)
        leads[f"{name} ({fastest})"] = peers[fastest] / best["crosstrain"]["ms"]
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="the fastest peer's time per step ÷ crosstrain's")
    axes.bar_label(axes.barh(list(leads), list(leads.values())), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(JOBS), help=" ".join(JOBS))
    parser.add_argument("--peers", nargs="*", default=["torch"], choices=list(RUNNERS)[1:])
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--scale", type=int, default=1, help="train on this many times the data")
    parser.add_argument(
        "--epochs",
        type=int,
        default=1,
        help="in each `fit`, which uploads its data once; PyTorch's and JAX's is there already",
    )
    parser.add_argument(
        "--plot", type=Path, help="draw the ratios into this file (needs matplotlib)"
    )
    parser.add_argument("--only-measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in set(options.networks) - set(JOBS):
        parser.error(f"expected networks among {', '.join(JOBS)}, got {name!r}")
    if options.only_measure:
        print(
            json.dumps(
                measure(options.networks[0], options.only_measure, options.scale, options.epochs)
            )
        )
        return 0
    results = {}
    for name in options.networks:
        results[name] = race(name, options)
        sys.stdout.flush()
    if options.plot:
        plot(results, options.plot)
    return 0 if all("crosstrain" in best for best in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
