"""Xception (Chollet, 2016)."""

from crosstrain import layers
from crosstrain._applications.request import Flow, Request, application, classic_file


def _relu(x: Flow, name: str) -> Flow:
    return layers.Activation("relu", name=f"{name}_act")(x)


def _separable(x: Flow, name: str, filters: int) -> Flow:
    x = layers.SeparableConv2D(filters, 3, padding="same", use_bias=False, name=name)(x)
    return layers.BatchNormalization(name=f"{name}_bn")(x)


def _block(x: Flow, number: int, widths: tuple[int, ...]) -> Flow:
    """One of two convolutions halves the image, and one of three keeps its size."""
    y, shrinks = x, len(widths) == 2
    if shrinks:
        x = layers.BatchNormalization()(layers.Conv2D(widths[1], 1, 2, "same", use_bias=False)(x))
    for index, width in enumerate(widths, 1):
        name = f"block{number}_sepconv{index}"
        y = _separable(y if (number, index) == (2, 1) else _relu(y, name), name, width)
    if shrinks:
        y = layers.MaxPooling2D(3, 2, "same", name=f"block{number}_pool")(y)
    return layers.Add()([y, x])


def _network(request: Request, x: Flow) -> Flow:
    for name, filters, strides in (("block1_conv1", 32, 2), ("block1_conv2", 64, 1)):
        x = layers.Conv2D(filters, 3, strides, use_bias=False, name=name)(x)
        x = _relu(layers.BatchNormalization(name=f"{name}_bn")(x), name)
    blocks = [(128, 128), (256, 256), (728, 728), *[(728, 728, 728)] * 8, (728, 1024)]
    for number, widths in enumerate(blocks, 2):
        x = _block(x, number, widths)
    for name, filters in (("block14_sepconv1", 1536), ("block14_sepconv2", 2048)):
        x = _relu(_separable(x, name, filters), name)
    return request.top(x, is_named=False)


Xception = application("Xception", 299, classic_file("xception", "Xception"), _network, least=71)
