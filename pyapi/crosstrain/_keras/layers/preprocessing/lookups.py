"""Layers that number strings or integers by a vocabulary."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import host, ops
from crosstrain._graph.composed.grouping import searchsorted
from crosstrain._graph.dtypes import STRING, is_wide
from crosstrain._graph.foreign import host_array
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.host_layer import HostLayer
from crosstrain._keras.layers.preprocessing import hashes
from crosstrain._keras.layers.preprocessing.adapting import _Adapting
from crosstrain._keras.layers.preprocessing.categories import _Encoding, shape_of, whole_numbers

_MODES = "int", "one_hot", "multi_hot", "count", "tf_idf"
_METHODS = None, "floormod", "farmhash"
_UNKNOWN = "Add it to the vocabulary, or set num_oov_indices=1."


class _Lookup(_Encoding, _Adapting, HostLayer):
    """The indices are the mask token's, in "int" mode; those for unknown tokens; and the rest."""

    _untracked = HostLayer._untracked | {"_numbers", "_tokens", "_counts", "_documents"}
    _key_dtype = STRING
    encoding = "utf-8"
    invert = False
    mask_token: Any = None
    oov_token: Any = "[UNK]"
    num_oov_indices = 1
    salt: list[int] | None = None

    def __init__(
        self,
        max_tokens: int | None,
        vocabulary: Any,
        idf_weights: Any,
        output_mode: str,
        pad_to_max_tokens: bool,
        sparse: bool,
        **kwargs: Any,
    ) -> None:
        # These two come from configs. Keras keeps an adapted vocabulary apart from its config.
        self._promised_size = kwargs.pop("vocabulary_size", None)
        self._is_given = kwargs.pop("has_input_vocabulary", vocabulary is not None)
        super().__init__(**kwargs)
        self._set_mode(output_mode, sparse, *_MODES)
        checks.count(self, "num_oov_indices", self.num_oov_indices, least=0)
        if self.invert and self.output_mode != "int":
            raise ValueError(f"expected output_mode='int' with invert=True, got {output_mode!r}.")
        if max_tokens is not None:
            checks.count(self, "max_tokens", max_tokens, max(len(self._special), 2))
        elif pad_to_max_tokens:
            raise ValueError("expected max_tokens, since pad_to_max_tokens is set.")
        self.max_tokens, self.pad_to_max_tokens = max_tokens, pad_to_max_tokens
        self._tokens: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self.idf_weights: NDArray[Any] | None = None
        self.reset_state()
        if vocabulary is not None:
            self.set_vocabulary(vocabulary, idf_weights)
        elif idf_weights is not None:
            raise ValueError("expected a vocabulary with idf_weights, got none.")

    @property
    def _special(self) -> list[Any]:
        is_masking = self.mask_token is not None and self.output_mode == "int"
        return [self.mask_token] * is_masking + [self.oov_token] * self.num_oov_indices

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """The token of each index; or only those after the mask's and the unknown tokens'."""
        return (self._special if include_special_tokens else []) + self._tokens

    def vocabulary_size(self) -> int:
        """The number of indices, with those of the special tokens."""
        return len(self._special) + len(self._tokens)

    def set_vocabulary(self, vocabulary: Any, idf_weights: Any = None) -> None:
        """Use these tokens: a list, an array, or the path of a text file with one on each line.

        They may start with the special tokens, as `get_vocabulary` gives them. In "tf_idf" mode,
        `idf_weights` has a number for each.
        """
        with self._naming_errors():
            if (self.output_mode == "tf_idf") != (idf_weights is not None):
                raise ValueError("expected idf_weights if output_mode is 'tf_idf', and only then.")
            if isinstance(vocabulary, str | os.PathLike):
                vocabulary = self._read(Path(vocabulary))
            elif isinstance(vocabulary, set | frozenset):
                raise TypeError("expected a vocabulary in a fixed order, got a set. Sort it.")
            given = vocabulary if hasattr(vocabulary, "shape") else list(vocabulary)
            if len(shape_of(given)) != 1 or not len(given):
                raise ValueError(f"expected a list of tokens, got the shape {shape_of(given)}.")
            listed, special = self._array(given).tolist(), self._special
            tokens = listed[len(special) :] if listed[: len(special)] == special else listed
            self._check(tokens)
            if idf_weights is not None:
                idf_weights = host_array(idf_weights, "idf_weights").astype(np.float32)
                if idf_weights.shape not in ((len(listed),), (self._padded_size,)):
                    raise ValueError(
                        f"expected {len(listed)} idf_weights, got the shape {idf_weights.shape}."
                    )
                idf_weights = idf_weights[: len(listed)]
            self._use(tokens, idf_weights)

    def _read(self, path: Path) -> list[Any]:
        is_utf8 = self.encoding.lower().replace("_", "-") in ("utf-8", "utf8")
        try:
            lines = path.read_text("utf-8-sig" if is_utf8 else self.encoding).split("\n")
        except UnicodeError as error:
            raise ValueError(f"{path}: expected {self.encoding} text ({error}).") from None
        if self._key_dtype == STRING:  # only the mask token may be a blank line
            return [x for n, x in enumerate(lines) if x or (not n and self._special[:1] == [""])]
        try:
            return [int(line) for line in lines if line.strip()]
        except ValueError as error:
            raise ValueError(f"{path}: expected a whole number on each line ({error}).") from None

    def _check(self, tokens: list[Any]) -> None:
        counts = Counter(tokens)
        if repeated := [token for token, count in counts.items() if count > 1]:
            raise ValueError(
                f"expected each token once in the vocabulary, got {repeated[:5]} again."
            )
        for token in (self.mask_token, self.oov_token if self.invert else None):
            if token in counts:
                raise ValueError(
                    f"expected the special token {token!r} only at the vocabulary's start, as in "
                    f"{self._special}. Remove it, or choose another mask_token or oov_token."
                )
        if self.max_tokens and (size := len(self._special) + len(tokens)) > self.max_tokens:
            raise ValueError(
                f"expected at most max_tokens, {self.max_tokens}, got {size} with the special ones."
            )

    def _use(self, tokens: list[Any], idf_weights: NDArray[Any] | None) -> None:
        size = len(self._special) + len(tokens)
        if idf_weights is not None and len(idf_weights) < size:
            unknown = np.full(size - len(idf_weights), idf_weights.mean(), np.float32)
            idf_weights = np.concatenate([unknown, idf_weights])
        self._tokens, self._promised_size = tokens, None
        self._numbers = {token: n for n, token in enumerate(tokens, len(self._special))}
        if self.mask_token is not None:
            self._numbers[self.mask_token] = 0 if self.output_mode == "int" else -1
        self.idf_weights = idf_weights  # as any setting does, this outdates the plans

    @property
    def _padded_size(self) -> int | None:
        return self.max_tokens if self.pad_to_max_tokens else None

    def _table(self) -> dict[str, Any]:
        """What a file keeps."""
        if not self._tokens:
            return {}
        weights = None if self.idf_weights is None else self._weights_of(self._depth()).tolist()
        is_whole = weights is not None or self._tokens[:1] == self._special[:1]
        return dict(vocabulary=self.get_vocabulary(is_whole), idf_weights=weights)

    def _restore_table(self, table: Mapping[str, Any]) -> None:
        self.set_vocabulary(list(table["vocabulary"]), table.get("idf_weights"))

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if "vocabulary" in config:
            config |= dict(vocabulary=None, idf_weights=None, has_input_vocabulary=self._is_given)
            config |= self._table()
            if config["idf_weights"]:
                config["idf_weights"] = config["idf_weights"][: self.vocabulary_size()]
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        if isinstance(config.get("vocabulary"), str):
            raise ValueError(
                f"{cls.__name__}: the config names the file {config['vocabulary']!r}, and loading "
                "reads no other files. Build the model in code, and call load_weights()."
            )
        return super().from_config(config)

    def reset_state(self) -> None:
        self._counts: Counter[Any] = Counter()
        self._documents: Counter[Any] = Counter()  # that hold each token; and for None, all

    def update_state(self, data: Any) -> None:
        if self._is_given:
            raise ValueError("expected adapt() or a given vocabulary, got both.")
        for tokens in self._documents_in(data):
            self._counts.update(tokens)
            if self.output_mode == "tf_idf":
                self._documents.update({None, *tokens})

    def _documents_in(self, data: Any) -> Iterator[Iterable[Any]]:
        """A row is a document. The rows of a list may have several lengths."""
        if isinstance(data, list | tuple) and data and isinstance(data[0], list | tuple):
            return (self._array(row).ravel().tolist() for row in data if len(row))
        array = np.atleast_1d(self._array(data))
        rows = len(array) if self.output_mode == "tf_idf" else 1
        return iter(array.reshape(rows, -1).tolist() if array.size else [])

    def finalize_state(self) -> None:
        counts = self._counts
        found = [token for token in counts if token not in (self.mask_token, self.oov_token)]
        if not found:
            raise ValueError("expected data with tokens to adapt to, got none.")
        tokens = sorted(found, key=lambda token: (counts[token], token), reverse=True)
        tokens = tokens[: self.max_tokens and self.max_tokens - len(self._special)]
        weights = None
        if self.output_mode == "tf_idf":
            holders = np.array([self._documents[token] for token in tokens])
            weights = np.log1p(self._documents[None] / (1 + holders)).astype(np.float32)
        self._use(tokens, weights)

    def _array(self, values: Any) -> NDArray[Any]:
        if self._key_dtype != STRING:
            return whole_numbers(host_array(values, self._where))
        return host.text_array(values, self._where, self.encoding)

    def _indices(self, values: Any) -> NDArray[Any]:
        keys, numbers = self._array(values), self._numbers
        flat = keys.ravel()
        found = np.array([numbers.get(key, -2) for key in flat.tolist()], np.int64)
        if (is_unknown := found == -2).any():
            if not self.num_oov_indices:
                raise ValueError(
                    f"got the unknown token {flat[is_unknown].tolist()[0]!r}. {_UNKNOWN}"
                )
            bucket = self._buckets(flat[is_unknown]) if self.num_oov_indices > 1 else 0
            found[is_unknown] = len(self._special) - self.num_oov_indices + bucket
        return found.reshape(keys.shape)

    def _buckets(self, unknown: NDArray[Any]) -> Any:
        return hashes.hashed(unknown, self.salt) % np.uint64(self.num_oov_indices)

    def _inverted(self, indices: NDArray[Any]) -> NDArray[Any]:
        dtype = object if self._key_dtype == STRING else np.int64
        tokens, places = (
            np.array([*self.get_vocabulary(), self.oov_token], dtype),
            whole_numbers(indices),
        )
        return np.asarray(
            tokens[np.where((places >= 0) & (places < len(tokens)), places, -1)], dtype
        )

    def _depth(self) -> int:
        if not (self._tokens or self._padded_size or self._promised_size):
            raise ValueError(
                f"with output_mode={self.output_mode!r}, expected a vocabulary before its first "
                "call. Call adapt(), or set max_tokens and pad_to_max_tokens."
            )
        return int(self._padded_size or self._promised_size or self.vocabulary_size())

    def _weights_of(self, depth: int) -> NDArray[Any]:
        weights = np.zeros(0, np.float32) if self.idf_weights is None else self.idf_weights
        return np.pad(weights, (0, depth - len(weights)))

    def _output(self, indices: Tensor) -> Tensor:
        if self.output_mode == "int":
            return indices
        y = self._encoded(indices, self._depth())
        if self.output_mode == "tf_idf":
            return y * ops.cast(self._weights_of(self._depth()), y.dtype)
        return y

    def _checked(self, function: host.HostFunction) -> host.HostFunction:
        """The host may run it long after `call`, while it prepares a batch."""

        def run(values: NDArray[Any]) -> Any:
            with self._naming_errors():
                if not self._tokens:
                    raise ValueError("it has no vocabulary yet. Call adapt() or set_vocabulary().")
                return function(values)

        return run

    def call(self, inputs: Any) -> Tensor:
        if self.invert:
            function, dtype = self._checked(self._inverted), self._key_dtype
            return host.on_host(function, [inputs], shape_of(inputs), dtype)
        indices = host.on_host(self._checked(self._indices), [inputs], shape_of(inputs), "int32")
        return self._output(indices)


