"""Finds the weights, sublayers and metrics among a layer's attributes."""

import itertools
import sys
from collections import deque
from collections.abc import Iterator
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from crosstrain._graph.trace import current_effects
from crosstrain._graph.variable import Variable
from crosstrain._keras.config import Configurable, is_ours
from crosstrain._keras.engine.weight import Weight
from crosstrain._training.randomness import SeedGenerator

_Kind = TypeVar("_Kind")
_CONTAINERS = (list, tuple, dict, deque, set, frozenset)
_PLAIN = frozenset({str, int, float, bool, type(None), FunctionType})  # the quickest to pass over
_ENGINE = "crosstrain._keras.engine.", "crosstrain._keras.models."
_LONGEST_FOLLOWED = 256  # of the containers whose items a fingerprint holds
_clock = itertools.count()
_BOOKKEEPING = frozenset(
    {
        "_arguments",
        "_assigned_at",
        "_calls",
        "_losses",
        "_eager_plans",
        "_build_shapes",
        "_output_shapes",
    }
)
_FREEZING = frozenset({"trainable", "_trainable"})  # followed by value, in `_fingerprint`


class Stateful(Configurable):
    """Owns the variables, and the other Stateful objects, in its attributes and their lists."""

    # Attributes that hold no state of this object's, and that no traced step depends on.
    _untracked: frozenset[str] = _BOOKKEEPING
    _revision = 0
    _trainable = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls)
        vars(self).update(_created_at=next(_clock), _assigned_at={})
        return self

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not is_ours(cls):
            for name in vars(cls):
                cls._refuse_if_reserved(name)

    @classmethod
    def _refuse_if_reserved(cls, name: str) -> None:
        """A user's subclass that takes one of the engine's private names would break it quietly."""
        if not name.startswith("_") or name.startswith(("__", "_abc")) or name in _FREEZING:
            return
        bases = [base for base in cls.__mro__ if base.__module__.startswith(_ENGINE)]
        declared = (*cls._untracked, *(n for b in bases for n in (*vars(b), *b.__annotations__)))
        if name in declared:
            raise AttributeError(
                f"{cls.__name__}: crosstrain uses the name '{name}' itself. Rename yours."
            )

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") and not is_ours(type(self)):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not caller.startswith("crosstrain."):
                self._refuse_if_reserved(name)
        if name not in self._untracked and name not in _FREEZING:
            value = self._take_setting(name, value)
            vars(self)["_assigned_at"][name] = next(_clock)
            if current_effects() is None:
                vars(self)["_revision"] = self._revision + 1  # cached plans may now be wrong
        super().__setattr__(name, value)

    def _take_setting(self, name: str, value: Any) -> Any:
        """What an attribute holds once it is set to the value."""
        return value

    def _held(self, kind: type[_Kind]) -> list[_Kind]:
        """In the order that they were attached. A list may have grown since it was set."""
        found: dict[int, tuple[int, _Kind]] = {}
        holders = (*_CONTAINERS, kind)
        for name, value in list(vars(self).items()):
            if (
                type(value) not in _PLAIN
                and name not in self._untracked
                and isinstance(value, holders)
            ):
                assigned_at = vars(self)["_assigned_at"].get(name, 0)
                for item in instances(value, kind):
                    attached_at = max(assigned_at, getattr(item, "_created_at", 0))
                    if id(item) not in found or attached_at < found[id(item)][0]:
                        found[id(item)] = attached_at, item
        return [item for _, item in sorted(found.values(), key=lambda pair: pair[0])]

    def _sublayers(self) -> list[Any]:
        return self._held(Stateful)

    def _family(self) -> list[Any]:
        """This object and all below it, each once, parents first."""
        found: dict[int, Any] = {}
        stack = [self]
        while stack:
            member = stack.pop()
            if id(member) not in found:
                found[id(member)] = member
                stack += reversed(member._sublayers())
        return list(found.values())

    def _own_weights(self) -> list[Weight]:
        return sorted(self._held(Weight), key=lambda weight: not weight._is_parameter)

    def _containers(self) -> Iterator[Any]:
        for name, value in list(vars(self).items()):
            if type(value) in (list, dict, set) and name not in self._untracked:
                yield value

    def _fingerprint(self) -> tuple[Any, ...]:
        """Differs whenever a traced step of this object may have to change.

        Its second part says what is frozen. That is apart because it returns to earlier values: a
        GAN freezes and thaws its critic on every step.
        """
        revisions, freezing = [], []
        for member in self._family():
            weights = member._own_weights()
            revisions.append((id(member), member._revision, *(w._revision for w in weights)))
            revisions += [_contents(value) for value in member._containers()]
            freezing += [member._trainable, *(weight.trainable for weight in weights)]
        return tuple(revisions), tuple(freezing)

    @property
    def weights(self) -> list[Weight]:
        """Its own, trainable ones first, and then those of its sublayers."""
        return list(dict.fromkeys(w for member in self._family() for w in member._own_weights()))

    @property
    def trainable_weights(self) -> list[Weight]:
        """Those of `weights` that training changes."""
        return [weight for weight in self.weights if weight.trainable] if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Weight]:
        """The frozen ones of `weights`, and state such as moving averages."""
        return [weight for weight in self.weights if not (weight.trainable and self.trainable)]

    @property
    def variables(self) -> list[Variable]:
        """The weights, then the state of the random generators."""
        generators = [each for member in self._family() for each in member._held(SeedGenerator)]
        seeds = (variable for generator in generators for variable in generator.variables)
        return list(dict.fromkeys([*self.weights, *seeds]))

    @property
    def trainable_variables(self) -> list[Weight]:
        """The same as `trainable_weights`."""
        return self.trainable_weights

    @property
    def non_trainable_variables(self) -> list[Variable]:
        """`non_trainable_weights`, then the state of the random generators."""
        return [v for v in self.variables if not (v.trainable and self.trainable)]

    @property
    def metrics(self) -> list[Any]:
        """The metrics among its attributes, and among those of its sublayers."""
        held = (x for member in self._family() for x in member._held(Configurable))
        return list({id(x): x for x in held if getattr(x, "_kind", "") == "metrics"}.values())

    @property
    def metrics_variables(self) -> list[Variable]:
        """The state of its `metrics`."""
        return list(dict.fromkeys(x for metric in self.metrics for x in metric.variables))

    @property
    def trainable(self) -> bool:
        """Set it to False to freeze the weights, those of the sublayers too."""
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for member in self._family():
            member._trainable = bool(value)
            for weight in member._own_weights():
                weight.trainable = bool(value) and weight._is_parameter


def _contents(value: Any) -> Any:
    if not isinstance(value, _CONTAINERS):
        return repr(value) if isinstance(value, str | int | float | np.generic) else id(value)
    items = value.items() if isinstance(value, dict) else value
    return tuple(map(_contents, items)) if len(value) <= _LONGEST_FOLLOWED else len(value)


def instances(value: Any, kind: type[_Kind]) -> Iterator[_Kind]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, _CONTAINERS):
        if isinstance(value, (set, frozenset)):
            value = sorted(value, key=lambda item: getattr(item, "_created_at", 0))
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in _PLAIN:
                yield from instances(item, kind)
