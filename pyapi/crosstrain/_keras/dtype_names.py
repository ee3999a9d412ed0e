"""Questions about dtypes, by Keras's names for them."""

from typing import Any

import numpy as np

from crosstrain._graph.dtypes import promote, standard_dtype


def standardize_dtype(dtype: Any) -> str:
    """The name of a dtype given as a name, a NumPy type or a Python type. None is float32.

    >>> [keras.backend.standardize_dtype(x) for x in (np.int64, float, None)]
    ['int64', 'float32', 'float32']
    """
    if dtype is None or dtype is float or dtype is int:
        return "int32" if dtype is int else "float32"
    if dtype is str or (isinstance(dtype, str) and dtype == "string"):
        return "string"
    if str(dtype) in ("bfloat16", "torch.bfloat16"):  # NumPy may not have been taught it yet
        return "bfloat16"
    if isinstance(dtype, str) and dtype in ("int", "float"):
        return f"{dtype}32"
    try:
        found: np.dtype[Any] = np.dtype(str(dtype)[6:] if str(dtype)[:6] == "torch." else dtype)
    except TypeError:
        raise ValueError(f"Expected a dtype, such as 'float32', got {dtype!r}.") from None
    return "string" if found.kind in "US" else found.name


def is_float_dtype(dtype: Any) -> bool:
    """Whether the dtype is a float of any width."""
    return standardize_dtype(dtype).startswith(("float", "bfloat"))


def is_int_dtype(dtype: Any) -> bool:
    """Whether the dtype is an integer of any width, with or without a sign."""
    return standardize_dtype(dtype).startswith(("int", "uint"))


def result_type(*dtypes: Any) -> str:
    """The dtype of a sum of tensors of these dtypes. `int` and `float` stand for Python numbers."""
    strong = [standard_dtype(standardize_dtype(x)) for x in dtypes if x not in (int, float)]
    found = promote(*strong or ["bool"])
    if not dtypes or (float in dtypes and not is_float_dtype(found)):
        return "float32"
    return "int32" if int in dtypes and found == "bool" else found


def result_dtype(dtype: Any) -> str:
    """What a loss or a metric was asked to give: a dtype, or a policy or its name."""
    dtype = getattr(dtype, "compute_dtype", dtype)
    name = standardize_dtype(dtype.removeprefix("mixed_") if isinstance(dtype, str) else dtype)
    standard_dtype(name)
    return name
