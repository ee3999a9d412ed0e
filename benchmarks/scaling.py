"""Times one network on one rank and on several, taking turns, with the same global batch."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from races.jobs import JOBS


def measure(name: str) -> None:
    """Rank 0 prints the median milliseconds of a step."""
    from races.with_keras import trainer

    from crosstrain import distribution

    job = distribution.DataParallel()
    distribution.set_distribution(job)
    one_pass, seconds = trainer(name, JOBS[name], "crosstrain"), []
    for _ in range(6):
        start = time.perf_counter()
        one_pass()
        seconds.append(time.perf_counter() - start)
    if not job.rank:
        print(1e3 * statistics.median(seconds[1:]) / JOBS[name].steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", nargs="?", default="resnet8", choices=list(JOBS))
    parser.add_argument("--ranks", type=int, nargs="+", default=[2])
    parser.add_argument("--threads", default="1", help="for each rank on the CPU (default: 1)")
    parser.add_argument("--rounds", type=int, default=3, help="the best one counts")
    parser.add_argument("--only-measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_measure:
        measure(options.network)
        return
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if launcher is None:
        parser.error("mpiexec is missing. Run: pip install mpi4py mpich")
    os.environ["CROSSTRAIN_THREADS"] = options.threads
    script = [sys.executable, __file__, options.network, "--only-measure"]
    best: dict[int, float] = {}
    for ranks in [1, *options.ranks] * options.rounds:
        step = float(subprocess.check_output([launcher, "-n", str(ranks), *script]).split()[-1])
        best[ranks] = min(step, best.get(ranks, step))
    for ranks, step in best.items():
        print(f"{options.network} on {ranks} ranks: {step:8.3f} ms/step {best[1] / step:5.2f}x")


if __name__ == "__main__":
    main()
