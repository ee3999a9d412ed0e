"""Other libraries' arrays: where they lie, and how NumPy gets at them."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.tensor import Tensor

_HOST_TYPES = (1, 3, 11)  # DLPack's numbers for plain memory, and for CUDA's and ROCm's pinned


def is_on_gpu(value: Any, where: str) -> bool:
    """Whether the value is an array that should be used where it lies, off the host."""
    if isinstance(value, Tensor) or hasattr(value, "_stays_on_device"):
        return getattr(value, "_stays_on_device", False)
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return False
    try:
        return value.__dlpack_device__()[0] not in _HOST_TYPES
    except (BufferError, ValueError) as error:
        raise ValueError(
            f"{where}: expected an array on one device, got a {type(value).__name__} that cannot "
            f"say where it lies ({error}). Move it to the model's device, or to the host."
        ) from error


def host_array(value: Any, where: str) -> NDArray[Any]:
    """As `np.asarray`, which many arrays of PyTorch and CuPy refuse."""
    if isinstance(value, np.ndarray | Tensor) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    if is_on_gpu(value, where):
        # Looked up late, because the graph must work without native code.
        residents = importlib.import_module("crosstrain._plan.residents")
        return np.asarray(residents.on_device(value, where))
    value = detached(value)
    if "bfloat16" in str(getattr(value, "dtype", "")):  # NumPy has no such type
        value = value.float() if hasattr(value, "float") else np.asarray(value, np.float32)
    return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)


def detached(value: Any) -> Any:
    """PyTorch lends no tensor that requires a gradient."""
    return value.detach() if getattr(value, "requires_grad", False) else value
