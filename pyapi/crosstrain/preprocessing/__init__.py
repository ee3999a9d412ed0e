"""The names under which older scripts look for parts of `utils`."""

from crosstrain._keras.data.image_folder import image_dataset_from_directory
from crosstrain._keras.data.text_folder import text_dataset_from_directory
from crosstrain._keras.data.timeseries import timeseries_dataset_from_array
from crosstrain.preprocessing import image, sequence

__all__ = [
    "image",
    "image_dataset_from_directory",
    "sequence",
    "text_dataset_from_directory",
    "timeseries_dataset_from_array",
]
