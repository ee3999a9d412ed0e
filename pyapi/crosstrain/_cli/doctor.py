"""Show each device, the GPU code in this build, and which device is chosen and why.

It tries every GPU afresh, so it also clears a remembered failure once the cause is fixed. The exit
status is 1 if the environment asks for a device that cannot run.
"""

import argparse
import dataclasses
import json
import os
import platform
from collections.abc import Iterator
from typing import Any

from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._runtime import code, survey
from crosstrain._runtime.choice import GPU_BACKENDS, choose, environment_request
from crosstrain._version import __version__

_SETTINGS = ("CROSSTRAIN_", "CUDA_VISIBLE", "HIP_", "ROCR_VISIBLE", "ROCM_PATH", "HSA_OVERRIDE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    report = _examine()
    print(json.dumps(report, indent=2) if arguments.json else "\n".join(_lines(report)))
    return int(report["backend"] is None)


def _examine() -> dict[str, Any]:
    listings = [survey.list_cards(name, "none") for name in GPU_BACKENDS]
    devices = survey.describe_all(listings, "none")
    backend = index = None
    try:
        choice = choose(environment_request(), trust="all")
        backend, index, why = choice.backend, choice.card.index if choice.card else 0, choice.why
    except (ValueError, _native.DeviceUnavailableError) as error:
        why = str(error)
    return {
        "version": __version__,
        "system": f"Python {platform.python_version()} on {platform.platform()}",
        "backend": backend,
        "index": index,
        "why": why,
        "devices": [dataclasses.asdict(device) for device in devices],
        "drivers": {
            listing.vendor.backend: {"library": listing.library, "reason": listing.reason}
            for listing in listings
        },
        "built": {name: [each.target for each in code.built(name)] for name in GPU_BACKENDS},
        "compilers": sorted({each.compiler for each in code.built()}),
        "left_out": code.left_out(),
        "windows": _windows_notes() if _system.WINDOWS else [],
        "environment": {
            name: value for name, value in sorted(os.environ.items()) if name.startswith(_SETTINGS)
        },
    }


def _windows_notes() -> list[str]:
    seconds = _system.control_setting("GraphicsDrivers", "TdrDelay") or 2
    watchdog = (
        f"Windows resets a card whose kernel runs for more than {seconds} s (TdrDelay in the "
        "registry). If that happens, use a smaller batch."
    )
    if _system.control_setting("GraphicsDrivers", "TdrLevel") == 0:
        watchdog = "The watchdog that resets a busy card is off (TdrLevel in the registry)."
    return [
        watchdog,
        "A full card spills to the host's memory without an error, and training then crawls. "
        "crosstrain takes only what is free, but other programs can push it out: watch 'Shared GPU "
        "memory' in Task Manager.",
        "NCCL, RCCL and kernels of your own in C++ need Linux or WSL.",
    ]


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"crosstrain {report['version']}, {report['system']}"
    yield "\nDevices"
    for device in report["devices"]:
        yield from _device_lines(device)
    yield "\nDrivers"
    with_devices = {device["backend"] for device in report["devices"]}
    for backend, driver in report["drivers"].items():
        yield f"  {backend:8}{driver['library'] or 'not found'}"
        if driver["library"] and backend not in with_devices:
            yield f"{'':10}{driver['reason']}"
    compilers = ", ".join(report["compilers"])
    yield "\nGPU code in this build" + (f", by {compilers}" if compilers else "")
    for backend, targets in report["built"].items():
        yield f"  {backend:8}{' '.join(targets) or 'none'}"
    yield from (f"  left out {entry}" for entry in report["left_out"])
    if report["windows"]:
        yield "\nOn Windows"
        yield from (f"  {note}" for note in report["windows"])
    if report["environment"]:
        yield "\nEnvironment"
        yield from (f"  {name}={value!r}" for name, value in report["environment"].items())
    if report["backend"] is None:
        yield f"\nNothing can run. {report['why']}"
    else:
        yield f"\nChosen: {report['backend']} {report['index']}, because {report['why']}."


def _device_lines(device: dict[str, Any]) -> Iterator[str]:
    label = device["backend"] + ("" if device["index"] is None else f" {device['index']}")
    details = [
        device["architecture"],
        device["memory"] and f"{device['memory'] / 2**30:.1f} GiB",
        device["integrated"] and "integrated",
        device["compute_units"] and f"{device['compute_units']} compute units",
        device["wave_size"] and f"wave size {device['wave_size']}",
        device["matrix_cores"] and f"matrix cores for {' and '.join(device['matrix_cores'])}",
        device["pci_address"] and f"PCI {device['pci_address']}",
        device["driver"],
    ]
    if not device["usable"]:
        verdict = f"NOT USABLE: {device['reason']}"
    else:
        verdict = device["code"] and f"usable: {device['code']} code passed the short self-test"
    yield f"  {label:8}{device['name']}"
    for line in [", ".join(filter(None, details)), verdict, *device["notes"]]:
        if line:
            yield f"{'':10}{line}"
