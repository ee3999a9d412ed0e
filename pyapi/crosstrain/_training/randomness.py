"""Seeds, and the random numbers drawn on the host. NumPy's Philox gives the same bits anywhere."""

import os
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.ops.arguments import as_integer, as_shape
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._training.shard import draw_positions


def host_generator(seed: int, stream: int = 0) -> "np.random.Generator":
    return np.random.Generator(np.random.Philox(key=[seed % 2**63, stream]))


_seeds: "np.random.Generator | None" = None  # until `set_seed`, each seed is the system's


def set_seed(seed: int) -> None:
    """Make the first weights, the shuffles and the dropout that follow repeatable."""
    global _seeds
    _seeds = host_generator(seed, stream=2**62)
    global_generator.seed.assign(host_generator(seed, stream=2**62 + 1).integers(2**31))
    global_generator.draws.assign(0)


def new_seed() -> int:
    """The next of the seeds that follow from `set_seed`."""
    return int(_seeds.integers(2**31)) if _seeds else int.from_bytes(os.urandom(4), "little") >> 1


class SeedGenerator:
    """The state behind random tensors that differ on each draw."""

    def __init__(self, seed: int | None = None, name: str = "seed_generator") -> None:
        self.name = name
        self.initial_seed = seed
        seed = new_seed() if seed is None else as_integer(seed, "SeedGenerator", "the seed")
        self.seed = Variable((seed + 2**31) % 2**32 - 2**31, "int32", False, "seed")
        self.draws = Variable(0, "int32", False, "draws")

    @property
    def variables(self) -> list[Variable]:
        return [self.seed, self.draws]

    @property
    def state(self) -> Tensor:
        """The seed and the count of draws, as int32 (2,)."""
        return ops.where(ops.position(2) == 0, self.seed, self.draws)

    def next(self) -> Tensor:
        """The state, which then moves on by one draw."""
        state = self.state
        self.draws.assign_add(1)
        return state

    def get_config(self) -> dict[str, Any]:
        return dict(seed=self.initial_seed, name=self.name)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SeedGenerator":
        return cls(**config)

    def _uniform(self, shape: Any) -> Tensor:
        """In [0, 1)."""
        draw = ops.as_tensor(self.draws)
        self.draws.assign_add(1)
        return ops.random_uniform(draw_positions(as_shape(shape, "random")), self.seed, draw)


# For the draws that name no generator. Plans hold its variables, so it is never replaced.
global_generator = SeedGenerator(name="global")
