"""Losses as objects, which hold their settings and their reduction."""

from typing import Any

from crosstrain._keras import checks
from crosstrain._keras.losses import functions
from crosstrain._keras.losses.loss import MEAN, LossFunctionWrapper


class MeanSquaredError(LossFunctionWrapper):
    """The mean of (y_pred - y_true)² along the last axis.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.

    >>> float(keras.losses.MeanSquaredError()([[0.0], [0.0]], [[1.0], [3.0]]))
    5.0
    """

    def __init__(
        self,
        reduction: str | None = MEAN,
        name: str | None = "mean_squared_error",
        dtype: Any = None,
    ) -> None:
        super().__init__(functions.mean_squared_error, reduction, name, dtype)


class MeanAbsoluteError(LossFunctionWrapper):
    """The mean of |y_pred - y_true| along the last axis.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self,
        reduction: str | None = MEAN,
        name: str | None = "mean_absolute_error",
        dtype: Any = None,
    ) -> None:
        super().__init__(functions.mean_absolute_error, reduction, name, dtype)


class MeanAbsolutePercentageError(LossFunctionWrapper):
    """100 times the mean of |y_pred - y_true| / |y_true| along the last axis.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self,
        reduction: str | None = MEAN,
        name: str | None = "mean_absolute_percentage_error",
        dtype: Any = None,
    ) -> None:
        super().__init__(functions.mean_absolute_percentage_error, reduction, name, dtype)


class MeanSquaredLogarithmicError(LossFunctionWrapper):
    """The mean of (log(1 + y_pred) - log(1 + y_true))² along the last axis.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self,
        reduction: str | None = MEAN,
        name: str | None = "mean_squared_logarithmic_error",
        dtype: Any = None,
    ) -> None:
        super().__init__(functions.mean_squared_logarithmic_error, reduction, name, dtype)


class CosineSimilarity(LossFunctionWrapper):
    """Minus the cosine between the vectors along `axis`, so that -1 is a perfect match.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = "cosine_similarity",
        dtype: Any = None,
    ) -> None:
        super().__init__(functions.cosine_similarity, reduction, name, dtype, axis=axis)


class Huber(LossFunctionWrapper):
    """The mean of a loss that is half the squared error up to `delta`, and linear beyond it.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self,
        delta: float = 1.0,
        reduction: str | None = MEAN,
        name: str | None = "huber_loss",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            functions.huber, reduction, name, dtype, delta=checks.positive(self, "delta", delta)
        )


class LogCosh(LossFunctionWrapper):
    """The mean of log(cosh(y_pred - y_true)) along the last axis.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self, reduction: str | None = MEAN, name: str | None = "log_cosh", dtype: Any = None
    ) -> None:
        super().__init__(functions.log_cosh, reduction, name, dtype)


class Hinge(LossFunctionWrapper):
    """The mean of max(1 - y_true y_pred, 0). Targets are -1 and 1, or 0 and 1.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self, reduction: str | None = MEAN, name: str | None = "hinge", dtype: Any = None
    ) -> None:
        super().__init__(functions.hinge, reduction, name, dtype)


class SquaredHinge(LossFunctionWrapper):
    """The mean of max(1 - y_true y_pred, 0)². Targets are -1 and 1, or 0 and 1.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self, reduction: str | None = MEAN, name: str | None = "squared_hinge", dtype: Any = None
    ) -> None:
        super().__init__(functions.squared_hinge, reduction, name, dtype)


class CategoricalHinge(LossFunctionWrapper):
    """How far the right class's score falls short of the best other's plus 1. Targets are one-hot.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self,
        reduction: str | None = MEAN,
        name: str | None = "categorical_hinge",
        dtype: Any = None,
    ) -> None:
        super().__init__(functions.categorical_hinge, reduction, name, dtype)


class KLDivergence(LossFunctionWrapper):
    """The sum of y_true log(y_true / y_pred), for distributions along the last axis.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self, reduction: str | None = MEAN, name: str | None = "kl_divergence", dtype: Any = None
    ) -> None:
        super().__init__(functions.kl_divergence, reduction, name, dtype)


class Poisson(LossFunctionWrapper):
    """The mean of y_pred - y_true log(y_pred), for counts and their predicted rates.

    Targets and outputs have one shape, (batch, ..., n). `Loss` explains `reduction` and `dtype`.
    """

    def __init__(
        self, reduction: str | None = MEAN, name: str | None = "poisson", dtype: Any = None
    ) -> None:
        super().__init__(functions.poisson, reduction, name, dtype)


