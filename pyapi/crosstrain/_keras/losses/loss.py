"""The base class of losses: it weights, masks and reduces the value of each sample."""

from collections.abc import Callable
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import divide_no_nan
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, tree
from crosstrain._keras.config import Configurable, is_ours
from crosstrain._keras.dtype_names import is_float_dtype, result_dtype
from crosstrain._keras.engine.layer import with_mask
from crosstrain._keras.losses.alignment import along_leading_axes, same_rank
from crosstrain._keras.losses.weighting import Formula, built_in_name
from crosstrain._keras.names import automatic_name
from crosstrain._training.shard import as_share_of_sum, whole_batch_mean

MEAN = "sum_over_batch_size"
_REDUCTIONS = (MEAN, "mean", "mean_with_sample_weight", "sum", "none", None)


class Loss(Configurable):
    """A subclass defines `call(y_true, y_pred)`, which gives a value for each sample.

    Calling it as `loss(y_true, y_pred, sample_weight=None)` weights, masks and reduces those.

    Args:
        name: what the logs call it.
        reduction: "sum_over_batch_size" or "mean" divides the weighted sum by the number of
            values, and "mean_with_sample_weight" by the weights' sum; or "sum"; or None.
        dtype: that of the result.
    """

    _kind = "losses"
    _dtype = "float32"

    def __init__(
        self, name: str | None = None, reduction: str | None = MEAN, dtype: Any = None
    ) -> None:
        self.name = name or automatic_name(type(self).__name__)
        self.reduction = checks.choice(self, "reduction", reduction, _REDUCTIONS)
        self._dtype = result_dtype(dtype)
        if not is_float_dtype(self._dtype):
            raise ValueError(f"{type(self).__name__}: expected a float dtype, got {dtype!r}.")

    @property
    def dtype(self) -> str:
        """That of the result. The arithmetic is float32."""
        return self._dtype

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if config.get("dtype") is not None:
            config["dtype"] = self.dtype
        elif is_ours(type(self)):
            config.pop("dtype", None)
        return config

    def call(self, y_true: Any, y_pred: Any) -> Any:
        """The loss of each sample, from the targets and the outputs."""
        raise NotImplementedError(f"{type(self).__name__}: define call(y_true, y_pred).")

    @property
    def _formula(self) -> Formula:
        return Formula(f"Loss '{self.name}'", self.call, "", {})

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        """The reduced loss. `sample_weight` has a weight for each sample, or for each step.

        >>> loss = keras.losses.MeanSquaredError()
        >>> float(loss([[0.0], [0.0]], [[1.0], [3.0]], sample_weight=[1.0, 0.0]))
        0.5
        """
        return ops.cast(self._reduced(y_true, y_pred, sample_weight), self.dtype)

    def _reduced(self, y_true: Any, y_pred: Any, sample_weight: Any) -> Tensor:
        formula = self._formula
        values, weights, mask = formula.weighted(_floats(y_true), _floats(y_pred), sample_weight)
        if weights is not None:
            values, weights = along_leading_axes(formula.where, values, weights)
            values *= weights
        if self.reduction in (None, "none"):
            return values
        if self.reduction == "sum" or not values.size:
            return as_share_of_sum(ops.sum(values))
        if self.reduction == "mean_with_sample_weight" and weights is not None:
            weights = ops.broadcast_to(weights, values.shape)
            total, weight = (as_share_of_sum(ops.sum(x)) for x in (values, weights))
            return divide_no_nan(total, whole_batch_mean(weight))
        if mask is None:
            return ops.mean(values)
        return divide_no_nan(ops.mean(values), whole_batch_mean(ops.mean(mask)))


def _floats(y: Any) -> Any:
    """A dict, or a sequence of tensors, stands for the several outputs of a model."""
    if isinstance(y, dict):
        return {key: _floats(item) for key, item in y.items()}
    if isinstance(y, list | tuple) and any(
        getattr(x, "ndim", 0) for x in tree.flatten(y) if isinstance(x, Tensor)
    ):
        return tree.map_leaves(_floats, y)
    return with_mask(ops.cast(y, "float32"), getattr(y, "_keras_mask", None))


class LossFunctionWrapper(Loss):
    """The loss `fn(y_true, y_pred, **kwargs)`."""

    def __init__(
        self,
        fn: Callable[..., Any],
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name or getattr(fn, "__name__", None), reduction, dtype)
        self.fn = fn
        self._settings = list(kwargs)
        vars(self).update(kwargs)

    @property
    def _formula(self) -> Formula:
        name = built_in_name(self.fn) if is_ours(type(self).call) else ""
        settings = {key: getattr(self, key) for key in self._settings}
        return Formula(f"Loss '{self.name}'", self.call, name, settings)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        if isinstance(y_true, Tensor) and isinstance(y_pred, Tensor):
            y_true, y_pred = same_rank(y_true, y_pred)
        return self.fn(y_true, y_pred, **{name: getattr(self, name) for name in self._settings})
