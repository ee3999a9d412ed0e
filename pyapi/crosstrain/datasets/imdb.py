"""Film reviews from IMDb, by Andrew Maas and others (2011), as numbered words."""

import os as _os

from crosstrain.datasets import _source

__all__ = ["get_word_index", "load_data"]

_SOURCE = _source.single_file(
    "imdb", "imdb.npz", "sha256:69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f"
)
_WORDS = _source.single_file("imdb", "imdb_word_index.json", "md5:bfafd718b763782e994055a2d397834f")


def load_data(
    path: str | _os.PathLike[str] = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> tuple[_source.Pair, _source.Pair]:
    """Return `(x_train, y_train), (x_test, y_test)`, with 25,000 reviews each.

    A review is a list of numbers, and its label is 1 if it is favourable, or else 0.

    Args:
        path: As for `mnist`.
        num_words, skip_top: Numbers from `skip_top` to below `num_words` are kept.
        maxlen: Only texts that are shorter are kept.
        seed: For the shuffle.
        start_char: The number that starts each text, if any.
        oov_char: The number that replaces a word that is not kept. With None, it is dropped.
        index_from: A word's number is this plus its rank, which is 1 for the commonest.
    """
    from crosstrain.datasets import _tables

    pairs = _tables.shuffled(_tables.read_pairs(_SOURCE, path, "_train", "_test"), seed)
    train, test = _tables.renumbered(
        pairs, num_words, skip_top, maxlen, start_char, oov_char, index_from
    )
    return train, test


def get_word_index(path: str | _os.PathLike[str] = "imdb_word_index.json") -> dict[str, int]:
    """Each word's rank. Add `index_from` to get its number in the texts."""
    from crosstrain.datasets import _tables

    return _tables.read_word_index(_WORDS, path)
