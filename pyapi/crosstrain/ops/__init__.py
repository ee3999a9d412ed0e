"""Functions of tensors, with the names and arguments of keras.ops.

Each takes arrays, numbers, variables and the symbolic tensors of the functional API.
"""

from typing import Any as _Any

from crosstrain._keras import catalog as _catalog
from crosstrain.ops import image as image
from crosstrain.ops import linalg as linalg
from crosstrain.ops import nn as nn
from crosstrain.ops import numpy as numpy

globals().update(_catalog.public_ops("ops"))
__all__ = [_name for _name in dir() if not _name.startswith("_")]


def __getattr__(name: str) -> _Any:
    raise AttributeError(f"crosstrain.ops has no '{name}'. docs/ops.md lists what it has.")
