"""Turns raw text into numbers."""

import itertools
import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import host
from crosstrain._graph.extents import differ
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.layers.preprocessing.categories import shape_of
from crosstrain._keras.layers.preprocessing.lookups import _Lookup

# Only ASCII is changed or split at, as in TensorFlow, whose vocabularies must keep their meaning.
_STANDARDIZERS = {
    "lower_and_strip_punctuation": str.maketrans(
        string.ascii_uppercase, string.ascii_lowercase, string.punctuation
    ),
    "lower": str.maketrans(string.ascii_uppercase, string.ascii_lowercase),
    "strip_punctuation": str.maketrans("", "", string.punctuation),
}
_SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "whitespace": re.compile(r"\S+", re.ASCII).findall,
    "character": list,
}
_ROWS_AT_ONCE = 256  # for a user's function, whose array pads each string to the longest


class TextVectorization(_Lookup):
    """Cleans strings, splits them into tokens, and numbers those by a vocabulary.

    It takes strings of shape (batch,) or (batch, 1), also inside a model. Index 0 is padding, and
    1 an unknown token. The vocabulary is given, or found by `adapt`.

    Args:
        max_tokens: The most indices, with the special ones. `adapt` keeps the commonest tokens.
        standardize: "lower_and_strip_punctuation", "lower", "strip_punctuation" or None, which
            touch only ASCII; or a function from a NumPy array of strings to another.
        split: "whitespace", "character" or None; or a function from such an array to a list of
            tokens for each string.
        ngrams: The most neighbouring tokens to join into one, or a tuple of such lengths.
        output_mode: "int" gives (batch, tokens). "multi_hot", "count" and "tf_idf" give
            (batch, vocabulary), and "one_hot" gives (batch, tokens, vocabulary).
        output_sequence_length: For "int", the length to pad or cut to; by default, the longest.
        pad_to_max_tokens, vocabulary, idf_weights, encoding: As in `StringLookup`.

    >>> vectorize = layers.TextVectorization(output_sequence_length=4)
    >>> vectorize.adapt(["The cat sat.", "The cat!", "the end"])
    >>> vectorize(["the cat purred"]).numpy().tolist(), vectorize.get_vocabulary()
    ([[2, 3, 1, 0]], ['', '[UNK]', 'the', 'cat', 'sat', 'end'])
    """

    mask_token = ""

    def __init__(
        self,
        max_tokens: int | None = None,
        standardize: Any = "lower_and_strip_punctuation",
        split: Any = "whitespace",
        ngrams: Any = None,
        output_mode: str = "int",
        output_sequence_length: int | None = None,
        pad_to_max_tokens: bool = False,
        vocabulary: Any = None,
        idf_weights: Any = None,
        sparse: bool = False,
        ragged: bool = False,
        encoding: str = "utf-8",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.encoding = encoding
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
        checks.only_default(self, "ragged", ragged, False)
        if not callable(standardize):
            checks.choice(self, "standardize", standardize, (*_STANDARDIZERS, None))
        if not callable(split):
            checks.choice(self, "split", split, (*_SPLITTERS, None))
        self.standardize, self.split = standardize, split
        if not isinstance(ngrams, list | tuple | None):
            ngrams = range(1, checks.count(self, "ngrams", ngrams) + 1)
        self._widths = [checks.count(self, "each of ngrams", n) for n in ngrams or ()]
        if output_sequence_length is not None:
            checks.count(self, "output_sequence_length", output_sequence_length)
            if self.output_mode != "int":
                raise ValueError("expected output_mode='int', since output_sequence_length is set.")
        self.output_sequence_length = output_sequence_length

    def adapt(  # type: ignore[override]  # Keras's order
        self, data: Any, batch_size: int | None = None, steps: int | None = None
    ) -> None:
        """Find the vocabulary of a list or an array of strings, or of batches of x or of (x, y).

        `steps` limits the number of batches, which for a list or an array have `batch_size` rows.
        """
        if batch_size and steps and isinstance(data, list | np.ndarray):
            data = data[: checks.count(self, "batch_size", batch_size) * steps]
        super().adapt(data, steps)

    def _rows(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        """The axes before that of the tokens."""
        if self.split is not None and len(shape) > 1 and differ(shape[-1], 1):
            raise ValueError(
                f"expected strings of shape (batch,) or (batch, 1), got {shape}. If they are "
                "tokens already, pass split=None."
            )
        return shape[:-1] if len(shape) > 1 else shape

    def _documents_in(self, data: Any) -> Iterator[list[str]]:
        array = self._array(data)
        rows = self._rows(array.shape)
        texts = array.ravel().tolist()
        if callable(self.standardize):
            texts = self._array(list(_in_parts(self.standardize, texts, "standardize"))).tolist()
        elif self.standardize:
            table = _STANDARDIZERS[self.standardize]
            texts = [text.translate(table) for text in texts]
        documents: Iterable[Any]
        if callable(self.split):
            documents = map(_tokens, _in_parts(self.split, texts, "split"))
        elif self.split:
            documents = map(_SPLITTERS[self.split], texts)
        else:
            width = array.shape[-1] if array.ndim > len(rows) else 1
            documents = (texts[n : n + width] for n in range(0, len(texts), width))
        return map(self._joined, documents) if self._widths else iter(documents)

    def _joined(self, tokens: list[str]) -> list[str]:
        return [
            " ".join(tokens[n : n + w]) for w in self._widths for n in range(len(tokens) - w + 1)
        ]

    def _indices(self, values: Any) -> NDArray[Any]:
        length, number = self.output_sequence_length, self._numbers.get
        unknown = len(self._special) - 1
        rows = [[number(x, unknown) for x in each[:length]] for each in self._documents_in(values)]
        if self.output_mode == "multi_hot":
            rows = [list(set(row)) for row in rows]
        lengths = np.array([len(row) for row in rows], np.int64)
        length = length or int(lengths.max(initial=1))
        if self.output_mode not in ("int", "one_hot"):
            length = 1 << (length - 1).bit_length()  # each length has a plan of its own
        padded = np.full((len(rows), length), 0 if self.output_mode == "int" else -1, np.int32)
        padded[np.arange(length) < lengths[:, None]] = list(itertools.chain.from_iterable(rows))
        return padded.reshape(self._shape(values.shape, length))

    def _shape(self, shape: tuple[Any, ...], length: int | None) -> tuple[Any, ...]:
        is_whole = self.split is None and not (self._widths or self.output_sequence_length)
        if is_whole and self.output_mode in ("int", "one_hot"):
            return shape
        return (*self._rows(shape), length)

    def call(self, inputs: Any) -> Tensor:
        if not host.is_text(inputs):
            raise TypeError(
                f"expected strings, got {getattr(inputs, 'dtype', type(inputs).__name__)}. In a "
                "model, start with Input(shape=(1,), dtype='string')."
            )
        shape = self._shape(shape_of(inputs), self.output_sequence_length)
        indices = host.on_host(self._checked(self._indices), [inputs], shape, "int32")
        if self.output_mode == "one_hot" and self.split is not None:
            indices = indices[..., None]  # or a longest text of one token would lose its axis
        return self._output(indices)


def _in_parts(function: Callable[[Any], Any], texts: list[str], name: str) -> Iterator[Any]:
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        part = np.array(texts[start : start + _ROWS_AT_ONCE], str)
        results = function(part)
        results = results.to_list() if hasattr(results, "to_list") else results
        results = results.numpy() if hasattr(results, "numpy") else results
        if isinstance(results, str) or not hasattr(results, "__len__") or len(results) != len(part):
            raise ValueError(
                f"expected {name} to take an array of {len(part)} strings, and to return a result "
                f"for each, got {results!r:.60}."
            )
        yield from results


def _tokens(row: Any) -> list[str]:
    if isinstance(row, str):
        raise ValueError(
            f"expected split to give a list of tokens for each string, got {row!r:.60}."
        )
    return [x.decode() if isinstance(x, bytes) else str(x) for x in row]
