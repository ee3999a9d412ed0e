"""The contents of `crosstrain.ops`: each function that is marked `@public`."""

from collections.abc import Callable
from typing import Any

from crosstrain._graph import composed as composed
from crosstrain._graph.operators import PUBLIC
from crosstrain._keras import control as control
from crosstrain._keras import gradients as gradients
from crosstrain._keras import inspection, symbolic
from crosstrain._keras import random_ops as random_ops
from crosstrain._keras import transforms as transforms

_QUESTIONS = "convert_to_numpy", "dtype", "is_tensor", "ndim", "shape", "size"


def public_ops(module: str) -> dict[str, Callable[..., Any]]:
    names = [name for name in PUBLIC[module] if not name.startswith("_")]
    questions = {name: getattr(inspection, name) for name in _QUESTIONS if module == "ops"}
    return {name: symbolic.public_op(module, name) for name in names} | questions


def some_ops(names: list[str]) -> dict[str, Callable[..., Any]]:
    every = public_ops("ops")
    return {name: every[name] for name in names}
