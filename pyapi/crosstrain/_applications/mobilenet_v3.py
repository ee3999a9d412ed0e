"""MobileNetV3 (Howard and others, 2019)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from crosstrain import layers
from crosstrain._applications.mobilenet import ALPHA_HELP, conv, depthwise, slow_norm
from crosstrain._applications.request import (
    Application,
    Flow,
    Request,
    Shape,
    Weights,
    padded_for_stride,
    rounded_width,
    titled,
)
from crosstrain._keras import checks
from crosstrain._keras.models.model import Model


class _Block(NamedTuple):
    expansion: float
    width: int
    size: int
    strides: int
    excites: bool
    is_swish: bool


_SMALL = [
    _Block(1, 16, 3, 2, True, False),
    _Block(72 / 16, 24, 3, 2, False, False),
    _Block(88 / 24, 24, 3, 1, False, False),
    _Block(4, 40, 5, 2, True, True),
    *[_Block(6, 40, 5, 1, True, True)] * 2,
    *[_Block(3, 48, 5, 1, True, True)] * 2,
    *[_Block(6, 96, 5, strides, True, True) for strides in (2, 1, 1)],
]
_LARGE = [
    _Block(1, 16, 3, 1, False, False),
    _Block(4, 24, 3, 2, False, False),
    _Block(3, 24, 3, 1, False, False),
    *[_Block(3, 40, 5, strides, True, False) for strides in (2, 1, 1)],
    _Block(6, 80, 3, 2, False, True),
    *[_Block(expansion, 80, 3, 1, False, True) for expansion in (2.5, 2.3, 2.3)],
    *[_Block(6, 112, 3, 1, True, True)] * 2,
    *[_Block(6, 160, 5, strides, True, True) for strides in (2, 1, 1)],
]
_HELP = f"""{ALPHA_HELP}    minimalistic: Without 5 by 5 kernels, swish and squeeze-and-excite.
        include_preprocessing: False takes pixels between -1 and 1.
    """


def _activated(x: Flow, is_swish: bool) -> Flow:
    return (layers.Activation("hard_swish") if is_swish else layers.ReLU())(x)


def _excited(x: Flow, name: str) -> Flow:
    width = x.shape[3]
    y = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_avg_pool")(x)
    y = layers.Conv2D(rounded_width(width / 4), 1, padding="same", name=f"{name}_conv")(y)
    y = layers.ReLU(name=f"{name}_relu")(y)
    y = layers.Conv2D(width, 1, padding="same", name=f"{name}_conv_1")(y)
    return layers.Multiply(name=f"{name}_mul")([x, layers.ReLU(6.0)(y + 3.0) * (1 / 6)])


def _inverted_residual(x: Flow, number: int, block: _Block, filters: int) -> Flow:
    y, prefix = x, f"expanded_conv_{number}_" if number else "expanded_conv_"
    if number:
        y = conv(y, f"{prefix}expand", rounded_width(x.shape[3] * block.expansion))
        y = _activated(slow_norm(y, f"{prefix}expand_bn"), block.is_swish)
    if block.strides == 2:
        y = padded_for_stride(y, block.size, f"{prefix}depthwise_pad")
    y = depthwise(y, f"{prefix}depthwise", block.size, block.strides)
    y = _activated(slow_norm(y, f"{prefix}depthwise_bn"), block.is_swish)
    y = _excited(y, f"{prefix}squeeze_excite") if block.excites else y
    y = slow_norm(conv(y, f"{prefix}project", filters), f"{prefix}project_bn")
    keeps_shape = (block.strides, filters) == (1, x.shape[3])
    return layers.Add(name=f"{prefix}add")([x, y]) if keeps_shape else y


def _mobilenet(size: str, blocks: Sequence[_Block], top_width: int) -> Application:
    title = f"MobileNetV3{size}"

    def make(
        input_shape: Shape = None,
        alpha: float = 1.0,
        minimalistic: bool = False,
        include_top: bool = True,
        weights: Weights = "imagenet",
        input_tensor: Flow = None,
        classes: int = 1000,
        pooling: str | None = None,
        dropout_rate: float = 0.2,
        classifier_activation: Any = "softmax",
        include_preprocessing: bool = True,
        name: str = title,
    ) -> Model:
        request = Request(
            *(title, include_top, weights, input_tensor, input_shape),
            *(pooling, classes, classifier_activation),
        )
        alpha = checks.positive(title, "alpha", alpha)
        request.expect_published("alpha", alpha, [1.0] if minimalistic else [0.75, 1.0])

        def build(x: Flow) -> Flow:
            x = layers.Rescaling(1 / 127.5, -1.0)(x) if include_preprocessing else x
            x = _activated(slow_norm(conv(x, "conv", 16, 3, 2), "conv_bn"), not minimalistic)
            for number, block in enumerate(blocks):
                if minimalistic:
                    block = block._replace(size=3, excites=False, is_swish=False)
                x = _inverted_residual(x, number, block, rounded_width(block.width * alpha))
            x = slow_norm(conv(x, "conv_1", 6 * x.shape[3]), "conv_1_bn")
            x = _activated(x, not minimalistic)
            if not include_top:
                return request.pooled(x)
            x, width = layers.GlobalAveragePooling2D(keepdims=True)(x), top_width * max(alpha, 1)
            x = layers.Conv2D(rounded_width(width), 1, padding="same", name="conv_2")(x)
            x = _activated(x, not minimalistic)
            x = layers.Dropout(dropout_rate)(x) if dropout_rate else x
            x = layers.Conv2D(classes, 1, padding="same", name="logits")(x)
            return layers.Activation(classifier_activation, name="predictions")(layers.Flatten()(x))

        variant = f"{size.lower()}{'_minimalistic' if minimalistic else ''}_224_{alpha}"
        stem = f"tensorflow/keras-applications/mobilenet_v3/weights_mobilenet_v3_{variant}_float"
        x = request.images(request.trained_side([224]), has_free_top=True)
        return request.model(x, build, name, stem, "_no_top_v2")

    return titled(make, title, 224, _HELP)


MobileNetV3Small = _mobilenet("Small", _SMALL, 1024)
MobileNetV3Large = _mobilenet("Large", _LARGE, 1280)
