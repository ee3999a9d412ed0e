"""(x - mean) · scale, crop and mirror. Bytes stay bytes on the host wherever they can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe.blobs import read_mean
from crosstrain._graph.tensor import Shape, Tensor

if TYPE_CHECKING:
    from crosstrain._caffe.layers import Layer

_NAME = "transform_param"


class Transform:
    """For records like `first`."""

    def __init__(self, layer: Layer, first: NDArray[Any]) -> None:
        options = layer.spec.transform_param
        self._scale: float = options.scale
        self._crop: int = options.crop_size
        self._mirrors: bool = options.mirror
        self._crops_at_random = bool(self._crop and layer.is_training)
        self._first_shape, self._first_dtype = first.shape, first.dtype
        self._mean_image: NDArray[np.float32] | None = None
        self._mean: Any = 0.0  # what the device subtracts
        self.is_random = self._mirrors or self._crops_at_random
        if first.ndim != 3 and (
            self._crop or self._mirrors or options.mean_file or options.mean_value
        ):
            raise layer.error(f"expected images to transform, got rows of {first.shape}.", _NAME)
        self.shape: Shape = (self._crop, self._crop, first.shape[2]) if self._crop else first.shape
        if options.mean_file and options.mean_value:
            raise layer.error("expected mean_file or mean_value, got both.", _NAME, "mean_value")
        if options.mean_value:
            if len(options.mean_value) not in (1, first.shape[2]):
                raise layer.error(
                    f"expected one mean_value, or one for each of {first.shape[2]} channels, got "
                    f"{len(options.mean_value)}.",
                    _NAME,
                    "mean_value",
                )
            self._mean = np.array(options.mean_value, np.float32)
        if options.mean_file:
            self._mean_image = read_mean(options.mean_file).transpose(1, 2, 0)
            if self._mean_image.shape != first.shape:
                raise layer.error(
                    f"expected a mean of {_size(first.shape)}, like the images, got "
                    f"{_size(self._mean_image.shape)}. Make one with `crosstrain image-mean`.",
                    _NAME,
                    "mean_file",
                )
        if objection := self.objection(first):
            raise layer.error(f"the first record: {objection}", _NAME, "crop_size")
        # A mean image moves with the crop, so the host subtracts it unless the crop stays put.
        self._subtracts_early = self._mean_image is not None and self.is_random
        if self._mean_image is not None and not self.is_random:
            self._mean = self._cut(self._mean_image, None)
        self.dtype = np.dtype(np.float32) if self._subtracts_early else first.dtype

    def objection(self, x: NDArray[Any]) -> str | None:
        if x.dtype != self._first_dtype:
            return f"expected {self._first_dtype} values like the first record's, got {x.dtype}."
        if self._crop and x.ndim == 3 and min(x.shape[:2]) < self._crop:
            return (
                f"expected an image no smaller than the crop, {self._crop}, got {_size(x.shape)}."
            )
        may_differ = self._crop and self._mean_image is None
        if x.shape != self._first_shape and not (may_differ and x.shape[2:] == self.shape[2:]):
            return (
                f"expected {_size(self._first_shape)} like the first record, got {_size(x.shape)}. "
                "Give the records one size."
            )
        return None

    def start(self, records: Sequence[NDArray[Any]], chances: NDArray[Any] | None) -> NDArray[Any]:
        """The host's part. A random transform needs three numbers in [0, 1) for each record."""
        batch = np.empty((len(records), *self.shape), self.dtype)
        for row, x in enumerate(records):
            chance = None if chances is None else chances[row]
            batch[row] = self._cut(x, chance)
            if self._subtracts_early:
                assert self._mean_image is not None
                batch[row] -= self._cut(self._mean_image, chance)
        return batch

    def finish(self, batch: Tensor) -> Tensor:
        """The device's part."""
        return (batch - self._mean) * self._scale

    def _cut(self, x: NDArray[Any], chance: NDArray[Any] | None) -> NDArray[Any]:
        if self._crop:
            spare = x.shape[0] - self._crop, x.shape[1] - self._crop
            top, left = spare[0] // 2, spare[1] // 2
            if self._crops_at_random and chance is not None:
                top, left = int(chance[0] * (spare[0] + 1)), int(chance[1] * (spare[1] + 1))
            x = x[top : top + self._crop, left : left + self._crop]
        return x[:, ::-1] if self._mirrors and chance is not None and chance[2] < 0.5 else x


def _size(shape: Shape) -> str:
    """In Caffe's order."""
    return " x ".join(map(str, (shape[2], *shape[:2]) if len(shape) == 3 else shape)) or "1"
