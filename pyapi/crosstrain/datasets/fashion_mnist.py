"""Fashion-MNIST's pictures of clothes, by Zalando Research."""

from crosstrain.datasets import _source

__all__ = ["load_data"]

_SOURCE = _source.Source(
    "fashion_mnist",
    {
        "train-images-idx3-ubyte": (
            "sha256:c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"
        ),
        "train-labels-idx1-ubyte": (
            "sha256:bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"
        ),
        "t10k-images-idx3-ubyte": (
            "sha256:5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"
        ),
        "t10k-labels-idx1-ubyte": (
            "sha256:0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"
        ),
    },
    archives={
        "train-images-idx3-ubyte.gz": (
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
        ),
        "train-labels-idx1-ubyte.gz": (
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
        ),
        "t10k-images-idx3-ubyte.gz": (
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
        ),
        "t10k-labels-idx1-ubyte.gz": (
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
        ),
    },
    mirrors=(
        _source.KERAS_MIRROR,
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
    system_folder="/usr/share/datasets/fashion-mnist",  # Debian's dataset-fashion-mnist
)


def load_data() -> _source.Splits:
    """Return `(x_train, y_train), (x_test, y_test)` as uint8, with 60,000 and 10,000 samples.

    Images are (28, 28), and labels are scalars from 0 to 9.
    """
    from crosstrain.datasets._finding import find_files
    from crosstrain.datasets._formats import parse_idx_splits

    return parse_idx_splits(find_files(_SOURCE))
