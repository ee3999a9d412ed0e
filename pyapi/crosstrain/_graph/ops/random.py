"""Random tensors, with the same bits on every backend."""

from crosstrain._graph.ops.elementwise import instruction
from crosstrain._graph.ops.leaves import as_tensor
from crosstrain._graph.tensor import Tensor


def random_uniform(positions: Tensor, seed: Tensor, draw: Tensor) -> Tensor:
    """In [0, 1): a function of the int32 scalars `seed` and `draw`, and of the position."""
    return instruction("uniform", "float32", as_tensor(seed), positions, as_tensor(draw))
