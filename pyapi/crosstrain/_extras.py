"""Imports the libraries that only some features need."""

import importlib
from typing import Any


def required(module: str, extra: str, purpose: str) -> Any:
    """The module, or an ImportError that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). "
            f"Run: pip install 'crosstrain[{extra}]'"
        ) from error
