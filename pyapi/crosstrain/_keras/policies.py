"""Dtype policies: the width that a layer computes in, and the one that it keeps its weights in."""

from typing import Any

import numpy as np

from crosstrain._graph.dtypes import DTYPES, STRING, is_float, standard_dtype
from crosstrain._keras.config import Configurable

_MIXED = {"mixed_bfloat16": "bfloat16", "mixed_float16": "float16"}


class DTypePolicy(Configurable):
    """Says what a layer computes in, and what it keeps its weights in.

    Args:
        name: "mixed_bfloat16" or "mixed_float16" for 16-bit arithmetic on float32 weights, or one
            dtype for both, such as "float32" or "bfloat16". By default, the global policy's.
    """

    _kind = "dtype_policies"

    def __init__(self, name: str | None = None) -> None:
        name = global_policy().name if name is None else name
        if not isinstance(name, str):
            raise TypeError(f"DTypePolicy: expected a name such as 'mixed_bfloat16', got {name!r}.")
        if name == "float64":
            raise ValueError("expected the dtype float32, got float64. Remove the argument.")
        if name not in (*_MIXED, *DTYPES, STRING) and not name.startswith(("int", "uint")):
            raise ValueError(
                f"expected a dtype, such as float32, or the policy {' or '.join(_MIXED)}, "
                f"got {name!r}."
            )
        self._name = name if name in _MIXED else standard_dtype(name)

    @property
    def name(self) -> str:
        """Such as "mixed_bfloat16"."""
        return self._name

    @property
    def compute_dtype(self) -> str:
        """That of a layer's arithmetic, and of its outputs."""
        return _MIXED.get(self._name, self._name)

    @property
    def variable_dtype(self) -> str:
        """That of a layer's weights."""
        return "float32" if self._name in _MIXED else self._name

    def get_config(self) -> dict[str, Any]:
        return dict(name=self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DTypePolicy) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return f'<DTypePolicy "{self._name}">'


_global = DTypePolicy("float32")


def get(identifier: Any) -> DTypePolicy:
    """The policy for a name, a dtype or a config. None stands for the global one."""
    if identifier is None or isinstance(identifier, DTypePolicy):
        return identifier or _global
    if isinstance(identifier, dict):
        return DTypePolicy(identifier.get("config", identifier)["name"])
    if isinstance(identifier, str):
        return DTypePolicy(identifier)
    is_float64 = identifier is not float and identifier == np.float64
    return DTypePolicy("float64" if is_float64 else standard_dtype(identifier))


def global_policy() -> DTypePolicy:
    """The policy that a new layer takes, unless it is given a `dtype`."""
    return _global


def set_global_policy(policy: str | DTypePolicy) -> None:
    """Give a policy, such as "mixed_bfloat16", to the layers that are made from now on."""
    global _global
    if policy is None or not is_float((chosen := get(policy)).compute_dtype):
        raise ValueError(
            f"set_global_policy: expected a policy of floats, such as 'mixed_bfloat16' or "
            f"'float32', got {policy!r}."
        )
    _global = chosen
