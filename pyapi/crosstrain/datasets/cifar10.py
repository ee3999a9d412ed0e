"""CIFAR-10's small colour photographs, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton."""

from crosstrain.datasets import _source

__all__ = ["load_data"]

_SOURCE = _source.Source(
    "cifar10",
    # The sums that torchvision lists for the unzipped batches.
    {
        "data_batch_1": "md5:c99cafc152244af753f735de768cd75f",
        "data_batch_2": "md5:d4bba439e000b95fd0a9bffe97cbabec",
        "data_batch_3": "md5:54ebc095f3ab1f0389bbae665268c751",
        "data_batch_4": "md5:634d18415352ddfa80567beed471001a",
        "data_batch_5": "md5:482c414d41f54cd18b22e5b47cb7c3cb",
        "test_batch": "md5:40351d587109b95175f43aff81a1287e",
    },
    archives={
        "cifar-10-python.tar.gz": (
            "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"
        ),
    },
    mirrors=(
        _source.KERAS_MIRROR,
        "https://www.cs.toronto.edu/~kriz/",
    ),
)


def load_data() -> _source.Splits:
    """Return `(x_train, y_train), (x_test, y_test)` as uint8, with 50,000 and 10,000 samples.

    Images are (32, 32, 3), and labels are (1,), from 0 to 9.
    """
    from crosstrain.datasets._finding import find_files
    from crosstrain.datasets._formats import parse_cifar_split

    *train, test = find_files(_SOURCE)
    return parse_cifar_split(train), parse_cifar_split([test])
