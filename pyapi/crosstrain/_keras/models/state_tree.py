"""A model's variables as nested dicts, by their paths."""

from collections.abc import Iterator, Mapping
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.dtypes import standard_array
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks
from crosstrain._keras.names import look_up
from crosstrain._training.randomness import SeedGenerator

_GROUPS = (
    "trainable_variables",
    "non_trainable_variables",
    "optimizer_variables",
    "metrics_variables",
)


def _paths(model: Any) -> dict[Variable, str]:
    """A weight's own path lacks the layers around its layer, which tell two attentions apart."""
    found: dict[Variable, str] = {}

    def walk(layer: Any, prefix: str, seen: set[int]) -> None:
        for weight in layer._own_weights():
            found.setdefault(weight, prefix + weight.name)
        for number, generator in enumerate(layer._held(SeedGenerator) if prefix else ()):
            for variable in generator.variables:
                found.setdefault(variable, f"{prefix}{generator.name}_{number}/{variable.name}")
        for inner in layer._sublayers():
            if id(inner) not in seen:
                seen.add(id(inner))
                walk(inner, f"{prefix}{inner.name}/", seen)

    walk(model, "", {id(model)})
    return found


def _groups(model: Any) -> dict[str, dict[str, Variable]]:
    paths = _paths(model)
    own = [x for x in model._held(SeedGenerator) if x is not model._shuffling]
    for number, generator in enumerate(own):
        paths |= {x: f"{generator.name}_{number}/{x.name}" for x in generator.variables}
    fixed = [x for x in model.non_trainable_variables if x in paths]
    slots = [x for optimizer in model._optimizers().values() for x in optimizer.variables]
    members = model.trainable_variables, fixed, slots, model.metrics_variables
    groups: dict[str, dict[str, Variable]] = {}
    for group, variables in zip(_GROUPS, members, strict=True):
        named = groups[group] = {}
        for variable in variables:
            path = stem = paths.get(variable) or getattr(variable, "path", variable.name)
            repeats = 0
            while path in named:
                repeats += 1
                path = f"{stem}_{repeats}"
            named[path] = variable
    return groups


def state_tree_of(model: Any, value_format: str) -> dict[str, Any]:
    checks.choice("get_state_tree", "value_format", value_format, ("backend_tensor", "numpy_array"))
    whole: dict[str, Any] = {group: {} for group in _GROUPS}
    for group, variables in _groups(model).items():
        for path, variable in variables.items():
            *folders, name = path.split("/")
            place = whole[group]
            for folder in folders:
                place = place.setdefault(folder, {})
            is_array = value_format == "numpy_array" or variable.dtype == "float64"
            place[name] = variable.numpy() if is_array else ops.as_tensor(variable)
    return whole


def assign_state_tree(model: Any, state: Mapping[str, Any]) -> None:
    optimizer, slots = model.optimizer, dict(_leaves(state.get("optimizer_variables", {})))
    if optimizer is not None and not optimizer.built and len(slots) > len(optimizer.variables):
        optimizer.build(model.trainable_variables)
    groups, assignments = _groups(model), []
    for group, nest in state.items():
        variables = look_up("part of a state tree", group, groups)
        for path, value in _leaves(nest):
            variable = look_up(f"variable, in {group}:", path, variables)
            array = standard_array(value, f"set_state_tree: '{path}'", variable.dtype)
            variable._check_shape(array.shape)
            assignments.append((variable, array))
    for variable, array in assignments:
        variable.assign(array)


def _leaves(nest: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in nest.items():
        if isinstance(item, Mapping):
            yield from _leaves(item, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", item
