"""Standard data sets, each with Keras's `load_data()`. See docs/datasets.md."""

from crosstrain.datasets import cifar10, fashion_mnist, mnist

__all__ = ["cifar10", "fashion_mnist", "mnist"]
