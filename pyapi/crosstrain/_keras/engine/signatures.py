"""Matches a layer's arguments to the parameters of its `call` and `build`, as Keras does."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from crosstrain._graph.extents import with_nones
from crosstrain._keras import tree
from crosstrain._keras.engine.eager import mask_of

_Method = TypeVar("_Method", bound=Callable[..., Any])


@functools.lru_cache(maxsize=1024)
def parameters_of(method: Callable[..., Any]) -> tuple[str, ...]:
    """The names of an unbound method's parameters, after `self`."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return tuple(p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))


@functools.lru_cache(maxsize=1024)
def takes_any_keyword(method: Callable[..., Any]) -> bool:
    return any(p.kind == p.VAR_KEYWORD for p in inspect.signature(method).parameters.values())


@functools.lru_cache(maxsize=1024)
def required_of(method: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(method).parameters
    return tuple(x for x in parameters_of(method) if parameters[x].default is parameters[x].empty)


def by_name(
    method: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    return {**dict(zip(parameters_of(method) or ("inputs",), args, strict=False)), **kwargs}


def shapes_of(tensors: Any) -> Any:
    return tree.map_leaves(lambda x: with_nones(x.shape) if hasattr(x, "shape") else None, tensors)


def masks_of(tensors: Any) -> Any:
    """A mask or None for each tensor; or just None if there is no mask at all."""
    masks = tree.map_leaves(mask_of, tensors)
    return masks if any(mask is not None for mask in tree.flatten(masks)) else None


def shape_arguments(method: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """For `build`: the first argument's shape, or for each `x_shape`, that of the argument `x`."""
    names = parameters_of(method)
    if len(names) == 1:
        first = arguments.get(names[0].removesuffix("_shape"), next(iter(arguments.values()), None))
        return {names[0]: shapes_of(first)}
    found = {
        name: shapes_of(arguments[name.removesuffix("_shape")])
        for name in names
        if name.endswith("_shape") and name.removesuffix("_shape") in arguments
    }
    if names and names[0] not in found:
        found[names[0]] = shapes_of(next(iter(arguments.values()), None))
    return found


def check_build(method: Callable[..., Any], shapes: Mapping[str, Any]) -> None:
    for name in required_of(method):
        if name not in shapes:
            raise ValueError(
                f"expected each parameter of build() to be one of call()'s with '_shape' added, "
                f"got '{name}'."
            )


def refusing_a_name_first(method: _Method) -> _Method:
    """Keras 2's add_weight took the name first, and Python's own error would blame `shape=`."""

    @functools.wraps(method)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], str):
            raise TypeError(f"add_weight: expected the shape first, got {args[0]!r}. Write name=.")
        if args and "shape" in kwargs:
            raise TypeError("add_weight: got the shape both by position and by name. Remove one.")
        return method(self, *args, **kwargs)

    return checked  # type: ignore[return-value]
