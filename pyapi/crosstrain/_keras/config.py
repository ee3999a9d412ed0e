"""Objects as plain data, in Keras's notation, and back.

Reading a config never imports or evaluates anything: it can only name what is registered here.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

import numpy as np

from crosstrain._graph.tensor import Constant, Tensor

_Object = TypeVar("_Object", bound=Callable[..., Any])
_Self = TypeVar("_Self", bound="Configurable")

_built_in: dict[tuple[str, str], Any] = {}  # by module, such as "keras.layers", and name
_built_in_names: dict[Any, tuple[str, str]] = {}
_registered: dict[str, Any] = {}
_custom: ContextVar[Mapping[str, Any] | None] = ContextVar("custom_objects", default=None)
# While a model is saved, each object's number by its id; while it is loaded, each by its number.
_shared: ContextVar[dict[int, Any] | None] = ContextVar("shared_objects", default=None)
_met: ContextVar[dict[str, Any] | None] = ContextVar("users_objects", default=None)


@contextlib.contextmanager
def sharing_objects() -> Iterator[dict[str, Any]]:
    """Inside, an object that occurs twice in a config is one object again when it is read.

    Yields a dict that gathers the `custom_objects` needed to read what is serialized inside.
    """
    met: dict[str, Any] = {}
    tokens = _shared.set({}), _met.set(met)
    try:
        yield met
    finally:
        _shared.reset(tokens[0])
        _met.reset(tokens[1])


def is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("crosstrain.")


def built_in(kind: str, name: str | None = None) -> Callable[[_Object], _Object]:
    """Let configs name a function as keras.`kind`.`name`. Classes register themselves."""

    def register(thing: _Object) -> _Object:
        key = f"keras.{kind}", name or thing.__name__
        _built_in[key] = thing
        _built_in_names.setdefault(thing, key)
        return thing

    return register


def built_ins(kind: str) -> dict[str, Any]:
    return {name: thing for (module, name), thing in _built_in.items() if module == f"keras.{kind}"}


def register_keras_serializable(
    package: str = "Custom", name: str | None = None
) -> Callable[[_Object], _Object]:
    """Let saved models that use this class or function load without `custom_objects`.

    It is a decorator, which registers it as "package>name".
    """

    def register(thing: _Object) -> _Object:
        _registered[f"{package}>{name or thing.__name__}"] = thing
        return thing

    return register


@contextlib.contextmanager
def custom_object_scope(custom_objects: Mapping[str, Any] | None) -> Iterator[None]:
    """Inside it, configs and files may name the classes and functions of this dict."""
    token = _custom.set({**(_custom.get() or {}), **(custom_objects or {})})
    try:
        yield
    finally:
        _custom.reset(token)


def get_custom_objects() -> dict[str, Any]:
    """The registry of users' classes and functions, by name. Changes to it count everywhere."""
    return _registered


def get_registered_name(obj: Any) -> str:
    """The "package>name" under which a class or a function is registered, or else its own name."""
    return next((name for name, x in _registered.items() if x is obj), None) or str(obj.__name__)


def get_registered_object(
    name: str,
    custom_objects: Mapping[str, Any] | None = None,
    module_objects: Mapping[str, Any] | None = None,
) -> Any:
    """What a name means in the registry and open scopes, or else in the two dicts; or None."""
    return {**(module_objects or {}), **(custom_objects or {}), **custom_objects_in_scope()}.get(
        name
    )


def custom_objects_in_scope() -> dict[str, Any]:
    return {**_registered, **(_custom.get() or {})}


class Configurable:
    """Remembers the arguments of its constructor, which makes `get_config` automatic."""

    _kind: ClassVar[str]  # the Keras module of the family, such as "layers"
    _arguments: dict[type, dict[str, Any]]  # for each constructor that ran

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _remembering(cls, cls.__init__)  # type: ignore[method-assign]
        if is_ours(cls) and not cls.__name__.startswith("_") and hasattr(cls, "_kind"):
            built_in(cls._kind)(cls)

    def get_config(self) -> dict[str, Any]:
        """Its constructor's arguments, as plain data. A subclass seldom needs to define this."""
        # A user's own `get_config` adds to that of the nearest class of ours.
        is_automatic = is_ours(type(self).get_config)
        for owner, arguments in vars(self).get("_arguments", {}).items():
            if is_automatic or is_ours(owner):
                for name in (name for name in arguments if name.startswith("*")):
                    raise TypeError(
                        f"{type(self).__name__}: a config cannot hold {name}. Pass the arguments "
                        "by name, or define get_config() and from_config()."
                    )
                encode = _argument_config if is_ours(owner) else nested_config
                return {name: encode(value) for name, value in arguments.items()}
        return {}

    @classmethod
    def from_config(cls: type[_Self], config: Mapping[str, Any]) -> _Self:
        """A new object from what `get_config` gave."""
        return cls(**{name: deserialize(value) for name, value in config.items()})


