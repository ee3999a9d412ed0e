"""The fields of a config.json, checked as they are read."""

from collections.abc import Mapping
from typing import Any

from crosstrain._keras import checks

_MOST_LAYERS = 1024


class Settings:
    def __init__(self, fields: Mapping[str, Any], where: str) -> None:
        self.fields, self.where = fields, where

    def get(self, name: str, default: Any = None) -> Any:
        """As in transformers, null stands for the default."""
        value = self.fields.get(name)
        return default if value is None else value

    def count(self, name: str, default: int | None = None, least: int = 1) -> int:
        return checks.count(self.where, name, self.get(name, default), least)

    def layers(self, name: str, default: int | None = None) -> int:
        checks.number(self.where, name, self.count(name, default), 1, _MOST_LAYERS)
        return self.count(name, default)

    def counts(self, name: str, default: list[int], most: float = 2**31) -> list[int]:
        values = self.get(name, default)
        if not isinstance(values, list) or not 0 < len(values) <= 16:
            raise ValueError(f"{self.where}: expected a short list for {name}, got {values!r}.")
        for value in values:
            checks.number(self.where, name, checks.count(self.where, name, value), 1, most)
        return values

    def positive(self, name: str, default: float | None = None) -> float:
        return checks.positive(self.where, name, self.get(name, default))

    def rate(self, name: str, default: float) -> float:
        return checks.below_one(self.where, name, self.get(name, default))

    def flag(self, name: str, default: bool) -> bool:
        return bool(self.choice(name, default, not default))

    def choice(self, name: str, default: Any, *others: Any) -> Any:
        """For a field whose other values would change the result."""
        value = self.get(name, default)
        if value not in (default, *others):
            supported = ", ".join(map(repr, (default, *others)))
            raise ValueError(
                f"{self.where}: {name}={value!r} is not supported, and would change the result. "
                f"Supported: {supported}."
            )
        return value

    def inner(self, name: str) -> "Settings":
        fields = self.get(name, {})
        if not isinstance(fields, dict):
            raise ValueError(f"{self.where}: expected an object for {name}, got {fields!r}.")
        return Settings(fields, f"{self.where}, in {name}")
