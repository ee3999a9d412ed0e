"""Models as scikit-learn's estimators."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crosstrain._extras import required
from crosstrain._keras.loading.clones import clone_model
from crosstrain._keras.models.model import Model

_base, _checks, _targets = (
    required(f"sklearn.{name}", "scikit-learn", "crosstrain.wrappers")
    for name in ("base", "utils.validation", "utils.multiclass")
)


class _Estimator(_base.BaseEstimator):  # type: ignore[misc, name-defined]
    model_: Any

    def __init__(
        self,
        model: Any,
        warm_start: bool = False,
        model_kwargs: dict[str, Any] | None = None,
        fit_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.warm_start = model, warm_start
        self.model_kwargs, self.fit_kwargs = model_kwargs, fit_kwargs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True
        for own in filter(None, (tags.classifier_tags, tags.regressor_tags)):
            own.poor_score = True  # the model and the number of epochs decide that
        return tags

    @property
    def epoch_(self) -> int:
        """How many epochs the last `fit` ran."""
        return len(self.history_.epoch)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **kwargs: Any) -> Self:
        """Train on X (samples, features). Further arguments go to the model's `fit`."""
        is_warm = self.warm_start and hasattr(self, "model_")
        X, y = _checks.validate_data(
            self, X, y, reset=not is_warm, multi_output=True, allow_nd=True
        )
        y = self._encoded(y, is_warm)
        model = self.model_ if is_warm else self._new_model(X, y)
        if not isinstance(model, Model) or not model.compiled:
            raise ValueError(
                f"{type(self).__name__}: expected a compiled model, or a function that returns "
                f"one, got {model!r}. Call its compile()."
            )
        if sample_weight is not None:
            kwargs["sample_weight"] = _checks.column_or_1d(sample_weight, dtype=np.float32)
            if not kwargs["sample_weight"].any():
                raise ValueError(
                    "fit: expected some weight above zero, got sample weights all zero."
                )
        self.history_ = model.fit(X, y, **{**(self.fit_kwargs or {}), **kwargs})
        self.model_ = model
        return self

    def _new_model(self, X: NDArray[Any], y: NDArray[Any]) -> Any:
        if not isinstance(self.model, Model):
            return self.model(X=X, y=y, **(self.model_kwargs or {}))
        if self.warm_start or not self.model.compiled:
            return self.model
        model = clone_model(self.model)
        if not model.compiled:
            model.compile_from_config(copy.deepcopy(self.model.get_compile_config()))
        return model

    def _encoded(self, y: NDArray[Any], is_warm: bool) -> NDArray[Any]:
        _targets.type_of_target(y, raise_unknown=True)
        self._is_flat = y.ndim == 1
        return np.asarray(y[:, None] if self._is_flat else y, np.float32)

    def _outputs(self, X: Any) -> Any:
        _checks.check_is_fitted(self, "model_")
        X = _checks.validate_data(self, X, reset=False, allow_nd=True)
        return self.model_.predict(X, verbose=0)


class SKLearnClassifier(_base.ClassifierMixin, _Estimator):  # type: ignore[misc, name-defined]
    """A scikit-learn classifier, for pipelines, cross-validation and searches.

    Labels may be of any type. The model is trained on one-hot rows (samples, classes).

    Args:
        model: A compiled model, which each `fit` clones with new weights; or a function of
            `(X, y, **model_kwargs)` that returns one.
        warm_start: Go on training the model of the last `fit`, or at first, `model` itself.
        model_kwargs: For that function.
        fit_kwargs: For the model's `fit`, such as `epochs`.

    After `fit`, it has `model_`, `history_` and `classes_`.
    """

    def _encoded(self, y: NDArray[Any], is_warm: bool) -> NDArray[Any]:
        _targets.check_classification_targets(y)
        y = _checks.column_or_1d(y, warn=True)
        classes = self.classes_ if is_warm else np.unique(y)
        if len(classes) < 2:
            raise ValueError("SKLearnClassifier: expected at least two classes, got one class.")
        rows = y[:, None] == classes
        if not (is_known := rows.any(1)).all():
            raise ValueError(
                f"SKLearnClassifier: with warm_start, expected the classes {classes.tolist()}, "
                f"got {y[~is_known].tolist()[0]!r}."
            )
        self.classes_: NDArray[Any] = classes
        return np.asarray(rows, np.float32)

    def predict(self, X: Any) -> Any:
        """The likeliest of `classes_` for each sample."""
        places = self._outputs(X).argmax(1)
        return self.classes_[places]

    def decision_function(self, X: Any) -> Any:
        """The model's outputs; for two classes, the second's less the first's."""
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Any:
        """(samples, classes): the outputs, or if the loss takes logits, their softmax."""
        scores, loss = self._outputs(X).astype(np.float64), self.model_.loss
        if getattr(loss, "from_logits", False):
            scores = np.exp(scores - scores.max(1, keepdims=True))
        elif scores.min() < 0:
            raise ValueError(
                "predict_proba: expected probabilities from the model, got negative numbers. End "
                "it in a softmax, or compile it with a loss that has from_logits=True."
            )
        return scores / scores.sum(1, keepdims=True)


class SKLearnRegressor(_base.RegressorMixin, _base.MultiOutputMixin, _Estimator):  # type: ignore[misc, name-defined]
    """A scikit-learn regressor. The arguments are those of `SKLearnClassifier`.

    The model is trained on targets of shape (samples, outputs).
    """

    def predict(self, X: Any) -> Any:
        """The model's outputs, with as many axes as the targets had."""
        outputs = self._outputs(X).astype(np.float64)  # which scikit-learn expects
        return outputs[:, 0] if self._is_flat and outputs.shape[1:] == (1,) else outputs


class SKLearnTransformer(_base.TransformerMixin, _Estimator):  # type: ignore[misc, name-defined]
    """A scikit-learn transformer, whose results are a trained model's outputs.

    The arguments are those of `SKLearnClassifier`. `fit` needs targets, which may be X itself.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype, tags.target_tags.required = ["float32"], True
        return tags

    def transform(self, X: Any) -> Any:
        """The model's outputs."""
        return self._outputs(X)
