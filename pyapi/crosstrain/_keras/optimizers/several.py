"""Gives different weights to different optimizers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._keras.config import Configurable, nested_config
from crosstrain._keras.optimizers.optimizer import Optimizer
from crosstrain._keras.optimizers.state import path_of
from crosstrain._training.loss_scaling import only_if


def _plain(optimizer: Any, where: str) -> Optimizer:
    if not isinstance(optimizer, Optimizer) or optimizer._rules != [optimizer]:
        raise ValueError(
            f"{where}: expected an optimizer that holds no others, such as Adam, got "
            f"{optimizer!r}. Put a LossScaleOptimizer around the whole MultiOptimizer."
        )
    return optimizer


class OptimizerMap(Configurable, MutableMapping[str, Optimizer]):
    """A dict from regular expressions to optimizers. Called on a weight, it gives the weight's.

    Args:
        default_optimizer: for the weights whose `path` no expression matches as a whole.
        optimizer_map: the first entries.
    """

    _kind = "optimizers"

    def __init__(
        self, default_optimizer: Optimizer, optimizer_map: Mapping[str, Optimizer] | None = None
    ) -> None:
        self.default_optimizer = _plain(default_optimizer, "OptimizerMap")
        self._entries: dict[str, Optimizer] = {}
        self.update(optimizer_map or {})

    def __call__(self, variable: Variable) -> Optimizer:
        """The optimizer for a weight."""
        return self[path_of(variable)]

    def __getitem__(self, path: str) -> Optimizer:
        found = [path] if path in self else [x for x in self if re.fullmatch(x, path)]
        if len(found) > 1:
            raise ValueError(f"OptimizerMap: expected one pattern to match '{path}', got {found}.")
        return self._entries[found[0]] if found else self.default_optimizer

    def __setitem__(self, pattern: str, optimizer: Optimizer) -> None:
        try:
            re.compile(pattern)
        except (re.error, TypeError) as error:
            raise ValueError(
                f"OptimizerMap: expected a regular expression, got {pattern!r} ({error})."
            ) from None
        if pattern in self:
            raise ValueError(
                f"OptimizerMap: '{pattern}' has an optimizer already. Delete it first."
            )
        self._entries[pattern] = _plain(optimizer, "OptimizerMap")

    def __contains__(self, pattern: object) -> bool:
        return pattern in self._entries

    def __delitem__(self, pattern: str) -> None:
        del self._entries[pattern]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def get_config(self) -> dict[str, Any]:
        return nested_config(
            dict(default_optimizer=self.default_optimizer, optimizer_map=self._entries)
        )


class MultiOptimizer(Optimizer):
    """Updates each weight with the optimizer that is chosen for it, all in one step.

    It has no learning rate of its own. The callbacks that change one change each of `optimizers`.

    Args:
        optimizer_map: an `OptimizerMap`, or a function from a weight to its optimizer.
        loss_scale_factor: takes the place of the inner optimizers' own.

    >>> slow, fast = keras.optimizers.SGD(0.001), keras.optimizers.Adam(0.01)
    >>> table = keras.optimizers.OptimizerMap(slow, {"head/.*": fast})
    >>> both = keras.optimizers.MultiOptimizer(table)
    >>> model = keras.Sequential([layers.Dense(4), layers.Dense(1, name="head")])
    >>> model.compile(both, "mse")
    >>> _ = model.fit(np.ones((4, 2)), np.ones(4), verbose=0)
    >>> int(slow.iterations), int(fast.iterations)
    (1, 1)
    """

    def __init__(
        self,
        optimizer_map: Callable[[Variable], Optimizer],
        loss_scale_factor: float | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(0.0, loss_scale_factor=loss_scale_factor, name=name)
        if not callable(optimizer_map):
            raise TypeError(
                f"MultiOptimizer: expected an OptimizerMap or a function, got {optimizer_map!r}."
            )
        self._choose = optimizer_map
        self._chosen: dict[Variable, Optimizer] = {}

    @property
    def optimizers(self) -> list[Optimizer]:
        """The inner ones. Those of a function are known once it is built."""
        table = self._choose
        listed = (
            [*table.values(), table.default_optimizer] if isinstance(table, OptimizerMap) else []
        )
        return list(dict.fromkeys([*listed, *self._chosen.values()]))

    @property
    def _rules(self) -> list[Optimizer]:
        return self.optimizers

    @property
    def variables(self) -> list[Variable]:
        return [*super().variables, *(x for rule in self._rules for x in rule.variables)]

    @property
    def _settings(self) -> dict[str, Any]:
        return dict(super()._settings, inner=[rule._settings for rule in self._rules])

    @property
    def learning_rate(self) -> Any:
        raise AttributeError("MultiOptimizer: only each of its `optimizers` has a learning rate.")

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        raise AttributeError("MultiOptimizer: set the learning rate of each of its `optimizers`.")

    def build(self, variables: Sequence[Variable]) -> None:
        if self.built:
            return
        self._chosen = {x: _plain(self._choose(x), "MultiOptimizer") for x in variables}
        for rule in self._rules:
            rule.loss_scale_factor = None  # this one undoes the scale
            if own := [x for x in variables if self._chosen[x] is rule]:
                rule.build(own)
        self.use_ema = False  # while the base builds: the averages are the inner optimizers'
        super().build(variables)
        self.use_ema = any(rule.use_ema for rule in self._rules)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        raise ValueError("MultiOptimizer: call exclude_from_weight_decay() on its `optimizers`.")

    def _step(self, pairs: list[tuple[Tensor, Variable]], scale: Tensor | None = None) -> None:
        for rule in self._rules:
            if own := self._unscaled([pair for pair in pairs if self._chosen[pair[1]] is rule]):
                rule._step(own, scale)
        with only_if(None if scale is None else scale != 0.0):
            self._iterations.assign_add(1)

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        variables = list(var_list)
        for rule in self._rules:
            rule.finalize_variable_values(variables)
