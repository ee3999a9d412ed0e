"""MobileNet (Howard and others, 2017) and MobileNetV2 (Sandler and others, 2018)."""

from typing import Any

from crosstrain import layers
from crosstrain._applications.request import (
    Flow,
    Request,
    Shape,
    Weights,
    classic_file,
    padded_for_stride,
    rounded_width,
    titled,
)
from crosstrain._keras import checks
from crosstrain._keras.models.model import Model

_WIDTHS = 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024
_STAGES_V2 = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
ALPHA_HELP = "    alpha: Multiplies the number of channels in each layer.\n    "


def conv(x: Flow, name: str, filters: int, size: int = 1, strides: int = 1) -> Flow:
    return layers.Conv2D(filters, size, strides, "same", use_bias=False, name=name)(x)


def depthwise(x: Flow, name: str, size: int, strides: int, **options: Any) -> Flow:
    """With a stride, x has been padded already."""
    padding = "same" if strides == 1 else "valid"
    return layers.DepthwiseConv2D(size, strides, padding, use_bias=False, name=name, **options)(x)


def slow_norm(x: Flow, name: str) -> Flow:
    return layers.BatchNormalization(momentum=0.999, name=name)(x)


def _relu6(x: Flow, name: str) -> Flow:
    return layers.ReLU(6.0, name=f"{name}_relu")(x)


def MobileNet(
    input_shape: Shape = None,
    alpha: float = 1.0,
    depth_multiplier: int = 1,
    dropout: float = 0.001,
    include_top: bool = True,
    weights: Weights = "imagenet",
    input_tensor: Flow = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: Any = "softmax",
    name: str | None = None,
) -> Model:
    request = Request(
        *("MobileNet", include_top, weights, input_tensor, input_shape),
        *(pooling, classes, classifier_activation),
    )
    alpha = checks.positive(request.title, "alpha", alpha)
    spellings = {0.25: "2_5", 0.5: "5_0", 0.75: "7_5", 1.0: "1_0"}
    request.expect_published("alpha", alpha, list(spellings))
    request.expect_published("depth_multiplier", depth_multiplier, [1])

    def activated(x: Flow, name: str) -> Flow:
        return _relu6(layers.BatchNormalization(name=f"{name}_bn")(x), name)

    def build(x: Flow) -> Flow:
        x = activated(conv(x, "conv1", int(32 * alpha), 3, 2), "conv1")
        for index, width in enumerate(_WIDTHS, 1):
            strides = 2 if index in (2, 4, 6, 12) else 1
            if strides == 2:
                x = layers.ZeroPadding2D(((0, 1), (0, 1)), name=f"conv_pad_{index}")(x)
            x = depthwise(x, f"conv_dw_{index}", 3, strides, depth_multiplier=depth_multiplier)
            x = conv(activated(x, f"conv_dw_{index}"), f"conv_pw_{index}", int(width * alpha))
            x = activated(x, f"conv_pw_{index}")
        if not include_top:
            return request.pooled(x, is_named=False)
        x = layers.Dropout(dropout, name="dropout")(layers.GlobalAveragePooling2D(keepdims=True)(x))
        x = layers.Conv2D(classes, 1, padding="same", name="conv_preds")(x)
        x = layers.Reshape((classes,), name="reshape_2")(x)
        return layers.Activation(classifier_activation, name="predictions")(x)

    side = request.trained_side((128, 160, 192, 224))
    x = request.images(side)
    name = name or f"mobilenet_{alpha:.2f}_{side if request.is_imagenet else x.shape[1]}"
    stem = f"tensorflow/keras-applications/mobilenet/mobilenet_{spellings.get(alpha)}_{side}_tf"
    return request.model(x, build, name, stem, "_no_top")


def _inverted_residual(x: Flow, number: int, filters: int, strides: int) -> Flow:
    y, prefix = x, f"block_{number}_" if number else "expanded_conv_"
    if number:
        y = conv(y, f"{prefix}expand", 6 * x.shape[3])
        y = _relu6(slow_norm(y, f"{prefix}expand_BN"), f"{prefix}expand")
    y = padded_for_stride(y, 3, f"{prefix}pad") if strides == 2 else y
    y = slow_norm(depthwise(y, f"{prefix}depthwise", 3, strides), f"{prefix}depthwise_BN")
    y = conv(_relu6(y, f"{prefix}depthwise"), f"{prefix}project", filters)
    y = slow_norm(y, f"{prefix}project_BN")
    return layers.Add(name=f"{prefix}add")([x, y]) if (strides, filters) == (1, x.shape[3]) else y


def MobileNetV2(
    input_shape: Shape = None,
    alpha: float = 1.0,
    include_top: bool = True,
    weights: Weights = "imagenet",
    input_tensor: Flow = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: Any = "softmax",
    name: str | None = None,
) -> Model:
    request = Request(
        *("MobileNetV2", include_top, weights, input_tensor, input_shape),
        *(pooling, classes, classifier_activation),
    )
    alpha = checks.positive(request.title, "alpha", alpha)
    request.expect_published("alpha", alpha, (0.35, 0.5, 0.75, 1.0, 1.3, 1.4))

    def build(x: Flow) -> Flow:
        x = _relu6(
            slow_norm(conv(x, "Conv1", rounded_width(32 * alpha), 3, 2), "bn_Conv1"), "Conv1"
        )
        blocks = [
            (w, 1 if n else strides) for w, depth, strides in _STAGES_V2 for n in range(depth)
        ]
        for number, (width, strides) in enumerate(blocks):
            x = _inverted_residual(x, number, rounded_width(int(width * alpha)), strides)
        x = conv(x, "Conv_1", rounded_width(1280 * max(alpha, 1)))
        x = _relu6(slow_norm(x, "Conv_1_bn"), "out")
        if not include_top:
            return request.pooled(x, is_named=False)
        return request.classified(layers.GlobalAveragePooling2D()(x))

    side = request.trained_side((96, 128, 160, 192, 224))
    x = request.images(side)
    name = name or f"mobilenetv2_{alpha:.2f}_{side if request.is_imagenet else x.shape[1]}"
    stem = f"{classic_file('mobilenet_v2', 'mobilenet_v2')}_{alpha}_{side}"
    return request.model(x, build, name, stem, "_no_top")


titled(MobileNet, "MobileNet", 224, ALPHA_HELP)
titled(MobileNetV2, "MobileNetV2", 224, ALPHA_HELP)
