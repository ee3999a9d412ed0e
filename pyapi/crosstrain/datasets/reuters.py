"""Reuters newswires of 1987, on 46 topics, as numbered words."""

import os as _os

from crosstrain.datasets import _source

__all__ = ["get_label_names", "get_word_index", "load_data"]

_SOURCE = _source.single_file(
    "reuters",
    "reuters.npz",
    "sha256:d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916",
)
_WORDS = _source.single_file(
    "reuters", "reuters_word_index.json", "md5:4d44cc38712099c9e383dc6e5f11a921"
)
_TOPICS = """
cocoa grain veg-oil earn acq wheat copper housing money-supply coffee sugar trade reserves ship
cotton carcass crude nat-gas cpi money-fx interest gnp meal-feed alum oilseed gold tin
strategic-metal livestock retail ipi iron-steel rubber heat jobs lei bop zinc orange pet-chem dlr
gas silver wpi hog lead
"""


def load_data(
    path: str | _os.PathLike[str] = "reuters.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    test_split: float = 0.2,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> tuple[_source.Pair, _source.Pair]:
    """Return `(x_train, y_train), (x_test, y_test)`: 11,228 lists of numbers, and their topics.

    `test_split` is the share to set apart. The other arguments are as for `imdb`.
    """
    from crosstrain.datasets import _tables

    _tables.check_share(test_split)
    pairs = _tables.shuffled(_tables.read_pairs(_SOURCE, path, ""), seed)
    (whole,) = _tables.renumbered(
        pairs, num_words, skip_top, maxlen, start_char, oov_char, index_from
    )
    return _tables.split(whole, test_split)


def get_word_index(path: str | _os.PathLike[str] = "reuters_word_index.json") -> dict[str, int]:
    """Each word's rank. Add `index_from` to get its number in the texts."""
    from crosstrain.datasets import _tables

    return _tables.read_word_index(_WORDS, path)


def get_label_names() -> tuple[str, ...]:
    """The topic that each label stands for."""
    return tuple(_TOPICS.split())
