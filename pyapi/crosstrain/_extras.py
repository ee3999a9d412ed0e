"""Imports the libraries that only some features need."""

import importlib
from typing import Any


def required(module: str, package: str, purpose: str) -> Any:
    """The module, or an ImportError that names the package that holds it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). Run: pip install {package}"
        ) from error
