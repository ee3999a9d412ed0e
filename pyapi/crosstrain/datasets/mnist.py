"""MNIST's handwritten digits, by Yann LeCun, Corinna Cortes and Christopher Burges."""

import os as _os
from pathlib import Path as _Path

from crosstrain.datasets import _source

__all__ = ["load_data"]

_SOURCE = _source.Source(
    "mnist",
    {
        "train-images-idx3-ubyte": (
            "sha256:ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"
        ),
        "train-labels-idx1-ubyte": (
            "sha256:65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"
        ),
        "t10k-images-idx3-ubyte": (
            "sha256:0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"
        ),
        "t10k-labels-idx1-ubyte": (
            "sha256:ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"
        ),
    },
    archives={
        "train-images-idx3-ubyte.gz": (
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
        ),
        "train-labels-idx1-ubyte.gz": (
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
        ),
        "t10k-images-idx3-ubyte.gz": (
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
        ),
        "t10k-labels-idx1-ubyte.gz": (
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
        ),
    },
    mirrors=(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
    ),
)


def load_data(path: str | _os.PathLike[str] = "mnist.npz") -> _source.Splits:
    """Return `(x_train, y_train), (x_test, y_test)` as uint8, with 60,000 and 10,000 samples.

    Images are (28, 28), and labels are scalars from 0 to 9.

    `path` names a file like Keras's mnist.npz. With a folder in it, that file is read. A bare name
    is looked for in `$CROSSTRAIN_DATA/mnist`, ahead of the usual files.
    """
    # Imported late here and in the other data sets, to keep `import crosstrain` light.
    from crosstrain.datasets._finding import find_files, users_folder
    from crosstrain.datasets._formats import parse_idx_splits, read_npz_splits

    if _os.path.dirname(path):
        return read_npz_splits(_Path(path).expanduser())
    folder = users_folder(_SOURCE)
    if folder and (folder / path).is_file():
        return read_npz_splits(folder / path)
    return parse_idx_splits(find_files(_SOURCE))
