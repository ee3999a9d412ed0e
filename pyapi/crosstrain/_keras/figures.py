"""Reads the values in the logs, which may be numbers, arrays or a callback's own objects."""

from typing import Any

import numpy as np


def unwrapped(value: Any) -> Any:
    """An array of one value, such as the F1 score of one output unit, as that number."""
    if hasattr(value, "__array__") or isinstance(value, list | tuple):
        items = value if isinstance(value, list | tuple) else np.asarray(value).ravel()
        if len(items) == 1:
            return items.item() if isinstance(items, np.ndarray) else unwrapped(items[0])
    return value


def one_number(value: Any, name: str, where: str) -> float:
    try:
        return float(unwrapped(value))
    except (TypeError, ValueError):
        raise ValueError(
            f"{where}: expected '{name}' to be one number, got {value!r}. Use a metric that "
            "gives one, such as F1Score(average='macro'), or Precision with one threshold."
        ) from None
