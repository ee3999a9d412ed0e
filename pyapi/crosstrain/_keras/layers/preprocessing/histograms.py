"""Layers that spread each channel of each image over the whole range of values."""

from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip
from crosstrain._graph.composed.arrays import cumsum, pad
from crosstrain._graph.composed.grouping import counted
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.extents import are_known
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.layers.preprocessing.image_layer import Change, _ImageLayer

_LEVELS = 256


class AutoContrast(_ImageLayer):
    """Stretches each channel of each image linearly to fill `value_range`, also at inference."""

    def __init__(
        self,
        value_range: Any = (0, 255),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_value_range(value_range)

    def _images(self, x: Tensor, change: Change) -> Tensor:
        low, high = (end(x, (1, 2), True) for end in (ops.min, ops.max))
        stretched = (x - low) * (self._span / ops.maximum(high - low, 1e-30))
        return ops.where(high > low, self._clipped(stretched + self.value_range[0]), x)


class Equalization(_ImageLayer):
    """In training, flattens the histogram of each channel of each image, over so many `bins`."""

    _only_in_training = True

    def __init__(
        self,
        value_range: Any = (0, 255),
        bins: int = 256,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.bins = checks.count(self, "bins", bins, least=2)
        self._set_value_range(value_range)

    def _images(self, x: Tensor, change: Change) -> Tensor:
        batch, height, width, channels = x.shape
        places = _bins(self._as_levels(x), self.bins)
        planes = ops.reshape(ops.moveaxis(places, -1, 1), (batch, channels, height * width))
        below = cumsum(counted(planes, ops.as_float(1.0), self.bins), -1)
        total = below[..., -1:]
        first = ops.min(ops.where(below > 0.0, below, total), -1, True)
        table = ops.round_even((below - first) * 255 / ops.maximum(total - first, 1.0))
        starts = ops.position((batch, 1, 1, channels)) * self.bins
        levels = ops.gather(ops.reshape(table, (-1,)), starts + places)
        return ops.where(ops.reshape(first < total, starts.shape), self._from_levels(levels), x)


class ContrastLimitedAdaptiveHistogramEqualization(_ImageLayer):
    """CLAHE: equalizes each of `tile_grid_size` tiles, and blends between them. Also at inference.

    No level counts for more than `clip_limit` times the average, unless that is 0.
    """

    def __init__(
        self,
        value_range: Any = (0, 255),
        clip_limit: float = 4.0,
        tile_grid_size: Any = (8, 8),
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.clip_limit = checks.number(self, "clip_limit", clip_limit, 0)
        self.tile_grid_size = per_axis(tile_grid_size, 2, "tile_grid_size")
        self._set_value_range(value_range)

    def _images(self, x: Tensor, change: Change) -> Tensor:
        (batch, height, width, channels), (rows, columns) = x.shape, self.tile_grid_size
        if not are_known((height, width)):
            return x  # only its shape is wanted
        tall, wide = -(-height // rows), -(-width // columns)
        places = _bins(self._as_levels(x), _LEVELS)
        margins = (0, 0), (0, tall * rows - height), (0, wide * columns - width), (0, 0)
        tiles = ops.reshape(
            pad(places, margins, "symmetric"), (batch, rows, tall, columns, wide, channels)
        )
        tiles = ops.reshape(ops.transpose(tiles, (0, 1, 3, 5, 2, 4)), (-1, tall * wide))
        counts = counted(tiles, ops.as_float(1.0), _LEVELS)
        if self.clip_limit:
            kept = ops.minimum(counts, self.clip_limit * tall * wide / _LEVELS)
            counts = kept + ops.mean(counts - kept, -1, True)
        below = cumsum(counts, -1)
        rest = tall * wide - below[:, :1]
        tables = clip((below - below[:, :1]) * 255 / ops.where(rest > 0.0, rest, 1.0), 0.0, 255.0)
        own = ops.position((batch, 1, 1, 1)) * (rows * columns * channels) + ops.position(
            (channels,)
        )
        levels = ops.full((), 0.0)
        for row, a in _neighbours(height, tall, rows):
            for column, b in _neighbours(width, wide, columns):
                tile = (row[:, None, None] * columns + column[:, None]) * channels
                found = ops.gather(ops.reshape(tables, (-1,)), (own + tile) * _LEVELS + places)
                levels = levels + found * (a[:, None, None] * b[:, None])
        return self._from_levels(levels)


def _bins(levels: Tensor, count: int) -> Tensor:
    """The margin keeps a level that was rescaled from falling just short of its bin."""
    return ops.cast(clip(levels * ((count - 1) / 255) + 1e-4, 0, count - 1), "int32")


def _neighbours(extent: int, size: int, count: int) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the two tiles whose centres each pixel lies between, and their weights."""
    before, share = np.divmod(np.arange(extent) / size - 0.5, 1)
    pairs = (before, 1 - share), (before + 1, share)
    return [(ops.cast(tile.clip(0, count - 1), "int32"), ops.as_float(w)) for tile, w in pairs]