class Dice(LossFunctionWrapper):
    """1 - 2 Σ y_true y_pred / Σ (y_true + y_pred), for masks and probabilities of one shape.

    The sums run over `axis`, or over everything.
    """

    def __init__(
        self,
        reduction: str | None = MEAN,
        name: str | None = "dice",
        axis: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(functions.dice, reduction, name, dtype, axis=axis)


class Tversky(LossFunctionWrapper):
    """1 - TP / (TP + alpha FP + beta FN), for masks and probabilities of one shape.

    The sums run over `axis`, or over everything.
    """

    def __init__(
        self,
        alpha: float = 0.5,
        beta: float = 0.5,
        reduction: str | None = MEAN,
        name: str | None = "tversky",
        axis: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            functions.tversky, reduction, name, dtype, alpha=alpha, beta=beta, axis=axis
        )


class BinaryCrossentropy(LossFunctionWrapper):
    """The cross-entropy of yes-or-no targets, from 0 to 1, and outputs of their shape.

    Args:
        from_logits: whether the outputs are logits, and not probabilities.
        label_smoothing: the share of each target that is spread evenly over the classes.
        axis: the one along which each sample's losses are averaged.

    >>> round(float(keras.losses.BinaryCrossentropy(from_logits=True)([[1.0]], [[0.0]])), 3)
    0.693
    """

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = "binary_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            functions.binary_crossentropy,
            reduction,
            name,
            dtype,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
            axis=axis,
        )


class CategoricalCrossentropy(LossFunctionWrapper):
    """The cross-entropy of one-hot targets and scores, both (batch, ..., classes).

    Args:
        from_logits: whether the outputs are logits, and not probabilities.
        label_smoothing: the share of each target that is spread evenly over the classes.
        axis: that of the classes.

    >>> round(float(keras.losses.CategoricalCrossentropy()([[0, 1]], [[0.5, 0.5]])), 3)
    0.693
    """

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = "categorical_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            functions.categorical_crossentropy,
            reduction,
            name,
            dtype,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
            axis=axis,
        )


class SparseCategoricalCrossentropy(LossFunctionWrapper):
    """The cross-entropy of class numbers (batch, ...) and scores (batch, ..., classes).

    Args:
        from_logits: whether the outputs are logits, and not probabilities.
        ignore_class: a label whose samples are left out, such as padding.
        label_smoothing: the share of each target that is spread evenly over the classes.
        axis: that of the classes.

    >>> loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    >>> round(float(loss([2], [[0.0, 0.0, 0.0]])), 3)
    1.099
    """

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        reduction: str | None = MEAN,
        axis: int = -1,
        label_smoothing: float = 0.0,
        name: str | None = "sparse_categorical_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            functions.sparse_categorical_crossentropy,
            reduction,
            name,
            dtype,
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
            label_smoothing=label_smoothing,
        )


class BinaryFocalCrossentropy(LossFunctionWrapper):
    """A binary cross-entropy in which easy samples count less. Targets have the outputs' shape.

    Args:
        apply_class_balancing: whether ones weigh `alpha`, and zeros 1 - `alpha`.
        gamma: the power of 1 - p by which a sample's loss shrinks.
        from_logits: whether the outputs are logits, and not probabilities.
        label_smoothing: the share of each target that is spread evenly over the classes.
    """

    def __init__(
        self,
        apply_class_balancing: bool = False,
        alpha: float = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = "binary_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            functions.binary_focal_crossentropy,
            reduction,
            name,
            dtype,
            apply_class_balancing=apply_class_balancing,
            alpha=alpha,
            gamma=gamma,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
            axis=axis,
        )


class CategoricalFocalCrossentropy(LossFunctionWrapper):
    """A cross-entropy of one-hot targets (batch, ..., classes) in which easy samples count less.

    Args:
        alpha: a factor for all classes, or a list of one for each.
        gamma: the power of 1 - p by which a sample's loss shrinks.
        from_logits: whether the outputs are logits, and not probabilities.
        label_smoothing: the share of each target that is spread evenly over the classes.
        axis: that of the classes.
    """

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = "categorical_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            functions.categorical_focal_crossentropy,
            reduction,
            name,
            dtype,
            alpha=alpha,
            gamma=gamma,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
            axis=axis,
        )
