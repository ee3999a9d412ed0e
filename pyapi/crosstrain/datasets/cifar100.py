"""CIFAR-100's small colour photographs, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton."""

from crosstrain.datasets import _source

__all__ = ["load_data"]

_SOURCE = _source.Source(
    "cifar100",
    # The sums that torchvision lists for the unzipped files.
    {
        "train": "md5:16019d7e3df5f24257cddd939b257f8d",
        "test": "md5:f0ef6b0ae62326f3e7ffdfab6717acfc",
    },
    archives={
        "cifar-100-python.tar.gz": (
            "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7"
        ),
    },
    mirrors=("https://www.cs.toronto.edu/~kriz/",),
)


def load_data(label_mode: str = "fine") -> _source.Splits:
    """Return `(x_train, y_train), (x_test, y_test)` as uint8, with 50,000 and 10,000 samples.

    Images are (32, 32, 3), and labels are (1,): from 0 to 99 if "fine", and to 19 if "coarse".
    """
    from crosstrain.datasets._finding import find_files
    from crosstrain.datasets._formats import parse_cifar_split

    if label_mode not in ("fine", "coarse"):
        raise ValueError(f"load_data: expected label_mode 'fine' or 'coarse', got {label_mode!r}.")
    train, test = (
        parse_cifar_split([file], f"{label_mode}_labels") for file in find_files(_SOURCE)
    )
    return train, test