class StringLookup(_Lookup):
    """The index of each string in a vocabulary, which is given or is found by `adapt`.

    Args:
        max_tokens: The most indices, with the special ones. `adapt` keeps the commonest strings.
        num_oov_indices: How many indices unknown strings share, by a hash. With 0, such a string
            is an error.
        mask_token: A string that stands for padding. It gets index 0, or in a vector, no place.
        oov_token: What `invert` and `get_vocabulary` show for unknown strings.
        vocabulary: A list of strings, or the path of a file with one on each line.
        idf_weights: For "tf_idf" with a given vocabulary, a number for each string.
        invert: Map indices to strings instead.
        output_mode: "int"; "one_hot", "multi_hot" or "count", as in `CategoryEncoding`; or
            "tf_idf", which weights each count by the string's rarity.
        pad_to_max_tokens: Give vectors the length `max_tokens`, whatever the vocabulary's.
        encoding: That of bytes, and of a vocabulary's file.
        salt: As in `Hashing`, for the unknown strings.

    >>> lookup = layers.StringLookup(vocabulary=["red", "green"])
    >>> lookup(["green", "teal", "red"]).numpy().tolist(), lookup.get_vocabulary()
    ([2, 0, 1], ['[UNK]', 'red', 'green'])
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: str | None = None,
        oov_token: str = "[UNK]",
        vocabulary: Any = None,
        idf_weights: Any = None,
        invert: bool = False,
        output_mode: str = "int",
        pad_to_max_tokens: bool = False,
        sparse: bool = False,
        encoding: str = "utf-8",
        name: str | None = None,
        salt: Any = None,
        **kwargs: Any,
    ) -> None:
        checks.only_default("StringLookup", "oov_method", kwargs.pop("oov_method", None), *_METHODS)
        self.num_oov_indices, self.mask_token, self.oov_token = (
            num_oov_indices,
            mask_token,
            oov_token,
        )
        self.invert, self.encoding, self.salt = invert, encoding, hashes.salt_of(salt)
        super().__init__(
            max_tokens,
            vocabulary,
            idf_weights,
            output_mode,
            pad_to_max_tokens,
            sparse,
            name=name,
            **kwargs,
        )


class IntegerLookup(_Lookup):
    """The index of each integer, such as a user's id, in a vocabulary that is given or adapted.

    The arguments are those of `StringLookup`. Several `num_oov_indices` are shared out by the
    remainder, or with `oov_method="farmhash"`, by a hash. Integers that come straight from the
    data may have 64 bits. Those that the model computes are looked up on the device.

    >>> layers.IntegerLookup(vocabulary=[36, 12])([[12, 7], [36, 36]]).numpy().tolist()
    [[2, 0], [1, 1]]
    """

    _key_dtype = "int32"

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: int | None = None,
        oov_token: int = -1,
        vocabulary: Any = None,
        vocabulary_dtype: str = "int64",
        idf_weights: Any = None,
        invert: bool = False,
        output_mode: str = "int",
        sparse: bool = False,
        pad_to_max_tokens: bool = False,
        oov_method: str = "floormod",
        salt: Any = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        checks.only_default("IntegerLookup", "vocabulary_dtype", vocabulary_dtype, "int64")
        self.oov_method = checks.choice("IntegerLookup", "oov_method", oov_method, _METHODS[1:])
        if salt is not None and oov_method != "farmhash":
            raise ValueError(
                "IntegerLookup: expected oov_method='farmhash', since a salt is given."
            )
        self.num_oov_indices, self.mask_token, self.oov_token = (
            num_oov_indices,
            mask_token,
            oov_token,
        )
        self.invert, self.salt = invert, hashes.salt_of(salt)
        super().__init__(
            max_tokens,
            vocabulary,
            idf_weights,
            output_mode,
            pad_to_max_tokens,
            sparse,
            name=name,
            **kwargs,
        )

    def _buckets(self, unknown: NDArray[Any]) -> Any:
        is_hashed = self.oov_method == "farmhash"
        return super()._buckets(unknown) if is_hashed else unknown % self.num_oov_indices

    @property
    def _needs_host(self) -> bool:
        is_hashed = self.oov_method == "farmhash" and self.num_oov_indices > 1
        return is_hashed or not self._tokens or is_wide(np.array(self.get_vocabulary(), np.int64))

    def call(self, inputs: Any) -> Tensor:
        if host.is_at_hand(inputs) or self._needs_host:
            return super().call(inputs)
        tokens = np.array(self.get_vocabulary(), np.int64)
        x = ops.cast(inputs, "int32")
        if self.invert:
            table = np.append(tokens, self.oov_token)
            return ops.gather(table, ops.where((x >= 0) & (x < len(tokens)), x, len(tokens)))
        keys, numbers = np.array(sorted(self._numbers.items())).T
        place = ops.minimum(searchsorted(keys, x), len(keys) - 1)
        is_known, buckets = ops.gather(keys, place) == x, self.num_oov_indices
        unknown = len(self._special) - buckets + x % max(buckets, 1)
        indices = ops.where(is_known, ops.gather(numbers, place), unknown)
        if not buckets:
            indices = refusing(indices, ~is_known, self.name, f"got an unknown token. {_UNKNOWN}")
        return self._output(indices)
