"""TensorFlow's way to ask for gradients. The graph is always there, so a tape only marks a span."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Self

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.ops.autodiff import backpropagate
from crosstrain._graph.ops.leaves import Alias, Fill, Read
from crosstrain._graph.ops.views import Reshape
from crosstrain._graph.tensor import Node, Tensor, ancestors
from crosstrain._graph.trace import Effects, current_effects, trace, untraced
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks, tree
from crosstrain._plan.eager import run_once
from crosstrain._training.shard import over_whole_batch

_eager_effects: ContextVar[Effects | None] = ContextVar("eager_tape", default=None)


class GradientTape:
    """Records what is computed inside a `with` block, in order to differentiate it.

    It works in `train_step`, in `graph.compile`, and on arrays. Trainable variables are watched
    unless `watch_accessed_variables` is False; any other tensor must be given to `watch`. Only a
    `persistent` tape gives gradients more than once. A gradient that is taken inside another
    tape's block can be differentiated in turn.

    >>> x = ops.convert_to_tensor(3.0)
    >>> with keras.GradientTape() as outer:
    ...     outer.watch(x)
    ...     with keras.GradientTape() as inner:
    ...         inner.watch(x)
    ...         y = x * x * x
    ...     slope = inner.gradient(y, x)
    >>> float(slope), float(outer.gradient(slope, x))
    (27.0, 18.0)
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._is_persistent, self._watches_variables = persistent, watch_accessed_variables
        self._block: contextlib.AbstractContextManager[None] | None = None
        self.reset()

    def __enter__(self) -> Self:
        if self._block:
            raise ValueError("GradientTape: it is recording already. Nest another tape instead.")
        self._block = building_graph()
        self._block.__enter__()
        self._spans.append([_now(), math.inf])
        return self

    def __exit__(self, *error: Any) -> None:
        assert self._block
        block, self._block = self._block, None
        self._spans[-1][1] = _now()
        block.__exit__(*error)

    def reset(self) -> None:
        """Forget what has been recorded and watched."""
        self._spans = [[_now(), math.inf]] if self._block else []  # of the nodes' serials
        self._watched: set[Tensor] = set()
        self._is_used = False

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """What is computed inside this block is a constant to the tape."""
        if not self._block:
            raise RuntimeError("stop_recording: expected to be inside the tape's `with` block.")
        self._spans[-1][1] = _now()
        try:
            yield
        finally:
            self._spans.append([_now(), math.inf])

    def watch(self, tensor: Any) -> None:
        """Follow a tensor or a variable, or a list or a dict of them."""
        for x in _tensors(tensor, "watch"):
            _keep_from_folding(x)
            self._watched.add(x)

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = "none",
    ) -> Any:
        """The gradient of the sum of `target` at each source, nested like `sources`.

        `output_gradients` weights the target's elements. A source without effect gets None, or
        zeros if `unconnected_gradients` is "zero". With several ranks, a variable's gradient is
        that of the target's mean over the whole batch.
        """
        checks.choice("gradient", "unconnected_gradients", unconnected_gradients, ("none", "zero"))
        if self._is_used:
            raise RuntimeError(
                "GradientTape: it has given its gradients. To ask again, pass persistent=True."
            )
        if not self._spans:
            raise RuntimeError("GradientTape: it has recorded nothing. Use it in a `with` block.")
        leaves = _tensors(sources, "gradient")
        with building_graph():
            seeds = _seeds(_tensors(target, "gradient"), output_gradients)
            unrecorded = _Unrecorded(self._spans)
            wanted = [x for x in dict.fromkeys(leaves) if self._follows(x, unrecorded)]
            found = _gradients(seeds, wanted, unrecorded)
        self._is_used = not self._is_persistent
        if unconnected_gradients == "zero":
            found |= {x: ops.full(x.shape, 0, x.dtype) for x in leaves if found.get(x) is None}
        return tree.pack(sources, map(found.get, leaves))

    def _follows(self, source: Tensor, unrecorded: "_Unrecorded") -> bool:
        def is_watched(x: Tensor) -> bool:
            x = x.op.variable if isinstance(x.op, Read) and x not in self._watched else x
            is_weight = isinstance(x, Variable) and x.trainable
            return x in self._watched or (is_weight and self._watches_variables)

        return is_float(source.dtype) and any(map(is_watched, ancestors([source], unrecorded)))


class _Unrecorded:
    """The tensors that a gradient may reach, but not pass."""

    def __init__(self, spans: Sequence[Sequence[float]]) -> None:
        self._spans = spans

    def __contains__(self, x: Any) -> bool:
        return not x.node or not any(start < x.node.serial < end for start, end in self._spans)


def _gradients(
    seeds: Sequence[tuple[Tensor, Tensor]], sources: Sequence[Tensor], boundary: _Unrecorded
) -> dict[Tensor, Tensor | None]:
    def scaled_by(scale: float, chosen: Sequence[Tensor]) -> list[Tensor | None]:
        scaled = seeds if scale == 1 else [(x, seed * scale) for x, seed in seeds]
        return backpropagate(scaled, chosen, boundary)

    return dict(zip(sources, over_whole_batch(scaled_by, sources), strict=True))


def _seeds(targets: Sequence[Tensor], given: Any) -> list[tuple[Tensor, Tensor]]:
    if len(targets) == 1 and not (isinstance(given, list | tuple | dict) and len(given) == 1):
        weights = [given]
    else:
        weights = [None] * len(targets) if given is None else tree.flatten(given)
    if len(weights) != len(targets):
        raise ValueError(
            f"gradient: expected output_gradients for {len(targets)} targets, got {len(weights)}."
        )
    return [
        (x, ops.broadcast_to(ops.as_float(1.0 if weight is None else weight), x.shape))
        for x, weight in zip(targets, weights, strict=True)
        if is_float(x.dtype)
    ]


def _tensors(nest: Any, where: str) -> list[Tensor]:
    leaves = tree.flatten(nest)
    for x in leaves:
        if not isinstance(x, Tensor):
            raise TypeError(
                f"{where}: expected tensors or variables, got {type(x).__name__}. Turn an array "
                "into a tensor with ops.convert_to_tensor(), and compute with that."
            )
    return leaves


def _keep_from_folding(x: Tensor) -> None:
    """Arithmetic on a `Fill` is done while tracing, which would leave nothing to differentiate."""
    if x.node and isinstance(x.op, Fill):
        fill = x.node
        fill.outputs[None] = Tensor(x.shape, x.dtype, fill)
        x.node = Node(Reshape(x.shape), [fill.output()])
        x.node.serial, x.node.outputs[None] = fill.serial + 0.5, x


def _now() -> float:
    return Node(Alias(), []).serial


@contextlib.contextmanager
def building_graph() -> Iterator[None]:
    """Inside, layers that are called on arrays add to the graph instead of computing.

    Outside a step, what the block assigns to variables takes effect at its end.
    """
    if current_effects() is not None:
        yield
        return
    with trace() as effects:
        effects.is_eager = True
        token = _eager_effects.set(effects)
        try:
            yield
            catch_up()
        finally:
            _eager_effects.reset(token)


def catch_up() -> bool:
    """Make the assignments of an eager tape's block so far. Returns whether this is in one."""
    effects = current_effects()
    if effects is None or effects is not _eager_effects.get():
        return False
    if effects.tensors:
        with untraced():
            run_once([], effects)
        effects.assignments, effects.totals, effects.reads = {}, [], {}
    return True
