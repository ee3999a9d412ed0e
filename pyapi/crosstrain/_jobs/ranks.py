"""Spreads a job over ranks: those that a launcher started, or one for each GPU of --gpu."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from crosstrain import _system
from crosstrain._distribution.data_parallel import join
from crosstrain._distribution.placement import usable_cards
from crosstrain._jobs.devices import gpu_request
from crosstrain._runtime.choice import Request
from crosstrain._runtime.device import Device
from crosstrain._runtime.dispatch import default_device
from crosstrain._training.process_group import set_process_group


def gpu_requests(gpus: str) -> list[Request]:
    """One for each GPU that the value of --gpu names."""
    flag = f"--gpu {gpus}"
    if gpus == "all":
        request = gpu_request(flag, None)
        cards = usable_cards(request.backend) if request.backend in ("gpu", "cuda", "hip") else []
        return [Request(card.vendor.backend, card.index, flag) for card in cards] or [request]
    items = [item.strip() for item in gpus.split(",")]
    if not all(item.isascii() and item.isdecimal() for item in items) or len(set(items)) < len(
        items
    ):
        raise ValueError(f"--gpu: expected 'all', or different indices such as 0,1, got {gpus!r}.")
    return [gpu_request(flag, int(item)) for item in items]


def start_ranks(count: int, words: Sequence[str]) -> NoReturn:
    """Become mpiexec, which runs `crosstrain WORDS` on each rank and passes signals on."""
    folders = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    launcher = shutil.which("mpiexec", path=folders)
    if launcher is None or importlib.util.find_spec("mpi4py") is None:
        raise ImportError(
            f"Training on {count} GPUs needs mpiexec and mpi4py. Run: pip install mpi4py, "
            "and where the system has no MPI, pip install mpich"
        )
    sys.stderr.flush()
    _system.become([launcher, "-n", str(count), sys.executable, "-m", "crosstrain", *words])


def join_job(requests: Sequence[Request], report: Callable[[str], None]) -> Device:
    """The ranks of each host take the requests in turn."""
    process_group, description = join(requests)
    set_process_group(process_group)
    report(f"Distributed over {description}")
    return default_device()
