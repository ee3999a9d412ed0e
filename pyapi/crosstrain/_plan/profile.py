"""Measures each kernel call of a plan."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crosstrain._files import replacing
from crosstrain._plan.calls import Call, LoopCall, flattened
from crosstrain._plan.costs import bytes_moved, flops
from crosstrain._plan.describe import table, work_of
from crosstrain._plan.plan import Plan
from crosstrain._plan.segments import Segments

_MOST_RUNS, _LEAST_RUNS, _SECONDS = 200, 3, 0.5


class KernelTime(NamedTuple):
    """One step's totals for a call, which a loop may make several times."""

    layer: str
    kernel: str
    work: str
    calls: int
    seconds: float
    flops: int
    bytes: int


@dataclass(frozen=True)
class Profile:
    """Calls are timed one at a time, so their sum is a little above the time of a real step."""

    device: str
    kernels: list[KernelTime]

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.kernels)

    def by_layer(self) -> dict[str, float]:
        """Seconds, forward and backward together, slowest first."""
        totals: dict[str, float] = {}
        for each in self.kernels:
            totals[each.layer] = totals.get(each.layer, 0.0) + each.seconds
        return dict(sorted(totals.items(), key=lambda pair: -pair[1]))

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [
            ("layer", "kernel", "us", "%", "MFLOP", "GFLOP/s", "MB", "GB/s", "work")
        ]
        for each in self.kernels:
            seconds = max(each.seconds, 1e-9)
            figures = [seconds * 1e6, 100 * seconds / max(self.seconds, 1e-9)]
            figures += [each.flops / 1e6, each.flops / seconds / 1e9]
            figures += [each.bytes / 1e6, each.bytes / seconds / 1e9]
            kernel = each.kernel if each.calls == 1 else f"{each.kernel} x{each.calls}"
            rows.append((each.layer, kernel, *(f"{x:.1f}" for x in figures), each.work))
        calls = sum(each.calls for each in self.kernels)
        closing = f"{calls} calls in {self.seconds * 1e3:.3f} ms on {self.device}"
        return "\n".join([*table(rows, right=range(2, 8)), closing])

    __repr__ = __str__

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """For Perfetto or chrome://tracing. The calls lie end to end, each at its median time."""
        events, start = [], 0.0
        for each in self.kernels:
            details = dict(work=each.work, calls=each.calls, flops=each.flops, bytes=each.bytes)
            name, length = f"{each.layer}: {each.kernel}".lstrip(": "), each.seconds * 1e6
            events.append(
                dict(
                    name=name,
                    cat=each.kernel,
                    ph="X",
                    ts=start,
                    dur=length,
                    pid=1,
                    tid=1,
                    args=details,
                )
            )
            start += length
        with replacing(Path(path)) as file:
            file.write(
                json.dumps(dict(traceEvents=events, otherData=dict(device=self.device))).encode()
            )


def profile(plan: Plan, prepare: Callable[[], Segments]) -> Profile:
    """`prepare` readies the plan's program for one step. The variables end as they began."""
    saved = [variable.numpy() for variable in plan.variables]
    runs: list[list[float]] = []
    deadline = time.perf_counter() + _SECONDS
    try:
        while len(runs) < _LEAST_RUNS or (
            len(runs) < _MOST_RUNS and time.perf_counter() < deadline
        ):
            runs.append(prepare().time_calls())
            plan.wait()
    finally:
        for variable, value in zip(plan.variables, saved, strict=True):
            variable.assign(value)

    seconds = dict.fromkeys((call for call, _ in flattened(plan.schedule.calls)), 0.0)
    for call, median in zip(_as_timed(plan.schedule.calls), np.median(runs, 0), strict=True):
        seconds[call] += float(median)
    kernels = []
    for call, times in flattened(plan.schedule.calls):
        costs = seconds[call], flops(call) * times, bytes_moved(call) * times
        kernels.append(KernelTime(call.scope, call.kernel, work_of(call), times, *costs))
    return Profile(str(plan.workspace.device), kernels)


def _as_timed(calls: Sequence[Call]) -> Iterator[Call]:
    for call in calls:
        if isinstance(call, LoopCall):
            yield from [*_as_timed(call.body)] * ((call.times or 1) if call.is_unrolled else 1)
        else:
            yield call
