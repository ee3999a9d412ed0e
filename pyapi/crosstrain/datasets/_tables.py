"""Reads the data sets that are .npz files: tables of numbers, and texts as numbered words."""

import io
import itertools
import json
import pickle
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._pickles import parse_objects
from crosstrain.datasets._finding import find_file
from crosstrain.datasets._source import Pair, Source
from crosstrain.datasets._unpacking import check_size, is_published


def read_pairs(source: Source, path: Any, *suffixes: str) -> list[Pair]:
    """The arrays x and y with each suffix."""
    file, names = find_file(source, path), [x + suffix for suffix in suffixes for x in "xy"]
    is_intact = is_published(source, next(iter(source.checksums)), file.content)
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), "it")
            arrays = [_array(archive.read(f"{name}.npy"), is_intact) for name in names]
        pairs = list(zip(arrays[::2], arrays[1::2], strict=True))
        if any(not x.ndim or x.shape[:1] != y.shape[:1] for x, y in pairs):
            raise ValueError("they differ in length")
    except (
        KeyError,
        ValueError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        pickle.UnpicklingError,
    ) as error:
        raise ValueError(
            f"{file.origin}: expected an .npz file of the arrays {', '.join(names)} ({error})."
        ) from None
    return pairs


def _array(content: bytes, is_intact: bool) -> NDArray[Any]:
    stream, npy = io.BytesIO(content), np.lib.format
    is_first_version = npy.read_magic(stream) == (1, 0)
    header = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)
    if header[2].hasobject:
        return _objects(parse_objects(stream.read(), is_intact))
    order: Any = "F" if header[1] else "C"
    return np.frombuffer(stream.read(), header[2]).reshape(header[0], order=order).copy()


def _objects(items: list[Any]) -> NDArray[Any]:
    """One axis, even if the items are lists of one length."""
    return np.fromiter(items, object, len(items))


def read_word_index(source: Source, path: Any) -> dict[str, int]:
    file = find_file(source, path)
    try:
        return {word: int(rank) for word, rank in json.loads(file.content).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{file.origin}: expected JSON with a number for each word ({error})."
        ) from None


def shuffled(pairs: list[Pair], seed: int | None) -> list[Pair]:
    """By NumPy's legacy generator, so that a seed gives the order that it does in Keras."""
    generator = np.random.RandomState(seed)
    return [(x[order], y[order]) for x, y in pairs for order in [generator.permutation(len(x))]]


def check_share(test_split: float) -> None:
    if not 0 <= test_split < 1:
        raise ValueError(f"load_data: expected test_split from 0 to below 1, got {test_split}.")


def split(pair: Pair, test_split: float) -> tuple[Pair, Pair]:
    (x, y), cut = pair, int(len(pair[0]) * (1 - test_split))
    return (x[:cut], y[:cut]), (x[cut:], y[cut:])


def renumbered(
    pairs: list[Pair],
    num_words: int | None,
    skip_top: int,
    maxlen: int | None,
    start_char: int | None,
    oov_char: int | None,
    index_from: int,
) -> list[Pair]:
    """The texts with the options that `imdb.load_data` describes."""
    start, end, results = [] if start_char is None else [start_char], num_words or np.inf, []
    for texts, labels in pairs:
        if maxlen:
            is_short = np.array([len(start) + len(text) < maxlen for text in texts], bool)
            texts, labels = texts[is_short], labels[is_short]
            if not len(texts):
                raise ValueError(f"load_data: no text is shorter than maxlen={maxlen}. Raise it.")
        shifted = (itertools.chain(start, (int(w) + index_from for w in text)) for text in texts)
        if oov_char is None:
            kept = [[w for w in text if skip_top <= w < end] for text in shifted]
        else:
            kept = [[w if skip_top <= w < end else oov_char for w in text] for text in shifted]
        results.append((_objects(kept), labels))
    return results
