"""Opens a card in this process."""

import os

from crosstrain._lib import _native
from crosstrain._runtime import code
from crosstrain._runtime.device import Device, load_library


def open_gpu(backend: str, library: str, index: int, **options: str) -> Device:
    """Its facts gain "code", the target loaded, and "refused", any better ones that failed."""
    options = requested_options() | options
    native = _native.Device(load_library(backend), {"library": library, **options}, index)
    try:
        loaded = _load_best_code(backend, native)
    except BaseException:
        native.close()
        raise
    device = Device(backend, native)
    device.facts.update(loaded)
    return device


def requested_options() -> dict[str, str]:
    """The switches that the environment sets."""
    options = {}
    for name, variable in dict(
        graphs="CROSSTRAIN_GRAPHS", matrix_cores="CROSSTRAIN_MATRIX_CORES"
    ).items():
        if text := os.environ.get(variable, "").strip():
            if text not in ("0", "1"):
                raise ValueError(f"{variable}: expected 0 or 1, got {text!r}.")
            options[name] = text
    return options


def _load_best_code(backend: str, native: _native.Device) -> dict[str, str]:
    facts = native.describe()
    candidates = code.fitting(backend, facts)
    native.synchronize()  # a card that gives no context must not look like one that refuses code
    refusals: list[str] = []
    for candidate in candidates:
        try:
            native.load_code(candidate.read())
        except _native.DeviceUnavailableError as error:
            refusals.append(f"{candidate.target}: {str(error).removeprefix(facts['name'] + ': ')}")
        else:
            return {"code": candidate.target, "refused": " ".join(refusals)}
    raise _native.DeviceUnavailableError(
        f"none of this build's code loads. {' '.join(refusals)} Update the driver, or rebuild on "
        "this machine with CROSSTRAIN_TARGETS=native."
    )