def _remembering(owner: type, constructor: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(constructor)

    @functools.wraps(constructor)
    def construct(self: Configurable, *args: Any, **kwargs: Any) -> None:
        try:
            bound = signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}.") from None
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind == inspect.Parameter.VAR_KEYWORD:
                arguments.update(value)
            elif kind != inspect.Parameter.VAR_POSITIONAL:
                arguments[name] = value
            elif value:
                arguments[f"*{name}"] = value
        vars(self).setdefault("_arguments", {}).setdefault(owner, arguments)
        constructor(self, *args, **kwargs)

    return construct


class _FunctionConfig(dict[str, Any]):
    """Names a user's function, for JSON, and also holds it, for a `from_config` in this process."""

    function: Any


def _argument_config(value: Any) -> Any:
    if not inspect.isfunction(value) or is_ours(value):
        return nested_config(value)
    with sharing_objects():  # apart, so that a saved model counts its lambdas only once
        config = _FunctionConfig(serialize(value))
    config.function = value
    return config


def nested_config(value: Any) -> Any:
    """Objects become their configs; plain data, and whatever has no config, stays as it is."""
    if type(value) in (list, tuple):
        return type(value)(map(nested_config, value))
    if type(value) is dict:
        return {key: nested_config(item) for key, item in value.items()}
    is_function = inspect.isfunction(value) and is_ours(value)
    is_array = isinstance(value, np.ndarray | np.generic | Constant) or (
        isinstance(value, Tensor) and bool(value.node)
    )
    is_known = (
        isinstance(value, Configurable) or type(value) in _built_in_names or is_function or is_array
    )
    return serialize(value) if is_known else value


def serialize(value: Any, /) -> Any:
    """The value as data that JSON can hold."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, list):
        return [serialize(item) for item in value]
    if isinstance(value, _FunctionConfig):
        return serialize(value.function)
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: serialize(item) for key, item in value.items()}
        return _tagged("__dict__", items=serialize([list(pair) for pair in value.items()]))
    if isinstance(value, tuple | range):
        return _tagged("__tuple__", value=serialize(list(value)))
    if isinstance(value, slice):
        return _tagged(
            "__slice__", **serialize(dict(start=value.start, stop=value.stop, step=value.step))
        )
    if value is Ellipsis:
        return _tagged("__ellipsis__")
    if isinstance(value, np.ndarray | Constant) or (isinstance(value, Tensor) and value.node):
        array = np.asarray(value)
        return _tagged("__numpy__", value=array.tolist(), dtype=array.dtype.name)
    if isinstance(value, np.dtype) or (isinstance(value, type) and value in _NUMBER_TYPES):
        return np.dtype(value).name
    if inspect.isfunction(value):
        module, name, registered = _identity(value)
        return dict(module=module, class_name="function", config=name, registered_name=registered)
    if hasattr(value, "get_config") and not isinstance(value, type):
        module, name, registered = _identity(type(value))
        config = serialize(value.get_config())
        entry = dict(module=module, class_name=name, config=config, registered_name=registered)
        if (shared := _shared.get()) is not None:
            # Holding the object keeps its id from being given to another.
            entry["shared_object_id"] = shared.setdefault(id(value), (len(shared), value))[0]
        return entry
    raise TypeError(
        f"Expected plain data, arrays, named functions or objects with get_config() in a config, "
        f"got {value!r}. Give the object that holds it a get_config() and a from_config()."
    )


_NUMBER_TYPES = (bool, int, float, np.bool_, np.uint8, np.int32, np.int64, np.float32, np.float64)


def _tagged(tag: str, **config: Any) -> dict[str, Any]:
    return {"class_name": tag, "config": config}


def _identity(thing: Any) -> tuple[str | None, str, str | None]:
    if thing in _built_in_names:
        return *_built_in_names[thing], None
    for registered, other in _registered.items():
        if other is thing:
            return None, thing.__name__, registered
    name, met, repeats = thing.__name__, _met.get(), 0
    # Two lambdas, or two closures from one factory, share a name but must not load as one.
    while met is not None and not _are_alike(met.setdefault(name, thing), thing):
        repeats += 1
        name = f"{thing.__name__}_{repeats}"
    return None, name, name


def _are_alike(first: Any, second: Any) -> bool:
    """Classes of one name are, as when a notebook's cell is run again."""
    if first is second or not (inspect.isfunction(first) and inspect.isfunction(second)):
        return type(first) is type(second)
    holds_values = any(f.__closure__ or f.__defaults__ or f.__kwdefaults__ for f in (first, second))
    return first.__code__ is second.__code__ and not holds_values


