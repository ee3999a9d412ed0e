"""What the ranks of a job must agree on while a model trains."""

import zlib
from typing import Any

from crosstrain._keras.data.sources import Source
from crosstrain._training.process_group import ProcessGroup
from crosstrain._training.randomness import global_generator


def start_together(model: Any, source: Source, where: str, copies_state: bool) -> None:
    """Check that every rank is about to do the same, and give each the state of rank 0."""
    process_group, optimizers = source.runner.process_group, model._optimizers().values()
    state = [
        *model.variables,
        *(variable for optimizer in optimizers for variable in optimizer.variables),
        *global_generator.variables,
    ]
    kinds = [type(part).__name__ for part in (*model._family(), *optimizers, *model.metrics)]
    layout = zlib.crc32(repr([kinds, [(v.shape, v.trainable) for v in state]]).encode())
    count = sum(weight.size for weight in model.weights)
    described = f"a model of {count:,} weights (layout {layout:08x})"
    process_group.agree(f"{where} of {described}, on {source.extent}", None)
    if copies_state:
        process_group.broadcast(state)


def all_stop(model: Any, flag: str, process_group: ProcessGroup) -> bool:
    """A callback on any rank stops them all."""
    if stops := any(process_group.agree("the end of a batch or an epoch", getattr(model, flag))):
        setattr(model, flag, True)
    return stops
