"""The part of MNIST that ships inside the package. NOTICE gives its origin and licence."""

from pathlib import Path

from crosstrain.datasets._formats import read_npz_splits
from crosstrain.datasets._source import Splits


def load_data() -> Splits:
    return read_npz_splits(Path(__file__).with_name("digits.npz"))