_DECODERS: dict[str, Callable[..., Any]] = {
    "__tuple__": lambda value: tuple(value),
    "__dict__": lambda items: dict(items),
    "__slice__": lambda start, stop, step: slice(start, stop, step),
    "__ellipsis__": lambda: Ellipsis,
    "__numpy__": lambda value, dtype: np.array(value, dtype),
}


def deserialize(
    config: Any, custom_objects: Mapping[str, Any] | None = None, safe_mode: bool = True
) -> Any:
    """The object that a config describes. `custom_objects` maps names to your own classes.

    `safe_mode` changes nothing, since no code in a config is ever run.
    """
    return deserialize_among("", config, custom_objects)


def deserialize_among(
    kind: str, config: Any, custom_objects: Mapping[str, Any] | None = None
) -> Any:
    """`kind` is the family to search for a config without a module."""
    with custom_object_scope(custom_objects):
        return _decode(config, kind, with_objects=True)


def _decode(config: Any, kind: str, with_objects: bool) -> Any:
    if type(config) in (list, tuple):
        return type(config)(_decode(item, kind, with_objects) for item in config)
    if not isinstance(config, dict):
        return config
    if isinstance(config, _FunctionConfig):
        return config.function
    name, inner = config.get("class_name"), config.get("config")
    if not isinstance(name, str) or inner is None:
        return {key: _decode(item, kind, with_objects) for key, item in config.items()}
    if name in _DECODERS:
        return _DECODERS[name](**_decode(inner, kind, with_objects))
    if name == "function":
        return _find(config, inner, kind)
    if not with_objects:
        return config  # `from_config` decides what to do with the objects among its arguments
    found = _find(config, name, kind)
    if not (isinstance(found, type) and hasattr(found, "from_config") and isinstance(inner, dict)):
        raise ValueError(f"Expected '{name}' to be a class with from_config(), and a dict for it.")
    shared, number = _shared.get(), config.get("shared_object_id")
    if shared is None or number is None:
        shared, number = {}, 0
    if number not in shared:
        arguments = {key: _decode(x, "", with_objects=False) for key, x in inner.items()}
        shared[number] = found.from_config(arguments)
    return shared[number]


def _find(config: Mapping[str, Any], name: str, kind: str) -> Any:
    custom, module = custom_objects_in_scope(), config.get("module", "")
    registered = config.get("registered_name")
    if registered is None and (module, name) in _built_in:
        return _built_in[module, name]
    for key in (registered, name):
        if key in custom:
            return custom[key]
    if registered is None:
        ours = built_ins(kind)
        any_case = {key.lower(): thing for key, thing in ours.items() if kind == "optimizers"}
        if found := ours.get(name) or any_case.get(name.lower()):
            return found
    if name.startswith("<lambda>"):
        raise ValueError(
            "The model holds a lambda, and files never hold code. Pass it as custom_objects="
            f"{{'{name}': function}}, or build the model in code and call load_weights()."
        )
    raise ValueError(
        f"Unknown class or function '{registered or name}'. If it is yours, pass custom_objects="
        f"{{'{name}': {name}}}, or decorate it with @saving.register_keras_serializable()."
    )
