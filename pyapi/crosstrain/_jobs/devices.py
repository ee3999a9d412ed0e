"""The device for a job that asks for a CPU or a GPU in its own words."""

import functools
from collections.abc import Callable

from crosstrain._lib._native import DeviceUnavailableError
from crosstrain._runtime.choice import GPU_BACKENDS, Request, choose, environment_request
from crosstrain._runtime.device import Device
from crosstrain._runtime.dispatch import Selection

_CPU = Request("cpu", None, "the job")


def preferred_device(wish: str | None, index: int | None, warn: Callable[[str], None]) -> Device:
    return opened(preferred_request(wish, index, warn))


def preferred_request(wish: str | None, index: int | None, warn: Callable[[str], None]) -> Request:
    """`wish` is the setting that asks for a GPU, if any. The environment wins over it."""
    request = environment_request()
    if request.backend == "auto" and not wish:
        request = _CPU
    elif request.backend == "auto" and request.index is None and wish:
        try:
            choose(Request("gpu", None, wish))
            request = Request("gpu", index, wish)
        except DeviceUnavailableError as error:
            warn(f"Running on the CPU in spite of {error}")
            request = _CPU
    elif request.backend in GPU_BACKENDS and request.index is None and index is not None:
        request = Request(request.backend, index, f"{request.origin}, with GPU {index}")
    return request


@functools.cache
def opened(request: Request) -> Device:
    return Selection(request).device()


def gpu_request(flag: str, index: int | None) -> Request:
    backend, fallback, _ = environment_request()
    if backend == "cpu":
        raise DeviceUnavailableError(f"{flag} asks for a GPU, but CROSSTRAIN_BACKEND is cpu.")
    index = fallback if index is None else index
    return Request("gpu" if backend == "auto" else backend, index, flag)
