"""Turns the columns of a table into a model's inputs."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.foreign import host_array
from crosstrain._graph.host import is_text, text_array
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.config import Configurable, deserialize, nested_config
from crosstrain._keras.engine.input_layer import Input
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.host_layer import HostLayer
from crosstrain._keras.layers.core import Identity
from crosstrain._keras.layers.merging import Concatenate
from crosstrain._keras.layers.preprocessing.adapting import batches_of
from crosstrain._keras.layers.preprocessing.categories import (
    CategoryEncoding,
    Discretization,
    HashedCrossing,
    Hashing,
)
from crosstrain._keras.layers.preprocessing.lookups import IntegerLookup, StringLookup
from crosstrain._keras.layers.preprocessing.numbers import Normalization, Rescaling
from crosstrain._keras.models.model import Model
from crosstrain._keras.names import unknown_name
from crosstrain._keras.symbolic import KerasTensor, public_op

_KINDS = (
    *("float", "float_normalized", "float_rescaled", "float_discretized"),
    *("integer_categorical", "string_categorical", "integer_hashed", "string_hashed"),
)


class Feature(Configurable):
    """A column's dtype, the layer that prepares it, and what becomes of that layer's result."""

    _kind = "layers"  # where Keras's files look for it

    def __init__(self, dtype: str, preprocessor: Layer, output_mode: str) -> None:
        modes = "int", "one_hot", "float"
        self.output_mode = checks.choice("Feature", "output_mode", output_mode, modes)
        self.dtype, self.preprocessor = dtype, preprocessor


class Cross(Configurable):
    """Features whose combinations are hashed into `crossing_dim` buckets."""

    _kind = "layers"

    def __init__(
        self, feature_names: Iterable[str], crossing_dim: int, output_mode: str = "one_hot"
    ) -> None:
        self.output_mode = checks.choice("Cross", "output_mode", output_mode, ("int", "one_hot"))
        self.feature_names, self.crossing_dim = tuple(feature_names), crossing_dim
        self.name = "_X_".join(self.feature_names)


class FeatureSpace(Model):
    """Prepares a dict of columns, or a pandas table, of numbers and strings.

    Call it on data, or inside a model; or start a model at its `get_inputs()`, and build on its
    `get_encoded_features()`. It can be saved by itself.

    Args:
        features: For each column's name, a result of one of the class's methods, or that method's
            name, such as "float_normalized" or "string_categorical".
        output_mode: "concat" gives (batch, width): the features in the order of their names, and
            then the crosses. "dict" gives a tensor for each.
        crosses: Tuples of the names of categorical features, or results of `cross`.
        crossing_dim, hashing_dim, num_discretization_bins: The sizes for crosses that are given as
            tuples, and for features that are given by name.

    >>> table = {"age": [20.0, 40.0], "city": ["Oslo", "Lima"]}
    >>> space = keras.utils.FeatureSpace({"age": "float_normalized", "city": "string_categorical"})
    >>> space.adapt(table)
    >>> space(table).numpy().tolist()
    [[-1.0, 0.0, 1.0, 0.0], [1.0, 0.0, 0.0, 1.0]]
    """

    _kind = "utils"
    _untracked = Model._untracked | {"_symbols", "_encoded_symbols"}
    _works_on_host = True
    _taken = HostLayer._taken

    def __init__(
        self,
        features: Mapping[str, Any],
        output_mode: str = "concat",
        crosses: Any = None,
        crossing_dim: int = 32,
        hashing_dim: int = 32,
        num_discretization_bins: int = 32,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if not isinstance(features, Mapping) or not features:
            raise ValueError(f"expected a dict of features by name, got {features!r}.")
        self.output_mode = checks.choice(self, "output_mode", output_mode, ("concat", "dict"))
        self.crossing_dim, self.hashing_dim = crossing_dim, hashing_dim
        self.num_discretization_bins = num_discretization_bins
        self.features = {key: self._feature(key, kind) for key, kind in features.items()}
        self.crosses = [
            x if isinstance(x, Cross) else Cross(x, crossing_dim) for x in crosses or ()
        ]
        for key in (key for cross in self.crosses for key in cross.feature_names):
            if key not in self.features:
                raise unknown_name("feature, in crosses:", key, self.features)
        self.preprocessors = {key: x.preprocessor for key, x in self.features.items()}
        self.crossers = {x.name: HashedCrossing(x.crossing_dim, name=x.name) for x in self.crosses}
        for layer in self.preprocessors.values():
            if isinstance(layer, Normalization) and not layer.built:
                layer.build((None, 1))
        self._symbols = {k: Input((1,), dtype=x.dtype, name=k) for k, x in self.features.items()}
        self._encoded_symbols: Any = None
        self._is_adapted = not self._adapting()
        self.built = True

    def _feature(self, name: str, kind: Any) -> Feature:
        if isinstance(kind, Feature):
            return kind
        if kind not in _KINDS:
            raise unknown_name(f"kind of feature, for '{name}':", kind, _KINDS)
        sizes = {"hashed": [self.hashing_dim], "discretized": [self.num_discretization_bins]}
        feature: Feature = getattr(self, kind)(*sizes.get(kind.rpartition("_")[2], []), name=name)
        return feature

    @classmethod
    def cross(
        cls, feature_names: Iterable[str], crossing_dim: int, output_mode: str = "one_hot"
    ) -> Cross:
        """The combinations of these categorical features, hashed into `crossing_dim` buckets."""
        return Cross(feature_names, crossing_dim, output_mode)

    @classmethod
    def feature(cls, dtype: str, preprocessor: Layer, output_mode: str) -> Feature:
        """A column with a layer of your choice. `output_mode` is "float", "int" or "one_hot"."""
        return Feature(dtype, preprocessor, output_mode)

    @classmethod
    def float(cls, name: str | None = None) -> Feature:
        """Numbers, as they are."""
        return Feature("float32", Identity(name=_named(name)), "float")

    @classmethod
    def float_rescaled(
        cls, scale: builtins.float = 1.0, offset: builtins.float = 0.0, name: str | None = None
    ) -> Feature:
        """Numbers, times `scale`, plus `offset`."""
        return Feature("float32", Rescaling(scale, offset, name=_named(name)), "float")

    @classmethod
    def float_normalized(cls, name: str | None = None) -> Feature:
        """Numbers, brought to mean 0 and variance 1."""
        return Feature("float32", Normalization(name=_named(name)), "float")

    @classmethod
    def float_discretized(
        cls,
        num_bins: int | None,
        bin_boundaries: Any = None,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Numbers, sorted into equally full bins, or into those between `bin_boundaries`."""
        size = num_bins if bin_boundaries is None else None
        layer = Discretization(bin_boundaries, size, name=_named(name))
        return Feature("float32", layer, output_mode)

    @classmethod
    def integer_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Integers, through an `IntegerLookup`."""
        layer = IntegerLookup(max_tokens, num_oov_indices, name=_named(name))
        return Feature("int32", layer, output_mode)

    @classmethod
    def string_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Strings, through a `StringLookup`."""
        layer = StringLookup(max_tokens, num_oov_indices, name=_named(name))
        return Feature("string", layer, output_mode)

    @classmethod
    def integer_hashed(
        cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None
    ) -> Feature:
        """Integers, hashed into `num_bins` buckets."""
        return Feature("int32", Hashing(num_bins, name=_named(name)), output_mode)

    @classmethod
    def string_hashed(
        cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None
    ) -> Feature:
        """Strings, hashed into `num_bins` buckets."""
        return Feature("string", Hashing(num_bins, name=_named(name)), output_mode)

    def _adapting(self) -> dict[str, Any]:
        return {
            name: layer
            for name, layer in self.preprocessors.items()
            if hasattr(layer, "adapt") and not getattr(layer, "_is_given", False)
        }

    def adapt(self, dataset: Any, verbose: int = 1) -> None:
        """Find the vocabularies, bins and statistics.

        `dataset` is a dict of columns, a pandas table, or a data set of dicts or of (dict, label),
        batched or not. With `verbose`, a progress bar counts a data set's batches.
        """
        from crosstrain._keras.progbar import Progbar

        with self._naming_errors():
            layers, dataset = self._adapting(), _as_dict(dataset)
            columns: dict[str, list[Any]] = {name: [] for name in layers}
            bar = Progbar(None, verbose=0 if isinstance(dataset, Mapping) else verbose)
            count = 0
            for count, batch in enumerate(batches_of(dataset, None), 1):
                for name, column in self._columns(batch, layers):
                    columns[name].append(_array(column, name).reshape(-1, 1))
                bar.update(count)
            bar.update(count, finalize=True)
            if not count:
                raise ValueError("expected data to adapt to, got none.")
            for name, layer in layers.items():
                layer.adapt(np.concatenate(columns[name]))
        self._is_adapted, self._encoded_symbols = True, None

    def _columns(self, data: Any, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
        if not isinstance(data, Mapping):
            raise TypeError(f"expected a dict of columns by name, got {type(data).__name__}.")
        for name in names:
            if name not in data:
                raise ValueError(f"expected the column '{name}', got only {list(data)}.")
            yield name, data[name]

    def get_inputs(self) -> dict[str, KerasTensor]:
        """A symbolic input of shape (batch, 1) for each feature."""
        return dict(self._symbols)

    def get_encoded_features(self) -> Any:
        """What becomes of `get_inputs()`: a symbolic tensor, or a dict of them."""
        if self._encoded_symbols is None:
            with self._naming_errors():
                self._encoded_symbols = self._encoded(self._symbols)
        return self._encoded_symbols

    def __call__(self, data: Any, **kwargs: Any) -> Any:
        with self._naming_errors():
            columns = self._columns(_as_dict(data), self.features)
            data = {
                k: x if isinstance(x, Tensor | KerasTensor) else _array(x, k) for k, x in columns
            }
        return super().__call__(data, **kwargs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        is_one_sample = not any(x.ndim for x in inputs.values())
        y = self._encoded({k: x if x.ndim > 1 else _as_column(x) for k, x in inputs.items()})
        if is_one_sample:
            return {name: x[0] for name, x in y.items()} if isinstance(y, dict) else y[0]
        return y

    def _encoded(self, columns: Mapping[str, Any]) -> Any:
        if not self._is_adapted:
            raise ValueError("it has features to learn from the data. Call adapt() first.")
        found = {name: self.preprocessors[name](columns[name]) for name in sorted(self.features)}
        crosses = {cross.name: cross for cross in sorted(self.crosses, key=lambda x: x.name)}
        for name, cross in crosses.items():
            if floats := [key for key in cross.feature_names if is_float(found[key].dtype)]:
                raise ValueError(f"expected categories to cross, got floats in {floats}.")
            found[name] = self.crossers[name]([found[key] for key in cross.feature_names])
        specs: dict[str, Any] = {**self.features, **crosses}
        for name, x in found.items():
            if specs[name].output_mode == "one_hot":
                found[name] = self._one_hot(name, x)
            elif specs[name].output_mode == "float":
                found[name] = x if is_float(x.dtype) else public_op("ops", "cast")(x, "float32")
            elif self.output_mode == "concat":
                raise ValueError(
                    f"expected floats to concatenate, got integers for '{name}'. Give it "
                    "output_mode='one_hot', or use output_mode='dict'."
                )
        parts = list(found.values())
        if self.output_mode == "dict" or len(parts) == 1:
            return found if self.output_mode == "dict" else parts[0]
        is_symbolic = isinstance(parts[0], KerasTensor)
        return Concatenate()(parts) if is_symbolic else ops.concatenate(parts, -1)

    def _one_hot(self, name: str, x: Any) -> Any:
        layer: Any = self.preprocessors.get(name) or self.crossers[name]
        depth: int | None
        if isinstance(layer, Discretization):
            depth = len(layer.bin_boundaries or ()) + 1
        else:
            is_lookup = hasattr(layer, "vocabulary_size")
            depth = layer.vocabulary_size() if is_lookup else getattr(layer, "num_bins", None)
        if is_float(x.dtype) or depth is None:
            raise ValueError(
                f"with output_mode='one_hot', expected '{name}' to be numbered by a lookup, a hash "
                f"or Discretization, got {type(layer).__name__} with {x.dtype} results."
            )
        if isinstance(x, KerasTensor):
            return CategoryEncoding(depth)(x)
        return ops.as_float(ops.max(x[..., None] == ops.position((depth,)), -2))

    def get_config(self) -> dict[str, Any]:
        made = dict(features=self.features, crosses=self.crosses, is_adapted=self._is_adapted)
        config: dict[str, Any] = Layer.get_config(self) | nested_config(made)
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> Any:
        arguments = deserialize(dict(config), custom_objects)
        is_adapted = arguments.pop("is_adapted", True)
        space = cls(**arguments)
        space._is_adapted = is_adapted
        return space


def _named(feature: str | None) -> str | None:
    return feature and f"{feature}_preprocessor"


def _as_dict(data: Any) -> Any:
    return {name: data[name] for name in data.columns} if hasattr(data, "columns") else data


def _array(column: Any, name: str) -> Any:
    where = f"the column '{name}'"
    return text_array(column, where) if is_text(column) else host_array(column, where)


def _as_column(x: Any) -> Any:
    return ops.reshape(x, (-1, 1)) if isinstance(x, Tensor) else x.reshape(-1, 1)
