"""`utils.Config`: a script's settings."""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from crosstrain._keras.names import unknown_name


class Config(MutableMapping[str, Any]):
    """A dict of settings whose keys are also attributes, and that can be locked.

    >>> settings = keras.utils.Config(rate=0.1)
    >>> settings.epochs = 3
    >>> settings["epochs"], settings.to_json()
    (3, '{"rate": 0.1, "epochs": 3}')
    """

    _values: dict[str, Any]
    _is_frozen: bool

    def __init__(self, **kwargs: Any) -> None:
        vars(self).update(_values=kwargs, _is_frozen=False)

    @property
    def frozen(self) -> bool:
        """Whether changes are refused."""
        return self._is_frozen

    def freeze(self) -> None:
        """Refuse changes from now on."""
        vars(self)["_is_frozen"] = True

    def unfreeze(self) -> None:
        """Allow changes again."""
        vars(self)["_is_frozen"] = False

    def as_dict(self) -> dict[str, Any]:
        """A shallow copy of the settings."""
        return dict(self._values)

    def to_json(self) -> str:
        """The settings as a JSON object."""
        return json.dumps(self._values)

    def _changeable(self, name: str) -> dict[str, Any]:
        if self._is_frozen:
            raise ValueError(f"Config: it is frozen, so '{name}' cannot change. Call unfreeze().")
        return self._values

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._changeable(name)[name] = value

    def __delitem__(self, name: str) -> None:
        del self._changeable(name)[name]

    def __getattr__(self, name: str) -> Any:
        values = vars(self).get("_values", {})
        if name not in values:
            raise AttributeError(f"Config: {unknown_name('setting', name, values)}")
        return values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(type(self), name):
            raise AttributeError(f"Config: '{name}' is one of its methods. Write ['{name}'].")
        self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Config {self._values}>"
