"""Trades time for memory: the backward pass computes again what the forward pass did not keep."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, ParamSpec, Self

from crosstrain._graph.dtypes import is_float
from crosstrain._graph.extents import surely
from crosstrain._graph.ops.recomputation import recomputing
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import is_exporting
from crosstrain._keras import checks, tree

_Arguments = ParamSpec("_Arguments")
_MODES = "full", "activations", "larger_than", "list_of_layers", None


def remat(f: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    """Wrap a function of tensors, so that its inner values are computed again for the gradients.

    Only its inputs stay in memory. Results and gradients are the same, dropout's included.

    Args:
        f: a function or a layer.
    """

    @functools.wraps(f, updated=())
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        return _recomputed(lambda: f(*args, **kwargs), lambda outputs: True)

    return wrapper


def _recomputed(run: Callable[[], Any], is_worth_it: Callable[[list[Tensor]], bool]) -> Any:
    finish = recomputing()
    outputs = run()
    flat = tree.flatten(outputs)
    places = [
        i for i, x in enumerate(flat) if isinstance(x, Tensor) and x.node and is_float(x.dtype)
    ]
    results = [flat[place] for place in places]
    if is_exporting() or not results or not is_worth_it(results):
        return outputs
    for place, result in zip(places, finish(results), strict=True):
        result._keras_mask, flat[place] = flat[place]._keras_mask, result
    return tree.pack(outputs, flat)


class RematScope:
    """Applies `remat` to the layers that are made, or connected, inside a `with` block.

    Args:
        mode: "full" takes every layer, "activations" those that have an activation, "larger_than"
            those with a large output, "list_of_layers" those that are named, and None no layer.
        output_size_threshold: for "larger_than", the elements that an output must exceed.
        layer_names: for "list_of_layers".
    """

    def __init__(
        self,
        mode: str | None = "full",
        output_size_threshold: int = 1024,
        layer_names: Sequence[str] | None = None,
    ) -> None:
        self.mode = checks.choice(self, "mode", mode, _MODES)
        self.output_size_threshold = output_size_threshold
        self.layer_names = list(layer_names or ())
        if mode == "list_of_layers" and (not layer_names or isinstance(layer_names, str)):
            raise ValueError(f"RematScope: expected a list of layer_names, got {layer_names!r}.")

    def __enter__(self) -> Self:
        _scopes.set((*_scopes.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _scopes.set(_scopes.get()[:-1])

    def _run(self, layer: Any, call: Callable[[], Any]) -> Any:
        """Of layers inside one another, only the outermost is wrapped."""
        activation = getattr(getattr(layer, "activation", None), "__name__", "linear")
        chosen = dict(
            activations=activation != "linear", list_of_layers=layer.name in self.layer_names
        )
        if _is_inside.get() or self.mode is None or not chosen.get(self.mode, True):
            return call()

        def is_worth_it(outputs: list[Tensor]) -> bool:
            size = sum(x.size for x in outputs)
            return self.mode != "larger_than" or surely(lambda: size > self.output_size_threshold)

        token = _is_inside.set(self.mode != "larger_than")
        try:
            return _recomputed(call, is_worth_it)
        finally:
            _is_inside.reset(token)


_scopes: ContextVar[tuple[RematScope, ...]] = ContextVar("remat_scopes", default=())
_is_inside: ContextVar[bool] = ContextVar("is_rematerialised", default=False)


def current_scope() -> RematScope | None:
    return next(reversed(_scopes.get()), None)
