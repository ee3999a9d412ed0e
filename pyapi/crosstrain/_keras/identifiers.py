"""What the `get` functions share: a name, a config, a class or an object stands for an object."""

from collections.abc import Callable, Mapping
from typing import Any

from crosstrain._keras.config import built_ins, custom_objects_in_scope, deserialize_among
from crosstrain._keras.names import snake_case, unknown_name


def identified(kind: str, what: str, identifier: Any) -> Any:
    """A class is instantiated, and may also be named in snake case. Other objects pass through."""
    found = identifier
    if isinstance(identifier, dict):
        found = deserialize_among(kind, identifier)
    elif isinstance(identifier, str):
        ours = built_ins(kind)
        table = {snake_case(name): thing for name, thing in ours.items()} | ours
        found = custom_objects_in_scope().get(identifier, table.get(identifier))
        if found is None:
            raise unknown_name(what, identifier, (name for name in table if name.islower()))
    return found() if isinstance(found, type) else found


def identified_callable(kind: str, what: str, identifier: Any) -> Any:
    found = identified(kind, what, identifier)
    if not callable(found):
        raise ValueError(
            f"Expected the {what} as a name, an object of crosstrain.{kind} or a function, "
            f"got {identifier!r}."
        )
    return found


def deserializer(kind: str) -> Callable[..., Any]:
    """The `deserialize` of a public module."""

    def from_config(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
        """The object of a config or a name. `custom_objects` maps names to your own classes."""
        if isinstance(config, str):
            return (custom_objects or {}).get(config) or identified(kind, "name", config)
        return deserialize_among(kind, config, custom_objects)

    return from_config
