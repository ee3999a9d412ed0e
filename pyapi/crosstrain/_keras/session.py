"""State that belongs to the whole process.

`import crosstrain` loads this, so each function imports what it needs.
"""

import gc
import random
from collections import Counter

import numpy as np

from crosstrain._keras.names import reset_names
from crosstrain._version import __version__

_uids: Counter[str] = Counter()


def set_random_seed(seed: int) -> None:
    """Make what follows repeatable: crosstrain's draws, and those of `random` and NumPy."""
    from crosstrain._keras import checks
    from crosstrain._training.randomness import set_seed

    seed = checks.count("set_random_seed", "seed", seed, least=0)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    set_seed(seed)


def clear_session(free_memory: bool = True) -> None:
    """Reset the default names and the dtype policy, and free the memory of unused models."""
    from crosstrain._keras import policies

    reset_names()
    _uids.clear()
    policies.set_global_policy(floatx())
    if free_memory:
        gc.collect()


def epsilon() -> float:
    """The small number that keeps a logarithm or a quotient finite."""
    from crosstrain._graph.composed.arithmetic import EPSILON

    return EPSILON


def floatx() -> str:
    """The dtype of floats for which none is named."""
    return "float32"


def image_data_format() -> str:
    """The default `data_format` of layers and ops: "channels_last" or "channels_first"."""
    from crosstrain._graph.composed.formats import default_format

    return default_format[0]


def set_image_data_format(data_format: str) -> None:
    """Set the default `data_format` of the layers made, and the ops called, from now on."""
    from crosstrain._graph.composed.formats import default_format
    from crosstrain._keras import checks

    choices = "channels_last", "channels_first"
    default_format[0] = checks.choice("set_image_data_format", "data_format", data_format, choices)


def get_uid(prefix: str = "") -> int:
    """How often this prefix has been asked for since `clear_session`, counting this time."""
    _uids[prefix] += 1
    return _uids[prefix]


def is_keras_tensor(x: object) -> bool:
    """Whether it is a symbolic tensor, which `Input` gives, and layers give for one."""
    from crosstrain._keras.symbolic import KerasTensor

    return isinstance(x, KerasTensor)


def version() -> str:
    """The release of crosstrain, as in `__version__`."""
    return __version__
