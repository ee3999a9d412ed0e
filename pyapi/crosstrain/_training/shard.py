"""This rank's part of each batch, and how a step on it computes what one on the whole would.

The whole batch's loss is taken to be the sum of each rank's loss times its `share`.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.ops.collectives import all_reduce, all_reduce_in_buckets
from crosstrain._graph.tensor import Shape, Tensor, scope
from crosstrain._graph.trace import Effects, current_effects
from crosstrain._graph.variable import Variable
from crosstrain._training.process_group import ALONE, ProcessGroup


@dataclass
class Shard:
    process_group: ProcessGroup = ALONE
    batch: int = 1  # the rows of the whole batch
    # The shape of each random draw in a step on the whole batch: recorded first, then read.
    draws: list[Shape] = field(default_factory=list)
    # The variables that a step only adds to, such as a metric's. A front end lists them.
    sums: list[Variable] = field(default_factory=list)
    # The variables that each rank moves by its own rows, each with its last average.
    state: dict[Variable, Tensor | None] = field(default_factory=dict)

    @property
    def own_rows(self) -> int:
        return (
            self.batch + self.process_group.size - 1 - self.process_group.rank
        ) // self.process_group.size

    @property
    def rows(self) -> int:
        """A rank without a row must still join each sum, so it runs one that counts for nothing."""
        return max(self.own_rows, 1)

    @property
    def start(self) -> int:
        each, extra = divmod(self.batch, self.process_group.size)
        return (
            self.process_group.rank * each + min(self.process_group.rank, extra)
            if self.own_rows
            else 0
        )

    @property
    def share(self) -> float:
        return self.own_rows / self.batch

    def settle(self, effects: Effects) -> list[Variable]:
        """Keep a row that does not count out of the sums. Returns the other changed variables."""
        sums = set(self.sums)
        if not self.own_rows:
            # Scaled, not dropped: the all-reduces that they need must stay in the plan.
            effects.totals[:] = [(total, values * 0.0) for total, values in effects.totals]
            for variable in sums & effects.assignments.keys():
                del effects.assignments[variable]
        return [v for v in effects.assignments if v not in sums]


_shard: ContextVar[Shard | None] = ContextVar("shard", default=None)


def current_shard() -> Shard:
    return _shard.get() or Shard()


@contextlib.contextmanager
def sharding(shard: Shard) -> Iterator[None]:
    token = _shard.set(shard)
    try:
        yield
    finally:
        _shard.reset(token)


def whole_batch_mean(local_mean: Tensor) -> Tensor:
    shard = current_shard()
    if shard.process_group.size == 1 or current_effects() is None:
        return local_mean
    return all_reduce(local_mean * shard.share, shard.process_group.reducer)


def as_share_of_sum(local_sum: Tensor) -> Tensor:
    """The loss that this rank must have, for the whole batch's loss to be the sum over all."""
    return local_sum * (1 / (current_shard().share or 1))


def whole_batch_gradients(
    loss: Tensor, variables: Sequence[Tensor], state: Sequence[Variable] = ()
) -> list[Tensor | None]:
    """What the step has assigned to `state`, such as moving statistics, is averaged on the way."""
    current_shard().state.update(dict.fromkeys(state))
    return over_whole_batch(
        lambda scale, chosen: gradients(loss if scale == 1 else loss * scale, chosen), variables
    )


def over_whole_batch(
    differentiate: Callable[[float, Sequence[Tensor]], list[Tensor | None]],
    sources: Sequence[Tensor],
) -> list[Tensor | None]:
    """`differentiate(scale, some sources)` gives the gradients of this rank's loss times `scale`.

    Variables get those of the whole batch's loss. Other tensors, such as inputs, are a rank's own.
    """
    shard = current_shard()
    variables = [x for x in sources if isinstance(x, Variable)]
    if shard.process_group.size == 1 or current_effects() is None or not variables:
        return differentiate(1.0, sources)
    others = [x for x in sources if not isinstance(x, Variable)]
    found = dict(zip(others, differentiate(1.0, others) if others else (), strict=True))
    pairs = zip(variables, differentiate(shard.share, variables), strict=True)
    # The last layers' gradients exist first.
    local = {variable: g for variable, g in reversed(list(pairs)) if g is not None}
    found.update(zip(local, summed_with_state(list(local.values())), strict=True))
    return [found.get(source) for source in sources]


def summed_with_state(tensors: Sequence[Tensor] = ()) -> list[Tensor]:
    """The tensors' sums over the ranks. The shard's state is averaged too, where it has changed."""
    shard, effects = current_shard(), current_effects()
    if shard.process_group.size == 1 or effects is None:
        return list(tensors)
    moved = {
        variable: value * shard.share
        for variable, last in shard.state.items()
        if (value := effects.assignments.get(variable)) is not None
        and value is not last
        and variable.dtype == "float32"
    }
    with scope("ranks"):
        sums = all_reduce_in_buckets([*tensors, *moved.values()], shard.process_group.reducer)
    averages = dict(zip(moved, sums[len(tensors) :], strict=True))
    effects.assignments.update(averages)
    shard.state.update(averages)
    return sums[: len(tensors)]


def draw_positions(shape: Shape) -> Tensor:
    """Where each element of a random draw would lie, if the draw were for the whole batch."""
    shard = current_shard()
    if shard.process_group.size == 1 or current_effects() is None:
        shard.draws.append(shape)
        return ops.position(shape)
    whole = (
        shard.draws.pop(0)
        if shard.draws
        else (*(n * shard.process_group.size for n in shape[:1]), *shape[1:])
    )
    axes = [axis for axis, pair in enumerate(zip(shape, whole, strict=False)) if pair[0] != pair[1]]
    if not axes:
        return ops.position(shape)
    outer, width = math.prod(shape[: axes[0]]), math.prod(shape[axes[0] :])
    whole_width = math.prod(whole[axes[0] :])
    start = whole_width // shard.batch * shard.start
    if outer == 1:
        return ops.position(shape) + start
    row_starts = ops.position((outer, 1)) * whole_width + start
    return ops.reshape(row_starts + ops.position((width,)), shape)
