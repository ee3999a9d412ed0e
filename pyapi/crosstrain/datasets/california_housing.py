"""House prices in California's districts in 1990, by R. Kelley Pace and Ronald Barry."""

import os as _os

from crosstrain.datasets import _source

__all__ = ["load_data"]

_SOURCE = _source.single_file(
    "california_housing",
    "california_housing.npz",
    "sha256:1a2e3a52e0398de6463aebe6f4a8da34fb21fbb6b934cf88c3425e766f2a1a6f",
)


def load_data(
    version: str = "large",
    path: str | _os.PathLike[str] = "california_housing.npz",
    test_split: float = 0.2,
    seed: int = 113,
) -> tuple[_source.Pair, _source.Pair]:
    """Return `(x_train, y_train), (x_test, y_test)`: rows of 8 numbers, and their prices.

    The "large" version has 20,640 rows, and the "small" one the first 600. `seed` shuffles them
    before `test_split` is set apart. `path` is as for `mnist`.
    """
    from crosstrain.datasets import _tables

    _tables.check_share(test_split)
    if version not in ("small", "large"):
        raise ValueError(f"load_data: expected the version 'small' or 'large', got {version!r}.")
    ((x, y),), rows = _tables.read_pairs(_SOURCE, path, ""), 600 if version == "small" else None
    (whole,) = _tables.shuffled([(x[:rows], y[:rows])], seed)
    return _tables.split(whole, test_split)
