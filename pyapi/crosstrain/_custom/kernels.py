"""Launches a user's own kernels: on a GPU as calls of the plan, and on the CPU from Python."""

import ctypes
import functools
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from crosstrain import _system
from crosstrain._custom.definitions import Function, Use, define
from crosstrain._lib import _native
from crosstrain._plan.segments import DeviceArray, HostFunction, Launcher, PackedCall
from crosstrain._runtime import code
from crosstrain._runtime.choice import GPU_BACKENDS
from crosstrain._runtime.device import LIBRARY_FOLDER, Device

_MOST_THREADS, _MOST_BLOCKS_IN_Y_AND_Z, _MOST_PARAMETER_BYTES = 1024, 65535, 4096


def cmake_folder() -> str:
    """Where `find_package(crosstrain CONFIG)` finds the kernel header and the CMake helper."""
    return str(LIBRARY_FOLDER / "extension")


def kernel_op(
    folder: str | os.PathLike[str],
    forward: Function,
    backward: Function | None = None,
    *,
    shape: Function | None = None,
    dtype: Any = "float32",
    name: str | None = None,
) -> Function:
    """A function of tensors, computed by the kernels that `crosstrain_add_kernels` put in `folder`.

    `forward(*inputs, result)` and `backward(gradient, result, *inputs, *input_gradients)` are
    called when a step is planned. Each returns a launch, or a list of them, that writes all of its
    last arrays. The other arguments are as for `python_op`.
    """
    kernels = _Folder(Path(folder).resolve())
    return define(functools.partial(_Launcher, kernels), forward, backward, shape, dtype, name)


class _Launch(NamedTuple):
    name: bytes
    threads: int
    blocks: tuple[int, ...]
    parameters: bytes


class _Folder:
    def __init__(self, path: Path) -> None:
        if _system.WINDOWS:
            raise NotImplementedError(
                f"{path}: kernels of your own in C++ need Linux or WSL. On Windows, write the op "
                "in Python, or compose it from crosstrain.ops."
            )
        self.path = path
        self.host_library = os.fsencode(path / "sim32.so")
        if not (path / "sim32.so").is_file():
            raise FileNotFoundError(
                f"{path}: expected the kernels that crosstrain_add_kernels installs, got no "
                "sim32.so. Give its DESTINATION folder."
            )

    def checked(self, launch: Any, where: str) -> _Launch:
        """The simulator's build knows each kernel's block size and struct, whatever the device."""
        if not (isinstance(launch, tuple) and len(launch) == 3 and isinstance(launch[2], bytes)):
            raise TypeError(f"{where}: expected the result of ct::launch, got {launch!r}.")
        name, parameters = launch[0].encode(), launch[2]
        blocks = tuple(map(operator.index, launch[1]))
        threads, size = ctypes.c_int(), ctypes.c_size_t()
        describe = _simulator().ct_describe_guest_kernel
        if not describe(self.host_library, name, ctypes.byref(threads), ctypes.byref(size)):
            raise ValueError(
                f"{where}: {self.path} holds no kernel '{launch[0]}' that this crosstrain can "
                "load. Check the name, and rebuild the kernels."
            )
        where = f"{where}: kernel '{launch[0]}'"
        if name.startswith(b"ct_"):
            raise ValueError(f"{where}: names that start with ct_ are crosstrain's. Rename it.")
        if len(parameters) != size.value:
            raise ValueError(
                f"{where}: expected {size.value} bytes of parameters, got {len(parameters)}. "
                "Pass the struct that CT_KERNEL names."
            )
        if (
            len(blocks) != 3
            or min(blocks) < 1
            or max(blocks[1:]) > _MOST_BLOCKS_IN_Y_AND_Z
            or blocks[0] * threads.value >= 2**32
            or threads.value > _MOST_THREADS
            or size.value > _MOST_PARAMETER_BYTES
        ):
            raise ValueError(
                f"{where}: a GPU cannot launch {blocks} blocks of {threads.value} threads with "
                f"{size.value} bytes of parameters. docs/custom-ops.md gives the limits."
            )
        return _Launch(name, threads.value, blocks, parameters)

    def code_for(self, device: Device, where: str) -> bytes:
        if device.backend not in GPU_BACKENDS:
            return b"library:" + os.fsencode(self.path / f"{device.backend}.so")
        architecture = device.facts["architecture"]
        endings = (".cubin", ".ptx") if device.backend == "cuda" else (".co",)
        held = [
            code.CodeObject(device.backend, file.stem, file.name, "", 0)
            for file in sorted(self.path.iterdir())
            if file.suffix in endings
        ]
        if fitting := code.suited(held, device.backend, architecture):
            return (self.path / fitting[0].file).read_bytes()
        holds = ", ".join(each.target for each in held) or f"no {device.backend} code"
        raise _native.DeviceUnavailableError(
            f"{where}: {self.path} holds {holds}, and the model runs on {device}. Rebuild the "
            f"kernels with CROSSTRAIN_TARGETS={architecture}."
        )


class _Array(NamedTuple):
    """What launch.hpp reads."""

    address: int
    shape: tuple[int, ...]
    dtype: str


class _Pointing(bytes):
    """A packed call, with the objects that it points into."""

    targets: object


class _Launcher(Launcher):
    def __init__(self, folder: _Folder, use: Use) -> None:
        self._folder, self._use = folder, use

    def prepared(self, *places: DeviceArray) -> PackedCall | HostFunction:
        use, device = self._use, places[0].buffer.device
        arrays = [_Array(each.address, each.shape, each.element) for each in use.arrays(places)]
        try:
            planned = use.function(*arrays, **use.settings)
        except (TypeError, ValueError) as error:
            error.args = (f"{use.where}: {error}",)
            raise
        launches = [
            self._folder.checked(launch, use.where)
            for launch in (planned if isinstance(planned, list) and planned else [planned])
        ]
        if device.uses_host_memory:
            return functools.partial(self._run_on_host, launches)
        image = self._folder.code_for(device, use.where)
        listed = [(image, *launch) for launch in launches]
        number, arguments = _native.custom_call(listed)
        pointing = _Pointing(arguments)
        pointing.targets = listed
        return number, pointing

    def _run_on_host(self, launches: Sequence[_Launch]) -> None:
        for name, _, blocks, parameters in launches:
            grid = (ctypes.c_uint * 3)(*blocks)
            run = _simulator().ct_run_guest_kernel
            if failure := run(self._folder.host_library, name, grid, parameters):
                raise _native.DeviceFaultError(f"{self._use.where}: {failure.decode()}")


@functools.cache
def _simulator() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY_FOLDER / "crosstrain_sim32.so"))
    library.ct_describe_guest_kernel.restype = ctypes.c_bool
    library.ct_run_guest_kernel.restype = ctypes.c_char_p
    return library
