"""Pipelines of data. A script for `tf.data` changes that name to `keras.data`."""

from crosstrain._keras.data.dataset import Dataset
from crosstrain._keras.data.trips import AUTOTUNE
from crosstrain._keras.data.trips import INFINITE as INFINITE_CARDINALITY
from crosstrain._keras.data.trips import UNKNOWN as UNKNOWN_CARDINALITY

__all__ = ["AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY", "Dataset"]
