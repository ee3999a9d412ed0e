"""LoRA on the layers that another layer makes for itself, of which no config tells."""

from collections.abc import Mapping
from typing import Any


def _adaptable(model: Any) -> list[Any]:
    return [member for member in model._family() if hasattr(member, "lora_enabled")]


def entry_of(model: Any) -> dict[str, Any]:
    settings = [[x.lora_rank, x.lora_alpha] if x.lora_enabled else None for x in _adaptable(model)]
    return {"adapters": settings} if any(settings) else {}


def restore(model: Any, manifest: Mapping[str, Any]) -> None:
    """Give a rebuilt model the adapters that it had, so that their weights have a place."""
    for layer, settings in zip(_adaptable(model), manifest.get("adapters", ()), strict=False):
        if settings and not layer.lora_enabled:
            layer.enable_lora(*settings)
