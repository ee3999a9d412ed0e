"""Other libraries' arrays: where they lie, and how NumPy gets at them."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.runtime import runtime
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
    """As `np.asarray`, which many arrays of PyTorch and CuPy refuse.

    Numbers that NumPy would hold as objects, as from a mixed table, get a number's dtype.
    """
    refuse_traced(value, where)
    if isinstance(value, np.ndarray | Tensor) or not hasattr(value, "__dlpack__"):
        if _is_mixed_table(value):
            return value.to_numpy(np.float64, na_value=np.nan)
        array = np.asarray(value)
        return _unboxed(array) if array.dtype.kind == "O" else array
    if is_on_gpu(value, where):
        return runtime().download(value, where)
    value = detached(value)
    if "bfloat16" in str(getattr(value, "dtype", "")) and hasattr(value, "float"):
        import ml_dtypes  # which is slow to load

        return np.asarray(value.float()).astype(ml_dtypes.bfloat16)  # PyTorch lends NumPy none
    return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)


def refuse_traced(value: Any, where: str) -> None:
    if type(value).__name__ == "SymbolicTensor":
        raise TypeError(
            f"{where}: expected values, got a tensor that TensorFlow is tracing, as in tf.data's "
            "map(). Put the layer in the model, or call map() on "
            "keras.data.Dataset.from_generator(dataset.as_numpy_iterator)."
        )


def _is_mixed_table(value: Any) -> bool:
    """Whether it is a pandas table of truths and numbers, which NumPy would box one by one."""
    if not hasattr(type(value), "iloc") or value.ndim != 2:
        return False
    kinds = {dtype.kind for dtype in value.dtypes}
    return {"b"} < kinds <= set("biuf")


def _unboxed(array: NDArray[Any]) -> NDArray[Any]:
    """The array itself, unless it holds only real numbers and pandas's NA, which becomes NaN."""
    types = set(map(type, array.flat))
    missing = {each for each in types if each.__name__ == "NAType"}
    for each in types - missing:
        if not issubclass(each, numbers.Number | np.bool_) or np.dtype(each).kind in "cm":
            return array
    if missing:
        values = [np.nan if type(x) in missing else x for x in array.flat]
        return np.array(values, np.float64).reshape(array.shape)
    kinds = {np.dtype(each).kind for each in types}
    if kinds == {"b"}:
        return array.astype(bool)
    floats = array.astype(np.float64)
    are_integers = kinds <= set("iu") and np.abs(floats).max(initial=0) < 2.0**63
    return array.astype(np.int64) if are_integers else floats


def detached(value: Any) -> Any:
    """PyTorch lends no tensor that requires a gradient."""
    return value.detach() if getattr(value, "requires_grad", False) else value
