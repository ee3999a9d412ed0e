"""Computes tensors on the spot. A graph of a structure that was seen before reuses its plan."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import runtime
from crosstrain._graph.ops.batches import Samples
from crosstrain._graph.structure import structure
from crosstrain._graph.tensor import Constant, Placeholder, Snapshot, Tensor, ancestors
from crosstrain._graph.trace import Effects, current_effects, trace, unknown_while_tracing
from crosstrain._graph.variable import Variable
from crosstrain._plan import residents
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Device

_MOST_PLANS = 64
_LARGEST_KEPT_ARENA = 1 << 26


class _Evaluated:
    """The tensors whose values are at hand."""

    def __contains__(self, tensor: Any) -> bool:
        return tensor._value is not None


class Prepared(NamedTuple):
    plan: Plan
    sources: dict[Placeholder, Tensor]  # the leaf that each of the plan's inputs stands for

    def feeds(self, given: Mapping[Any, Any]) -> dict[Placeholder, Any]:
        """`given` has the values of the graph's own placeholders."""
        return {x: given[s] if s in given else _array_of(s) for x, s in self.sources.items()}


def _array_of(leaf: Tensor) -> Any:
    if isinstance(leaf, residents.Resident):
        return residents.on_device(leaf, leaf.name)
    if isinstance(leaf, Snapshot) and leaf._value is None:
        return _array_of(leaf.variable)
    constant = leaf if leaf._value is None else leaf._value
    assert isinstance(constant, Constant)
    return constant.array


class PlanCache:
    """The least recently used plan makes way for a new one. Arrays are inputs, never constants."""

    def __init__(self) -> None:
        self._plans: OrderedDict[Hashable, tuple[Plan, list[Placeholder], Any]] = OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PlanCache, ()

    def prepare(
        self, outputs: Sequence[Tensor], effects: Effects, workspace: Workspace
    ) -> Prepared:
        """Hold the device's lock from here until the plan has run."""
        fed: list[Tensor] = []
        variables: dict[Tensor, Tensor] = {}

        def describe(leaf: Tensor) -> Hashable:
            if (variable := _variable_behind(leaf)) is not None:
                variables[leaf] = variable
                return id(variable)
            fed.append(leaf)
            return leaf.shape, leaf.dtype

        targets = [*effects.assignments, *(total for total, _ in effects.totals)]
        graph = structure([*outputs, *effects.tensors], _Evaluated(), describe)
        key = workspace, graph, len(outputs), *map(id, targets)
        if key not in self._plans:
            inputs = [Placeholder(x.shape, x.dtype) for x in fed]
            replacements = variables | dict(zip(fed, inputs, strict=True))
            plan = Plan(outputs, effects, workspace, replacements=replacements)
            # It holds the variables, so that no others take their ids.
            self._plans[key] = plan, inputs, (targets, list(variables.values()))
            if len(self._plans) > _MOST_PLANS:
                self._plans.popitem(last=False)
        self._plans.move_to_end(key)
        plan, inputs, _ = self._plans[key]
        return Prepared(plan, dict(zip(inputs, fed, strict=True)))


def _variable_behind(leaf: Tensor) -> Variable | None:
    """The variable whose memory holds the leaf's value now."""
    variable = leaf.variable if isinstance(leaf, Snapshot) and leaf._value is None else leaf
    if isinstance(variable, Variable) and not isinstance(variable, residents.Resident):
        return variable
    return None


@functools.lru_cache(4)
def _shared(device: Device) -> tuple[Workspace, PlanCache]:
    return Workspace(device), PlanCache()


def run_once(outputs: Sequence[Tensor], effects: Effects) -> list[NDArray[Any]]:
    workspace, cache = _shared(Workspace().device)
    with workspace.device.lock:
        leaves = [x for x in ancestors([*outputs, *effects.tensors], _Evaluated()) if not x.node]
        is_tracing = (outer := current_effects()) is not None and not outer.is_eager
        for leaf in leaves:
            if isinstance(leaf, Placeholder | Samples) or (
                is_tracing and isinstance(leaf, Variable)
            ):
                raise unknown_while_tracing("a tensor")
        variables = [*effects.assignments, *(total for total, _ in effects.totals)]
        variables += [v for x in leaves if (v := _variable_behind(x)) is not None]
        if variables:  # the plan holds them, so it must go when they do
            largest = max(variables, key=lambda variable: variable.size)
            cache = vars(largest).setdefault("_eager_plans", PlanCache())
        prepared = cache.prepare(outputs, effects, workspace)
        try:
            feeds = prepared.feeds({})
            if all(isinstance(x, np.ndarray) for x in feeds.values()):
                return prepared.plan(feeds)
            residents.execute(prepared.plan, feeds)
            return prepared.plan.results()
        finally:
            workspace.release_beyond(_LARGEST_KEPT_ARENA)


@contextlib.contextmanager
def as_one_step() -> Iterator[list[Any]]:
    """Trace the block, then run it once; inside a trace, only add to that one.

    Tensors that the block puts in the list are replaced by their values, if it is run.
    """
    outputs: list[Any] = []
    if current_effects() is not None:
        yield outputs
        return
    with trace() as effects:
        yield outputs
    outputs[:] = run_once(outputs, effects)


class _Runtime:
    assign = staticmethod(residents.assign)
    dlpack_device = staticmethod(residents.device_of)
    lend = staticmethod(residents.lend)

    def evaluate(self, tensor: Tensor) -> NDArray[Any]:
        return run_once([tensor], Effects())[0]

    def download(self, array: Any, where: str) -> NDArray[Any]:
        return np.asarray(residents.on_device(array, where))


runtime.provide(_Runtime())
