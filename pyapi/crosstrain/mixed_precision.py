"""Training in 16 bits. See docs/mixed-precision.md."""

from crosstrain._keras.optimizers.loss_scale import LossScaleOptimizer
from crosstrain._keras.policies import DTypePolicy, global_policy, set_global_policy

Policy = DTypePolicy
dtype_policy = global_policy
set_dtype_policy = set_global_policy

__all__ = [
    "DTypePolicy",
    "LossScaleOptimizer",
    "Policy",
    "dtype_policy",
    "global_policy",
    "set_dtype_policy",
    "set_global_policy",
]
