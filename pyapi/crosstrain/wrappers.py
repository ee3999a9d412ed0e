"""Models as scikit-learn's estimators. This module needs scikit-learn."""

from crosstrain._keras.estimators import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer

__all__ = ["SKLearnClassifier", "SKLearnRegressor", "SKLearnTransformer"]
