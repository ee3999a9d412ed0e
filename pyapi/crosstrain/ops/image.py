"""Functions of images."""

from typing import Any as _Any

from crosstrain._keras import catalog as _catalog

globals().update(_catalog.public_ops("ops.image"))
__all__ = [_name for _name in dir() if not _name.startswith("_")]


def __getattr__(name: str) -> _Any:
    raise AttributeError(f"crosstrain.ops.image has no '{name}'. docs/ops.md lists what it has.")
