"""Data sets, encodings, seeds, pictures and diagnosis."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from crosstrain import _registry as _registry
from crosstrain._keras.absent import explaining as _explaining
from crosstrain._keras.config import (
    custom_object_scope,
    get_custom_objects,
    get_registered_name,
    get_registered_object,
    register_keras_serializable,
)
from crosstrain._keras.config import deserialize as deserialize_keras_object
from crosstrain._keras.config import serialize as serialize_keras_object
from crosstrain._keras.connections import get_source_inputs
from crosstrain._keras.data.audio_folder import audio_dataset_from_directory
from crosstrain._keras.data.encoding import normalize, pad_sequences, to_categorical
from crosstrain._keras.data.image_folder import image_dataset_from_directory
from crosstrain._keras.data.images import array_to_img, img_to_array, load_img, save_img
from crosstrain._keras.data.packing import pack_x_y_sample_weight, unpack_x_y_sample_weight
from crosstrain._keras.data.py_dataset import PyDataset
from crosstrain._keras.data.py_dataset import PyDataset as Sequence
from crosstrain._keras.data.splitting import split_dataset
from crosstrain._keras.data.text_folder import text_dataset_from_directory
from crosstrain._keras.data.timeseries import timeseries_dataset_from_array
from crosstrain._keras.divergence import find_divergence
from crosstrain._keras.downloads import get_file
from crosstrain._keras.dtype_names import standardize_dtype
from crosstrain._keras.models.feature_space import FeatureSpace
from crosstrain._keras.options import Config
from crosstrain._keras.plots import plot_history, plot_model
from crosstrain._keras.progbar import Progbar
from crosstrain._keras.session import clear_session, is_keras_tensor, set_random_seed
from crosstrain._training.messages import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from crosstrain.utils import bounding_boxes

CustomObjectScope = custom_object_scope

__all__ = [
    "Config",
    "CustomObjectScope",
    "FeatureSpace",
    "Progbar",
    "PyDataset",
    "Sequence",
    "array_to_img",
    "audio_dataset_from_directory",
    "bounding_boxes",
    "clear_session",
    "custom_object_scope",
    "deserialize_keras_object",
    "disable_interactive_logging",
    "enable_interactive_logging",
    "find_divergence",
    "get_custom_objects",
    "get_file",
    "get_registered_name",
    "get_registered_object",
    "get_source_inputs",
    "image_dataset_from_directory",
    "img_to_array",
    "is_interactive_logging_enabled",
    "is_keras_tensor",
    "load_img",
    "normalize",
    "pack_x_y_sample_weight",
    "pad_sequences",
    "plot_history",
    "plot_model",
    "register_keras_serializable",
    "save_img",
    "serialize_keras_object",
    "set_random_seed",
    "split_dataset",
    "standardize_dtype",
    "text_dataset_from_directory",
    "timeseries_dataset_from_array",
    "to_categorical",
    "unpack_x_y_sample_weight",
]


if not _TYPE_CHECKING:  # which would let any name pass
    __getattr__ = _explaining(__name__, "docs/keras.md lists what it has.")
