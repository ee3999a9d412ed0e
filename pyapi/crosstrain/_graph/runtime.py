"""What tensors need from a device. The graph has no native code, so the planner provides it."""

import importlib
from typing import Any, Protocol

from numpy.typing import NDArray


class Runtime(Protocol):
    def evaluate(self, tensor: Any) -> NDArray[Any]: ...

    def download(self, array: Any, where: str) -> NDArray[Any]:
        """Another library's array, from a GPU."""

    def assign(self, variable: Any, array: Any) -> None:
        """From an array on a GPU, without leaving it."""

    def dlpack_device(self, variable: Any) -> tuple[int, int]: ...

    def lend(self, variable: Any, **options: Any) -> Any:
        """A DLPack capsule of the variable's own memory."""


_provided: list[Runtime] = []


def provide(runtime: Runtime) -> None:
    _provided[:] = [runtime]


def runtime() -> Runtime:
    if not _provided:  # light modules, such as `initializers`, do not load the planner
        importlib.import_module("crosstrain._plan.eager")
    return _provided[0]
