"""From RGB pixels to what each classifier was trained on, and from its outputs to names."""

from typing import Any

import numpy as np

from crosstrain import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.foreign import host_array
from crosstrain._graph.tensor import Tensor
from crosstrain._imagenet import imagenet_classes
from crosstrain._keras import checks
from crosstrain._keras.config import built_in
from crosstrain._keras.symbolic import KerasTensor

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_BGR_MEAN = np.array([103.939, 116.779, 123.68])
_KIND = "applications"  # so that a saved Lambda layer can name them


@built_in(_KIND)
def preprocess_input(x: Any, data_format: str | None = None, mode: str = "caffe") -> Any:
    """From RGB pixels of 0 to 255. An array gives a new array, and a tensor a tensor.

    "caffe" turns them to BGR and subtracts ImageNet's mean. "tf" scales them to between -1 and 1.
    "torch" gives each channel the mean 0 and the deviation 1 over ImageNet.
    """
    checks.choice("preprocess_input", "mode", mode, ("caffe", "tf", "torch"))
    after = 0 if formats.resolved(data_format) == "channels_last" else 2  # axes, after channels
    if isinstance(x, Tensor | KerasTensor):
        x = ops.cast(x, "float32")
    else:
        x = host_array(x, "preprocess_input").astype(np.float32, copy=False)
    if mode == "tf":
        return x / 127.5 - 1.0
    if x.shape[-1 - after :][:1] != (3,):
        raise ValueError(
            f"preprocess_input: expected 3 channels on axis {-1 - after}, got the shape {x.shape}."
        )
    mean, deviation, bgr_mean = (
        np.reshape(each, (3, 1, 1)[: 1 + after]).astype(np.float32)
        for each in (MEAN, DEVIATION, _BGR_MEAN)
    )
    if mode == "torch":
        return (x / 255.0 - mean) / deviation
    return (x[..., ::-1, :, :] if after else x[..., ::-1]) - bgr_mean


@built_in(_KIND)
def centred_bgr(x: Any, data_format: str | None = None) -> Any:
    """Turn RGB pixels of 0 to 255 to BGR, and subtract ImageNet's mean."""
    return preprocess_input(x, data_format, "caffe")


@built_in(_KIND)
def within_one(x: Any, data_format: str | None = None) -> Any:
    """Scale pixels of 0 to 255 to between -1 and 1."""
    return preprocess_input(x, data_format, "tf")


@built_in(_KIND)
def standardized(x: Any, data_format: str | None = None) -> Any:
    """Give RGB pixels of 0 to 255 the mean 0 and the deviation 1 over ImageNet."""
    return preprocess_input(x, data_format, "torch")


@built_in(_KIND)
def unchanged(x: Any, data_format: str | None = None) -> Any:
    """Return x, since this classifier takes pixels of 0 to 255 and scales them itself."""
    formats.resolved(data_format)
    return x


def decode_predictions(preds: Any, top: int = 5) -> list[list[tuple[str, str, float]]]:
    """For each row of 1,000 scores, the `top` classes as (WordNet id, name, score), best first."""
    scores, classes = host_array(preds, "decode_predictions"), imagenet_classes()
    if scores.ndim != 2 or scores.shape[1] != len(classes):
        raise ValueError(
            f"decode_predictions: expected scores of shape (samples, 1000), got {scores.shape}."
        )
    ranks = np.argsort(scores)[:, ::-1][:, : checks.count("decode_predictions", "top", top)]
    return [
        [(classes[n][0], classes[n][1].replace(" ", "_"), float(row[n])) for n in best]
        for row, best in zip(scores, ranks, strict=True)
    ]
