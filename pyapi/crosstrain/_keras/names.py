"""Default names, and finding things by name."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

_Found = TypeVar("_Found")
_taken: Counter[str] = Counter()
_prefix: ContextVar[str] = ContextVar("name_scope", default="")


def snake_case(name: str) -> str:
    """Keras's spelling: Conv2D is conv2d, and ReLU is re_lu."""
    name = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W+", "", name))
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower()


def automatic_name(class_name: str) -> str:
    stem = snake_case(class_name)
    _taken[stem] += 1
    return stem if _taken[stem] == 1 else f"{stem}_{_taken[stem] - 1}"


def reset_names() -> None:
    _taken.clear()


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[None]:
    """The `path` of each variable that is made inside starts with this name.

    >>> with keras.name_scope("encoder"):
    ...     keras.Variable(0.0, name="gain").path
    'encoder/gain'
    """
    token = _prefix.set(scoped(checked_name("name_scope", name)) + "/")
    try:
        yield
    finally:
        _prefix.reset(token)


def scoped(name: str) -> str:
    return _prefix.get() + name


def checked_name(where: str, name: Any) -> str:
    if not isinstance(name, str) or "/" in name:
        raise ValueError(f"{where}: expected a name without '/', got {name!r}.")
    return name


def unknown_name(what: str, name: Any, known: Iterable[str]) -> ValueError:
    import difflib

    choices = sorted(known)
    close = [choice for choice in choices if choice.lower() == str(name).lower()]
    close = close or difflib.get_close_matches(str(name), choices, 1)
    fix = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."
    return ValueError(f"Unknown {what} {name!r}. {fix}")


def look_up(what: str, name: str, table: Mapping[str, _Found]) -> _Found:
    if name not in table:
        raise unknown_name(what, name, table)
    return table[name]


def refuse_arguments(where: str, arguments: Mapping[str, Any]) -> None:
    """For the `**kwargs` that are left over."""
    if arguments:
        listed = ", ".join(f"'{name}'" for name in arguments)
        raise TypeError(f"{where}: got the unknown or unsupported argument {listed}. Remove it.")
