"""House prices around Boston in the 1970s, by David Harrison and Daniel Rubinfeld."""

import os as _os

from crosstrain.datasets import _source

__all__ = ["load_data"]

_SOURCE = _source.single_file(
    "boston_housing",
    "boston_housing.npz",
    "sha256:f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5",
)


def load_data(
    path: str | _os.PathLike[str] = "boston_housing.npz", test_split: float = 0.2, seed: int = 113
) -> tuple[_source.Pair, _source.Pair]:
    """Return `(x_train, y_train), (x_test, y_test)`: 506 rows of 13 numbers, and their prices.

    `seed` shuffles them before `test_split` is set apart. `path` is as for `mnist`. One column
    encodes a racial assumption of its authors, so prefer `california_housing`.
    """
    from crosstrain.datasets import _tables

    _tables.check_share(test_split)
    (whole,) = _tables.shuffled(_tables.read_pairs(_SOURCE, path, ""), seed)
    return _tables.split(whole, test_split)
