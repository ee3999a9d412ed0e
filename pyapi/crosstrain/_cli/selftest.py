"""Check every kernel and variant of a device against the CPU, and graph replay against launches."""

import argparse
import functools
import time

from crosstrain._runtime.choice import BACKENDS
from crosstrain._runtime.dispatch import default_choice, open_device
from crosstrain._selftest.checks import SelfTest

_FAILURES_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=BACKENDS,
        type=str.lower,
        help="the backend to check (default: the one that models would run on)",
    )
    parser.add_argument("--quick", action="store_true", help="a few cases, and no variants")
    parser.add_argument(
        "--unguarded",
        action="store_true",
        help="put no guard zones around arrays, so that a memory checker sees their true ends",
    )


def run(arguments: argparse.Namespace) -> int:
    start = time.perf_counter()
    backend = arguments.backend or default_choice().backend
    test = SelfTest(
        functools.partial(open_device, backend),
        arguments.quick,
        ["bare"] if arguments.unguarded else ["aligned", "shifted"],
    )
    print(f"Checking {test.device}\n against {test.reference.device}\n")
    checks = test.checks()
    width = max(map(len, checks))
    counts = dict(passed=0, failed=0, skipped=0)
    for name, check in checks.items():
        # The name comes first, so that it is on the screen if the driver hangs or aborts.
        print(f"  {name:{width}}  ", end="", flush=True)
        try:
            cases, failures, skipped_because = check()
        except Exception:
            print("FAILED", flush=True)
            raise
        counts["failed" if failures else "skipped" if skipped_because else "passed"] += 1
        if failures:
            print(f"FAILED in {len(failures)} of {_cases(cases)}")
            print("\n".join(f"      {failure}" for failure in failures[:_FAILURES_SHOWN]))
        else:
            print(f"skipped: {skipped_because}" if skipped_because else f"ok, {_cases(cases)}")
    summary = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    print(f"\nChecks: {summary} ({time.perf_counter() - start:.1f} s)")
    if counts["failed"]:
        print("Do not train on this device. Report this output with that of `crosstrain doctor`.")
    return int(counts["failed"] > 0)


def _cases(count: int) -> str:
    return f"{count} case{'' if count == 1 else 's'}"
