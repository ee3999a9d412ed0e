"""The scikit-learn wrappers, against scikit-learn's own checks and tools."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers

pytest.importorskip("sklearn")
from sklearn import model_selection, pipeline, preprocessing
from sklearn.utils import estimator_checks

X = np.random.default_rng(0).normal(size=(60, 2))
QUIET = dict(epochs=20, verbose=0)


def linear(X, y, loss="mse", rate=0.1):
    model = keras.Sequential(
        [keras.Input(X.shape[1:]), layers.Dense(y.shape[1], kernel_initializer="zeros")]
    )
    model.compile(keras.optimizers.Adam(rate), loss)
    return model


def logistic(X, y, rate=0.1):
    return linear(X, y, keras.losses.CategoricalCrossentropy(from_logits=True), rate)


@pytest.mark.parametrize(
    ("kind", "model"), [("Classifier", logistic), ("Regressor", linear), ("Transformer", linear)]
)
def test_scikit_learns_checks_of_the_interface(kind, model):
    estimator = getattr(keras.wrappers, f"SKLearn{kind}")(model, fit_kwargs=dict(verbose=0))
    estimator_checks.check_estimator(estimator, legacy=False)


def test_a_search_over_a_pipeline_with_named_classes():
    y = np.where(X[:, 0] > X[:, 1], "right", "left")
    classifier = keras.wrappers.SKLearnClassifier(logistic, fit_kwargs=QUIET)
    grid = {"sklearnclassifier__model_kwargs": [dict(rate=0.0), dict(rate=0.1)]}
    steps = pipeline.make_pipeline(preprocessing.StandardScaler(), classifier)
    search = model_selection.GridSearchCV(steps, grid, scoring="roc_auc", cv=2).fit(X, y)
    assert search.best_index_ == 1
    assert search.best_score_ > 0.95
    assert search.predict([[3, 0], [0, 3]]).tolist() == ["right", "left"]
    np.testing.assert_allclose(search.predict_proba([[9, 0]]), [[0, 1]], atol=0.01)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_given_model_is_trained_only_with_a_warm_start(is_warm):
    model, y = linear(X, X[:, :1]), X @ [1.0, -1.0]
    regressor = (
        keras.wrappers.SKLearnRegressor(model, is_warm, fit_kwargs=QUIET).fit(X, y).fit(X, y)
    )
    assert regressor.score(X, y) > 0.95
    assert regressor.predict(X).shape == y.shape
    assert int(regressor.model_.optimizer.iterations) == (80 if is_warm else 40)
    assert model.get_weights()[0].any() == is_warm
