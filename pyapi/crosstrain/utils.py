"""Data sets, encodings, seeds, pictures and diagnosis."""

from crosstrain._keras.config import custom_object_scope, register_keras_serializable
from crosstrain._keras.data.encoding import pad_sequences, to_categorical
from crosstrain._keras.data.image_folder import image_dataset_from_directory
from crosstrain._keras.data.images import img_to_array, load_img
from crosstrain._keras.data.py_dataset import PyDataset
from crosstrain._keras.data.py_dataset import PyDataset as Sequence
from crosstrain._keras.divergence import find_divergence
from crosstrain._keras.plots import plot_history, plot_model
from crosstrain._keras.session import clear_session, set_random_seed

__all__ = [
    "PyDataset",
    "Sequence",
    "clear_session",
    "custom_object_scope",
    "find_divergence",
    "image_dataset_from_directory",
    "img_to_array",
    "load_img",
    "pad_sequences",
    "plot_history",
    "plot_model",
    "register_keras_serializable",
    "set_random_seed",
    "to_categorical",
]
