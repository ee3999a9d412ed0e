"""Optimizers, by name."""

from typing import Any

from crosstrain._keras.config import built_ins
from crosstrain._keras.identifiers import identified
from crosstrain._keras.names import look_up
from crosstrain._keras.optimizers import loss_scale as loss_scale
from crosstrain._keras.optimizers import matrices as matrices
from crosstrain._keras.optimizers import online as online
from crosstrain._keras.optimizers import rules as rules  # configs find them once they are imported
from crosstrain._keras.optimizers import several as several
from crosstrain._keras.optimizers.optimizer import Optimizer as Optimizer


def get(identifier: Any) -> Any:
    """An Optimizer, or None for None. Names may be in any letter case."""
    if identifier is None:
        return None
    if isinstance(identifier, str):
        ours = built_ins("optimizers").items()
        homes = rules.__name__, matrices.__name__, online.__name__
        table = {name.lower(): rule for name, rule in ours if rule.__module__ in homes}
        return look_up("optimizer", identifier.lower(), table)()
    found = identified("optimizers", "optimizer", identifier)
    if not isinstance(found, Optimizer):
        raise ValueError(
            "Expected the optimizer as a name or an object of crosstrain.optimizers, "
            f"got {identifier!r}."
        )
    return found
