"""State that belongs to the whole process."""

import gc
import random

import numpy as np

from crosstrain._graph.composed.arithmetic import EPSILON
from crosstrain._keras import checks
from crosstrain._keras.names import reset_names
from crosstrain._training.randomness import set_seed


def set_random_seed(seed: int) -> None:
    """Make what follows repeatable: crosstrain's draws, and those of `random` and NumPy."""
    seed = checks.count("set_random_seed", "seed", seed, least=0)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    set_seed(seed)


def clear_session(free_memory: bool = True) -> None:
    """Start the default names afresh, and free the memory of models that are no longer in use."""
    reset_names()
    if free_memory:
        gc.collect()


def epsilon() -> float:
    """The small number that keeps a logarithm or a quotient finite."""
    return EPSILON


def floatx() -> str:
    return "float32"


def image_data_format() -> str:
    return "channels_last"
