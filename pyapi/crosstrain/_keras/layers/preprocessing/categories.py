"""Layers that sort values into categories, and encode those as vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import host, ops
from crosstrain._graph.composed.grouping import counted, searchsorted
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.foreign import host_array
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.host_layer import HostLayer
from crosstrain._keras.layers.preprocessing import hashes
from crosstrain._keras.layers.preprocessing.adapting import _Adapting

_FORMER_MODES = {"binary": "multi_hot", "tf-idf": "tf_idf"}
_MOST_VALUES = 1 << 20  # beyond which `Discretization.adapt` keeps a summary


class _Encoding(Layer):
    def _set_mode(self, output_mode: str, sparse: bool, *modes: str) -> None:
        mode = _FORMER_MODES.get(output_mode, output_mode)
        self.output_mode = checks.choice(self, "output_mode", mode, modes)
        checks.only_default(self, "sparse", sparse, False, None)

    def _encoded(self, indices: Tensor, depth: int, weights: Any = None) -> Tensor:
        """An index outside the depth, such as -1 for padding, counts for nothing."""
        if self.output_mode == "int":
            return indices
        x = indices if indices.ndim else indices[None]
        if self.output_mode == "one_hot":
            is_column = x.ndim > 1 and x.shape[-1] == 1
            y = (x if is_column else x[..., None]) == ops.position((depth,))
        else:
            y = counted(x, ops.as_float(1.0 if weights is None else weights), depth)
            y = y > 0.0 if self.output_mode == "multi_hot" else y
        return ops.cast(y, self.compute_dtype if is_float(self.compute_dtype) else "float32")


def whole_numbers(array: NDArray[Any]) -> NDArray[Any]:
    """As int64. A table with gaps holds its integers as floats, which pass if they are whole."""
    if array.dtype.kind in "OUS":
        raise TypeError("expected whole numbers, got text. Use StringLookup for that.")
    with np.errstate(invalid="ignore"):
        numbers = array.astype(np.int64, copy=False)
    if array.dtype.kind == "f" and (numbers != array).any():
        raise ValueError(
            f"expected whole numbers, got {array[numbers != array][0]}. Fill any gaps, and round "
            "the rest, or use Discretization."
        )
    return numbers


def _keys(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.dtype == object else whole_numbers(array)


def _with_dtype(output_mode: str, arguments: dict[str, Any]) -> dict[str, Any]:
    is_open = output_mode == "int" and arguments.get("dtype") is None
    return arguments | {"dtype": "int32"} if is_open else arguments


def shape_of(x: Any) -> tuple[Any, ...]:
    return tuple(x.shape) if hasattr(x, "shape") else np.shape(x)


class CategoryEncoding(_Encoding):
    """Vectors of length `num_tokens`, from integers below that. A negative one counts for nothing.

    Args:
        num_tokens: The number of categories.
        output_mode: "one_hot" gives a vector for each integer, and replaces a last axis of extent
            1. "multi_hot" and "count" give one for all the integers along the last axis.

    With "count", `call` also takes `count_weights`, in the shape of the inputs.

    >>> layers.CategoryEncoding(4, "count")([[0, 1, 1], [3, 3, 3]]).numpy().tolist()
    [[1.0, 2.0, 0.0, 0.0], [0.0, 0.0, 0.0, 3.0]]
    """

    def __init__(
        self,
        num_tokens: int | None = None,
        output_mode: str = "multi_hot",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_tokens = checks.count(self, "num_tokens", num_tokens)
        self._set_mode(output_mode, sparse, "one_hot", "multi_hot", "count")

    def _taken(self, value: Any) -> Any:
        return value  # 16 bits would round a category's number

    def call(self, inputs: Tensor, count_weights: Any = None) -> Tensor:
        if count_weights is not None and self.output_mode != "count":
            raise ValueError("expected output_mode='count', since count_weights are given.")
        x, most = ops.cast(inputs, "int32"), self.num_tokens
        x = refusing(x, x >= most, self.name, f"expected integers below num_tokens, {most}.")
        return self._encoded(x, most, count_weights)


class Discretization(_Encoding, _Adapting):
    """The number of each value's bin. A boundary belongs to the bin above it.

    Args:
        bin_boundaries: Ascending numbers, which make one bin more than there are of them.
        num_bins: In their place, how many equally full bins `adapt` is to find.
        epsilon: The most error in those quantiles. Up to a million values, they are exact.
        output_mode: "int", or one of `CategoryEncoding`'s.

    >>> layers.Discretization([0.0, 1.0])([-1.5, 0.0, 0.5, 3.0]).numpy().tolist()
    [0, 1, 1, 2]
    """

    _untracked = Layer._untracked | {"_seen"}

    def __init__(
        self,
        bin_boundaries: Any = None,
        num_bins: int | None = None,
        epsilon: float = 0.01,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_mode(output_mode, sparse, "int", "one_hot", "multi_hot", "count")
        self.epsilon = checks.positive(self, "epsilon", epsilon)
        self.num_bins = None if num_bins is None else checks.count(self, "num_bins", num_bins)
        self.bin_boundaries: list[float] | None = None
        if bin_boundaries is not None:
            self._restore_table({"bin_boundaries": bin_boundaries})
            if num_bins is not None and num_bins < len(bin_boundaries) + 1:
                raise ValueError("expected num_bins or bin_boundaries, got both, which disagree.")
        elif num_bins is None:
            raise ValueError("expected num_bins or bin_boundaries, got neither.")
        self.reset_state()

    @property
    def _is_given(self) -> bool:
        return self.num_bins is None

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config.pop("trainable", None)  # it has no weights, and Keras's constructor refuses this
        return config

    def _table(self) -> dict[str, Any]:
        return {} if self.bin_boundaries is None else {"bin_boundaries": self.bin_boundaries}

    def _restore_table(self, table: dict[str, Any]) -> None:
        edges = host_array(table["bin_boundaries"], "bin_boundaries").astype(np.float64)
        if edges.ndim != 1 or np.isnan(edges).any() or (edges[1:] < edges[:-1]).any():
            raise ValueError(f"expected a list of ascending bin_boundaries, got {edges}.")
        self.bin_boundaries = edges.tolist()

    def reset_state(self) -> None:
        self._seen: list[NDArray[Any]] = []  # each has a row of values, and a row of their weights

    def update_state(self, data: Any) -> None:
        if self.num_bins is None:
            raise ValueError("expected num_bins for adapt(), got fixed bin_boundaries.")
        array = host_array(data, "adapt")
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError("expected finite numbers to adapt to. Fill or drop the gaps.")
        self._seen.append(np.stack([array.astype(np.float32).ravel(), np.ones(array.size)]))
        if len(self._seen) % 64 == 1 and sum(x.shape[1] for x in self._seen) > _MOST_VALUES:
            count, total = math.ceil(100 / self.epsilon), sum(x[1].sum() for x in self._seen)
            values = self._quantiles((np.arange(count) + 0.5) / count)
            self._seen = [np.stack([values, np.full(count, total / count)])]

    def finalize_state(self) -> None:
        if self.num_bins is None or not any(x.size for x in self._seen):
            raise ValueError("expected data to adapt to, got none.")
        edges = self._quantiles(np.arange(1, self.num_bins) / self.num_bins)
        self.bin_boundaries = edges.astype(np.float32).tolist()

    def _quantiles(self, shares: NDArray[Any]) -> NDArray[Any]:
        values, weights = np.concatenate(self._seen, axis=1)
        order = values.argsort()
        return np.asarray(np.interp(shares * weights.sum(), weights[order].cumsum(), values[order]))

    def _taken(self, value: Any) -> Any:
        return value  # 16 bits could move it across a boundary

    def call(self, inputs: Any) -> Tensor:
        if self.bin_boundaries is None:
            raise ValueError("expected bin_boundaries, got none yet. Call adapt() first.")
        edges, x = np.array(self.bin_boundaries, np.float32), ops.as_tensor(inputs)
        if host.is_at_hand(x) and not host.is_text(x):  # so that a hash may follow

            def places(values: NDArray[Any]) -> NDArray[Any]:
                return np.searchsorted(edges, values.astype(np.float32), "right")

            indices = host.on_host(places, [x], x.shape, "int32")
        else:
            indices = searchsorted(edges, ops.cast(x, "float32"), "right")
        return self._encoded(indices, len(edges) + 1)


class Hashing(_Encoding, HostLayer):
    """Sends each string or integer to one of `num_bins` buckets, the same as Keras does.

    It needs no vocabulary, and different values may share a bucket.

    Args:
        num_bins: The number of buckets.
        mask_value: A value that gets bucket 0 to itself.
        salt: One or two integers. With them the hash is SipHash, and otherwise FarmHash.
        output_mode: "int", or one of `CategoryEncoding`'s.

    >>> layers.Hashing(3)(["A", "B", "C", "D"]).numpy().tolist()
    [1, 0, 1, 1]
    """

    def __init__(
        self,
        num_bins: int,
        mask_value: Any = None,
        salt: Any = None,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**_with_dtype(output_mode, kwargs))
        self.num_bins = checks.count(self, "num_bins", num_bins)
        self.mask_value, self.salt = mask_value, hashes.salt_of(salt)
        self._set_mode(output_mode, sparse, "int", "one_hot", "multi_hot", "count")

    def _buckets(self, array: NDArray[Any]) -> NDArray[Any]:
        keys, is_masking = _keys(array), self.mask_value is not None and self.num_bins > 1
        buckets = hashes.hashed(keys, self.salt) % np.uint64(self.num_bins - is_masking)
        return np.where(keys == self.mask_value, 0, buckets + 1) if is_masking else buckets

    def call(self, inputs: Any) -> Tensor:
        buckets = host.on_host(self._buckets, [inputs], shape_of(inputs), "int32")
        return self._encoded(buckets, self.num_bins)


class HashedCrossing(_Encoding, HostLayer):
    """One of `num_bins` buckets for each combination of several features, as Keras chooses it.

    It takes a list of strings or integers, each of shape (batch,) or (batch, 1). `output_mode` is
    "int" or "one_hot".

    >>> layers.HashedCrossing(5)([["A", "B", "A"], np.array([101, 101, 102])]).numpy().tolist()
    [1, 4, 3]
    """

    def __init__(
        self, num_bins: int, output_mode: str = "int", sparse: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**_with_dtype(output_mode, kwargs))
        self.num_bins = checks.count(self, "num_bins", num_bins)
        self._set_mode(output_mode, sparse, "int", "one_hot")

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, list | tuple) or len(inputs) < 2:
            raise ValueError(f"{self._where}: expected a list of at least two features.")
        # Plain lists and numbers would otherwise be read as the rows of one array.
        columns = [x if hasattr(x, "shape") else np.array(x) for x in inputs]
        return super().__call__(columns, **kwargs)

    def _buckets(self, *columns: NDArray[Any]) -> NDArray[Any]:
        return hashes.crossed([*map(_keys, columns)]) % np.uint64(self.num_bins)

    def call(self, inputs: Any) -> Tensor:
        first, *others = shapes = [shape_of(x) for x in inputs]
        if first[1:] not in ((), (1,)) or any(shapes_differ(first, shape) for shape in others):
            raise ValueError(
                f"expected features of one shape, (batch,) or (batch, 1), got {shapes}."
            )
        return self._encoded(host.on_host(self._buckets, inputs, first, "int32"), self.num_bins)
